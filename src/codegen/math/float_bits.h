#pragma once

#include <cmath>
#include <limits>
#include <span>

#include "codegen/loop/loop_values.h"

namespace gradfuse::detail::codegen::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline bool is_single(loop::Value x) { return x.type().scalar == loop::Scalar::F32; }
inline int fraction_bits(loop::Value x) { return is_single(x) ? 23 : 52; }
inline int exponent_bias(loop::Value x) { return is_single(x) ? 127 : 1023; }

inline loop::Value bits_of(loop::Value x) {
  return bitcast(x, is_single(x) ? loop::Scalar::I32 : loop::Scalar::I64);
}
inline loop::Value abs(loop::Value x) { return compute(loop::Opcode::Abs, x); }

/// `x`, negated if `model` has its sign bit set.
inline loop::Value with_sign_of(loop::Value x, loop::Value model) {
  return bitcast(bits_of(x) ^ (bits_of(model) & bits_of(like(model, -0.0))), x.type().scalar);
}

/// `x` with all but its first `count` significant bits cleared. A product of two such numbers is
/// exact if their bits together fit in the significand.
inline loop::Value leading_bits(loop::Value x, int count) {
  return bitcast(bits_of(x) & -(int64_t{1} << (fraction_bits(x) + 1 - count)), x.type().scalar);
}

/// A number so large that its last bit is worth 1. Adding it to a much smaller float rounds that to
/// an integer, which can then be read from the low bits of the sum.
inline loop::Value rounder(loop::Value x) { return like(x, std::ldexp(1.5, fraction_bits(x))); }

/// Evaluates the polynomial whose coefficients suit `x`'s precision. Higher terms are taken in
/// pairs, which halves the chain of dependent instructions. The two lowest follow Horner's rule,
/// since their rounding errors matter most.
inline loop::Value polynomial(loop::Value x, std::span<const double> for_single,
                              std::span<const double> for_double) {
  const std::span<const double> terms = is_single(x) ? for_single : for_double;
  loop::Value sum;
  for (size_t i = (terms.size() - 1) & ~size_t{1}; i >= 2; i -= 2) {
    const loop::Value pair =
        i + 1 < terms.size() ? multiply_add(x, terms[i + 1], terms[i]) : like(x, terms[i]);
    sum = sum ? multiply_add(sum, x * x, pair) : pair;
  }
  return multiply_add(multiply_add(sum, x, terms[1]), x, terms[0]);
}

/// ln 2 in two parts. The first is short, so its product with any exponent is exact.
inline double ln2_high(loop::Value x) { return is_single(x) ? 0x1.63p-1 : 0x1.62e42feep-1; }
inline double ln2_low(loop::Value x) {
  return is_single(x) ? -2.1219444005469058e-4 : 1.9082149292705877e-10;
}

/// `result`, but `x` itself where that is so small that a function with slope 1 at 0 rounds to it.
inline loop::Value unless_tiny(loop::Value x, loop::Value result) {
  return select(abs(x) < 0x1p-54, x, result);
}

}  // namespace gradfuse::detail::codegen::math
