#pragma once

#include "codegen/loop/loop_ir.h"

namespace gradfuse::detail::codegen {

struct Division {
  loop::Value quotient, remainder;
};

/// Division that rounds down, as Python's does. A floating-point remainder is exact, however large
/// the quotient. An integer divisor of 0 counts as 1, so that no lane traps.
Division divide_down(loop::Value a, loop::Value b, bool is_unsigned);

/// The C library's `fmod` of two `float64`s, for a target that has none. It is slow.
loop::Value long_remainder(loop::Value a, loop::Value b);

}  // namespace gradfuse::detail::codegen
