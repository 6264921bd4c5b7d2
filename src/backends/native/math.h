#pragma once

#include "backends/native/loop_ir.h"

/// Inline vector polynomials for `F32` and `F64`, within 4 ULP over their whole range.
namespace gradfuse::detail::native::math {

loop::Value exp(loop::Value x);
loop::Value log(loop::Value x);
loop::Value tanh(loop::Value x);

}  // namespace gradfuse::detail::native::math
