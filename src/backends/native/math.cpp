#include "backends/native/math.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "backends/native/loop_values.h"

namespace gradfuse::detail::native::math {
namespace {

using namespace loop;

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Format {
  Scalar bits;
  int fraction_bits;
  int bias;
  /// ln 2 in two parts. The first is short, so its product with any exponent is exact.
  double ln2_high, ln2_low;
  /// How far each series goes before its next term is below rounding.
  int exp_degree, log_terms;
  /// Beyond these, `exp` is zero or infinite and `tanh` is one.
  double exp_lowest, exp_highest, tanh_highest;
};

const Format& format_of(Value x) {
  static constexpr Format binary32{Scalar::I32, 23, 127,  0x1.63p-1, -2.1219444005469058e-4,
                                   7,           4,  -104, 89,        10};
  static constexpr Format binary64{
      Scalar::I64, 52, 1023, 0x1.62e42feep-1, 1.9082149292705877e-10, 13, 10, -746, 710, 20};
  return x.type().scalar == Scalar::F32 ? binary32 : binary64;
}

/// `x = exponent * ln 2 + r`, with `|r| <= ln 2 / 2`.
struct Reduced {
  Value exponent;  // An integer.
  Value expm1;     // exp(r) - 1
};

Reduced reduce(Value x) {
  const Format& format = format_of(x);
  // Adding this leaves no room for a fraction, so it rounds, and the low bits are the integer.
  const Value rounder = like(x, std::ldexp(1.5, format.fraction_bits));
  const Value shifted = multiply_add(x, std::numbers::log2e, rounder);
  const Value n = shifted - rounder;
  const Value r = multiply_add(n, -format.ln2_low, multiply_add(n, -format.ln2_high, x));

  double factorial = 1;
  for (int power = 2; power <= format.exp_degree; ++power) factorial *= power;
  Value series = like(x, 1 / factorial);
  for (int power = format.exp_degree; power > 2; --power) {
    factorial /= power;
    series = multiply_add(series, r, 1 / factorial);
  }
  return {bitcast(shifted, format.bits) - bitcast(rounder, format.bits),
          multiply_add(r * r, series, r)};
}

Value power_of_two(Value exponent, Value model) {
  const Format& format = format_of(model);
  return bitcast((exponent + format.bias) << format.fraction_bits, model.type().scalar);
}

}  // namespace

Value exp(Value x) {
  const Format& format = format_of(x);
  const auto [exponent, expm1] = reduce(min(max(x, format.exp_lowest), format.exp_highest));
  // Scaling in two steps reaches the subnormals and infinity.
  const Value half = compute(Opcode::ShiftRightSigned, exponent, 1);
  return (expm1 + 1) * power_of_two(half, x) * power_of_two(exponent - half, x);
}

Value log(Value x) {
  const Format& format = format_of(x);
  const Scalar real = x.type().scalar;
  const Value subnormal = x < std::ldexp(1.0, 1 - format.bias);
  const Value bits =
      bitcast(select(subnormal, x * std::ldexp(1.0, format.fraction_bits), x), format.bits);

  // x = 2^exponent * (1 + f), with 1 + f between the square roots of a half and of two.
  const Value lowest = bitcast(like(x, std::numbers::sqrt2 / 2), format.bits);
  const Value exponent = compute(Opcode::ShiftRightSigned, bits - lowest, format.fraction_bits);
  const Value f = bitcast(bits - (exponent << format.fraction_bits), real) - 1;
  const Value n = convert(convert(exponent, Scalar::I32), real) -
                  select(subnormal, like(x, format.fraction_bits), 0);

  // log(1 + f) = 2 atanh(s) = 2s + 2s^3/3 + 2s^5/5 + ..., and 2s = f - sf.
  const Value s = f / (f + 2);
  Value series = like(x, 2.0 / (2 * format.log_terms + 1));
  for (int term = format.log_terms - 1; term > 0; --term) {
    series = multiply_add(series, s * s, 2.0 / (2 * term + 1));
  }
  const Value correction = multiply_add(s, series * (s * s) - f, n * format.ln2_low);
  const Value result = multiply_add(n, format.ln2_high, f + correction);

  const Value outside = select(equal(x, 0), like(x, -infinity), std::nan(""));
  return select(x <= 0, outside, select(x < infinity, result, x));
}

Value tanh(Value x) {
  const Format& format = format_of(x);
  const Value magnitude = compute(Opcode::Abs, x);
  const auto [exponent, fraction] = reduce(min(magnitude, format.tanh_highest) * 2);
  const Value scale = power_of_two(exponent, x);
  const Value expm1 = multiply_add(scale, fraction, scale - 1);
  const Value sign = bitcast(x, format.bits) ^ bitcast(magnitude, format.bits);
  return bitcast(bitcast(expm1 / (expm1 + 2), format.bits) | sign, x.type().scalar);
}

}  // namespace gradfuse::detail::native::math
