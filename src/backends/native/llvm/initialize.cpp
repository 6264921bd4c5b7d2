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
    // The loop IR has already shaped the loops and their addresses.
    constexpr std::array options = {"gradfuse", "-disable-lsr"};
    LLVMParseCommandLineOptions(options.size(), options.data(), "");
    return true;
  });
}

}  // namespace gradfuse::detail::native
