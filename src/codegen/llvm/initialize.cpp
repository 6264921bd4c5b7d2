#include "codegen/llvm/initialize.h"

#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>

#include <vector>

#include "platform/mutex.h"

namespace gradfuse::detail::codegen {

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
    std::vector options = {"gradfuse", "-disable-lsr", "-huge-size-for-split=0"};
    // Once this pass looks at masks, it crashes on one that is a constant's bits.
    if constexpr (LLVM_VERSION_MAJOR > 20) options.push_back("-lower-interleaved-accesses=false");
    LLVMParseCommandLineOptions(static_cast<int>(options.size()), options.data(), "");
    return true;
  });
}

}  // namespace gradfuse::detail::codegen
