#pragma once

#include <llvm-c/Types.h>

#include <span>
#include <string>

#include "codegen/loop/loop_ir.h"
#include "codegen/target.h"

namespace gradfuse::detail::codegen {

/// Adds `function` to `module` as finished LLVM IR. `globals` are the definitions before it.
LLVMValueRef translate(const loop::Function& function, const std::string& name,
                       const Target& target, LLVMModuleRef module,
                       std::span<const LLVMValueRef> globals);

}  // namespace gradfuse::detail::codegen
