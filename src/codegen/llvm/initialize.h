#pragma once

namespace gradfuse::detail::codegen {

/// Registers the targets and sets LLVM's options, once. LLVM is linked in privately, so this
/// affects no other copy of it in the process.
void initialize_llvm();

}  // namespace gradfuse::detail::codegen
