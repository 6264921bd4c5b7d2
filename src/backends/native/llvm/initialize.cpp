#include "backends/native/llvm/initialize.h"

#include <llvm-c/Support.h>
#include <llvm-c/Target.h>

#include <array>

#include "core/mutex.h"

namespace gradfuse::detail::native {

void initialize_llvm() {
  static constinit Lazy<bool> done;
  done.get([] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    // The loop IR has already shaped the loops and their addresses. A constant that finds no
    // register is better read again than split around others, which fills a polynomial's loop with
    // moves.
    constexpr std::array options = {"gradfuse", "-disable-lsr", "-huge-size-for-split=0"};
    LLVMParseCommandLineOptions(options.size(), options.data(), "");
    return true;
  });
}

}  // namespace gradfuse::detail::native
