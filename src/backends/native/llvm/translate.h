#pragma once

#include <llvm-c/Types.h>

#include <span>
#include <string>

#include "backends/native/loop_ir.h"
#include "backends/native/target.h"

namespace gradfuse::detail::native {

/// Adds `function` to `module` as finished LLVM IR. `globals` are the definitions before it.
LLVMValueRef translate(const loop::Function& function, const std::string& name,
                       const Target& target, LLVMModuleRef module,
                       std::span<const LLVMValueRef> globals);

}  // namespace gradfuse::detail::native
