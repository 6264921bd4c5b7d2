#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/float_bits.h"
#include "codegen/math/math.h"

namespace gradfuse::detail::codegen::math {
namespace {

using namespace loop;
using namespace coefficients;

// The lower clamp for `exp`. The result rounds to zero well above this, but here the two factors
// that `Reduced::exp` multiplies are exactly zero too. So very negative arguments, such as masked
// attention scores, avoid a product that underflows, which Intel's processors finish slowly in
// microcode.
double lowest(Value x) { return is_single(x) ? -176 : -1418; }

// Above `highest`, even `exp(x) / 2` overflows. Above `saturation`, `tanh` rounds to one.
double highest(Value x) { return is_single(x) ? 90 : 711; }
double saturation(Value x) { return is_single(x) ? 10 : 20; }

/// `x = exponent * ln 2 + r`, with `|r| <= ln 2 / 2`.
struct Reduced {
  Value biased;    // Its low bits are those of 2^exponent's exponent field, and the higher ones are
                   // fixed.
  Value fraction;  // exp(r) - 1

  explicit Reduced(Value x) {
    const Value offset = rounder(x) + exponent_bias(x);
    const Value shifted = multiply_add(x, std::numbers::log2e, offset);
    const Value n = shifted - offset;
    const Value r = multiply_add(n, -ln2_low(x), multiply_add(n, -ln2_high(x), x));
    biased = bits_of(shifted);
    fraction = multiply_add(r * r, polynomial(r, exp_32, exp_64), r);
  }

  Value power_of_two(Value field) const {
    return bitcast(field << fraction_bits(fraction), fraction.type().scalar);
  }

  /// exp(x) * 2^shift. Scaling in two steps reaches the subnormals and infinity.
  Value exp(int shift = 0) const {
    const Value both = biased + (exponent_bias(fraction) + shift);
    const Value first = power_of_two(both >> 1);
    return multiply_add(first, fraction, first) * power_of_two(both - (both >> 1));
  }

  /// exp(x) - 1, while 2^exponent is a normal number.
  Value expm1() const {
    return multiply_add(power_of_two(biased), fraction, power_of_two(biased) - 1);
  }
};

}  // namespace

Value exp(Value x) { return Reduced(min(max(x, lowest(x)), highest(x))).exp(); }

Value normal_exp_of_negative(Value x) {
  const double least = (2 - exponent_bias(x)) * std::numbers::ln2;
  const Reduced reduced(max(x, least));
  const Value scale = reduced.power_of_two(reduced.biased);
  return select(x < least, like(x, 0), multiply_add(scale, reduced.fraction, scale));
}

Value exp_without_underflow(Value x) {
  const int shift = exponent_bias(x) + fraction_bits(x) - 1;
  const Value is_tiny = x < (1 - exponent_bias(x)) * std::numbers::ln2;
  Reduced reduced(min(max(x, -(shift + 2) * std::numbers::ln2), highest(x)));
  reduced.biased = reduced.biased + select(is_tiny, like(reduced.biased, shift), 0);
  // A tiny result is now scaled so that its nearest integer is the bits of the subnormal.
  const Value result = reduced.exp(), whole = like(x, std::ldexp(1.0, fraction_bits(x)));
  return select(is_tiny, bitcast(bits_of(result + whole) - bits_of(whole), x.type().scalar),
                result);
}

Value expm1(Value x) {
  const Reduced reduced(min(max(x, -2 * saturation(x)), highest(x)));
  return unless_tiny(x, select(x > 2 * saturation(x), reduced.exp(), reduced.expm1()));
}

Value sinh(Value x) {
  const Reduced reduced(min(abs(x), highest(x)));
  const Value grown = reduced.expm1();
  const Value small = (grown + grown / (grown + 1)) * 0.5;
  return with_sign_of(select(abs(x) < saturation(x), small, reduced.exp(-1)), x);
}

Value cosh(Value x) {
  const Value half = Reduced(min(abs(x), highest(x))).exp(-1);
  return half + like(x, 0.25) / half;
}

Value tanh(Value x) {
  const Value grown = Reduced(min(abs(x), saturation(x)) * 2).expm1();
  return with_sign_of(grown / (grown + 2), x);
}

Value sigmoid(Value x) {
  const Value small = Reduced(max(compute(Opcode::Neg, abs(x)), lowest(x))).exp();
  return select(x < 0, small, 1) / (small + 1);
}

Value erf(Value x) {
  const Value size = min(abs(x), is_single(x) ? 4 : 6);
  return with_sign_of(abs(Reduced(size * polynomial(size, erf_32, erf_64)).expm1()), x);
}

}  // namespace gradfuse::detail::codegen::math
