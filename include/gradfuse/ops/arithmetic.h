#pragma once

#include <gradfuse/operand.h>

/// Elementwise operations that are made of those in `elementwise.h`.
namespace gradfuse {

/// The inverse of `sinh`.
GRADFUSE_API Tensor asinh(const Operand& x);
/// The inverse of `cosh`.
GRADFUSE_API Tensor acosh(const Operand& x);
/// The inverse of `tanh`.
GRADFUSE_API Tensor atanh(const Operand& x);
/// The logarithm to base 10, which is exact for powers of ten.
GRADFUSE_API Tensor log10(const Operand& x);
/// 2 to the power of each element.
GRADFUSE_API Tensor exp2(const Operand& x);
/// Each element, rounded toward zero.
GRADFUSE_API Tensor trunc(const Operand& x);
/// `x - trunc(x)`.
GRADFUSE_API Tensor frac(const Operand& x);
/// Degrees as radians.
GRADFUSE_API Tensor deg2rad(const Operand& x);
/// Radians as degrees.
GRADFUSE_API Tensor rad2deg(const Operand& x);
/// Whether each element is negative, or is -0. It is false for every NaN.
GRADFUSE_API Tensor signbit(const Operand& x);
/// Whether each element is positive infinity.
GRADFUSE_API Tensor isposinf(const Operand& x);
/// Whether each element is negative infinity.
GRADFUSE_API Tensor isneginf(const Operand& x);

struct NanToNumOptions {
  StoredOperand nan = 0;
  /// Unset: the largest and the lowest finite number of the dtype.
  std::optional<StoredOperand> posinf = {};
  std::optional<StoredOperand> neginf = {};
};
/// Numbers in place of NaNs and infinities.
GRADFUSE_API Tensor nan_to_num(const Operand& x, const NanToNumOptions& options = {});

/// The magnitude of the first, with the sign of the second.
GRADFUSE_API Tensor copysign(const Operand& a, const Operand& b);
/// What is left by a quotient that is rounded toward zero. It has the sign of `a`.
GRADFUSE_API Tensor fmod(const Operand& a, const Operand& b);
/// The larger of the two; NaN only if both are.
GRADFUSE_API Tensor fmax(const Operand& a, const Operand& b);
/// The smaller of the two; NaN only if both are.
GRADFUSE_API Tensor fmin(const Operand& a, const Operand& b);
/// The next float after the first, in the direction of the second.
GRADFUSE_API Tensor nextafter(const Operand& a, const Operand& b);
/// Whether exactly one is non-zero.
GRADFUSE_API Tensor logical_xor(const Operand& a, const Operand& b);
/// `clamp` with a lower bound alone.
GRADFUSE_API Tensor clamp_min(const Operand& x, const Operand& min);
/// `clamp` with an upper bound alone.
GRADFUSE_API Tensor clamp_max(const Operand& x, const Operand& max);
/// `start + weight * (end - start)`, which is exact at both ends.
GRADFUSE_API Tensor lerp(const Operand& start, const Operand& end, const Operand& weight);

struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};
/// Whether the two are equal, or finite and at most `atol + rtol * abs(other)` apart.
GRADFUSE_API Tensor isclose(const Operand& a, const Operand& b, const CloseOptions& options = {});
/// Whether all elements are close. It reads values, so under capture use `all(isclose(a, b))`.
GRADFUSE_API bool allclose(const Operand& a, const Operand& b, const CloseOptions& options = {});
/// Whether the two have one shape and equal elements. It reads values too.
GRADFUSE_API bool equal(const Operand& a, const Operand& b);

}  // namespace gradfuse
