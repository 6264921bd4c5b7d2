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
    // Loop strength reduction is off, because the loop IR has already shaped the loops and their
    // addresses. The other option makes the register allocator reload a constant that gets no
    // register, rather than split its live range, which would fill a polynomial's loop with moves.
    std::vector options = {"gradfuse", "-disable-lsr", "-huge-size-for-split=0"};
    // After version 20, LLVM's interleaved access pass crashes on a mask that is a bitcast
    // constant.
    if constexpr (LLVM_VERSION_MAJOR > 20) options.push_back("-lower-interleaved-accesses=false");
    LLVMParseCommandLineOptions(static_cast<int>(options.size()), options.data(), "");
    return true;
  });
}

}  // namespace gradfuse::detail::codegen
