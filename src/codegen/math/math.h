#pragma once

#include "codegen/loop/loop_ir.h"

/// Inline vector code for `F32` and `F64`, within 4 ULP over the whole range.
namespace gradfuse::detail::codegen::math {

// In rounding.cpp.
loop::Value round(loop::Value x);
loop::Value floor(loop::Value x);

// In exponentials.cpp.
loop::Value exp(loop::Value x);
/// The same bits, but no step has a subnormal result.
loop::Value exp_without_underflow(loop::Value x);
/// For `x <= 0`, in fewer steps. A result that would be nearly subnormal is 0.
loop::Value normal_exp_of_negative(loop::Value x);
loop::Value expm1(loop::Value x);
loop::Value sinh(loop::Value x);
loop::Value cosh(loop::Value x);
loop::Value tanh(loop::Value x);
loop::Value erf(loop::Value x);
loop::Value sigmoid(loop::Value x);

// In logarithms.cpp.

/// `x = 2^n (1 + f)`, with `1 + f` between the square roots of a half and of two.
struct SplitFloat {
  loop::Value n, f;
};

/// For a finite, positive `x`. Both parts are exact.
SplitFloat split_exponent(loop::Value x);
loop::Value log(loop::Value x);
loop::Value log1p(loop::Value x);
loop::Value pow(loop::Value x, loop::Value y);
/// `x^n` by a few products, for a small `n` other than 0. It needs a fused multiply-add.
loop::Value whole_power(loop::Value x, int n);

// In trigonometry.cpp.
loop::Value sin(loop::Value x);
loop::Value cos(loop::Value x);
loop::Value tan(loop::Value x);
loop::Value asin(loop::Value x);
loop::Value acos(loop::Value x);
loop::Value atan2(loop::Value y, loop::Value x);

/// `quadrant * π/2 + rest`, with `|rest| <= π/4`. The low two bits of the quadrant count.
struct ReducedAngle {
  loop::Value rest, quadrant;
};
/// For a `float64` above 2^20 in magnitude.
ReducedAngle reduce_huge_angle(loop::Value x);
/// The sine, the cosine or the tangent of such an angle, for a target with no C library.
loop::Value of_huge_angle(loop::LibraryFunction function, loop::Value x);

}  // namespace gradfuse::detail::codegen::math
