#pragma once

#include <string>

#include "codegen/loop/loop_ir.h"

namespace gradfuse::detail::gpu {

/// A kernel's parameters take at most 4 KiB. One that has more gets the address of a table of them.
inline constexpr size_t most_parameters = 512;

/// The name of the one kernel in each module.
inline constexpr const char* kernel_name = "gradfuse";

/// A module of PTX for sm_80 with `function` as its kernel, for blocks of `threads` threads. All
/// its values must be scalars, and its parameters of 64 bits.
///
/// The driver optimises PTX and allocates its registers, so this is a plain translation. It uses
/// only IEEE arithmetic, and names the rounding of each instruction, so that none is merged.
std::string to_ptx(const codegen::loop::Function& function, int threads);

}  // namespace gradfuse::detail::gpu
