#pragma once

#include <llvm-c/Types.h>

#include <string>

#include "backends/native/loop_ir.h"
#include "backends/native/target.h"

namespace gradfuse::detail::native {

/// Adds `function` to `module` as finished LLVM IR, which calls no library function.
void translate(const loop::Function& function, const std::string& name, const Target& target,
               LLVMModuleRef module);

}  // namespace gradfuse::detail::native
