#pragma once

#include <llvm-c/Types.h>

#include <string>

#include "codegen/llvm/machine_code.h"

namespace gradfuse::detail::codegen {

/// Runs LLVM's code generator on a module, and gives the object file or the assembly.
std::string emit_module(LLVMModuleRef module, const Target& target, Form form);

}  // namespace gradfuse::detail::codegen
