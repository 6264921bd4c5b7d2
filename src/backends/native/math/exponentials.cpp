#include <numbers>

#include "backends/native/math/coefficients.h"
#include "backends/native/math/float_bits.h"
#include "backends/native/math/math.h"

namespace gradfuse::detail::native::math {
namespace {

using namespace loop;
using namespace coefficients;

// Beyond these, `exp` is zero, half of it is infinite, and `tanh` is one.
double lowest(Value x) { return is_single(x) ? -104 : -746; }
double highest(Value x) { return is_single(x) ? 90 : 711; }
double saturation(Value x) { return is_single(x) ? 10 : 20; }

/// `x = exponent * ln 2 + r`, with `|r| <= ln 2 / 2`.
struct Reduced {
  Value exponent;  // An integer.
  Value fraction;  // exp(r) - 1

  explicit Reduced(Value x) {
    const Value shifted = multiply_add(x, std::numbers::log2e, rounder(x));
    const Value n = shifted - rounder(x);
    const Value r = multiply_add(n, -ln2_low(x), multiply_add(n, -ln2_high(x), x));
    exponent = bits_of(shifted) - bits_of(rounder(x));
    fraction = multiply_add(r * r, polynomial(r, exp_32, exp_64), r);
  }

  Value two_to(Value power) const {
    return bitcast((power + exponent_bias(fraction)) << fraction_bits(fraction),
                   fraction.type().scalar);
  }

  /// exp(x) * 2^shift. Scaling in two steps reaches the subnormals and infinity.
  Value exp(int shift = 0) const {
    const Value half = compute(Opcode::ShiftRightSigned, exponent, 1);
    return (fraction + 1) * two_to(half) * two_to(exponent - half + shift);
  }

  /// exp(x) - 1, while 2^exponent is a normal number.
  Value expm1() const { return multiply_add(two_to(exponent), fraction, two_to(exponent) - 1); }
};

}  // namespace

Value exp(Value x) { return Reduced(min(max(x, lowest(x)), highest(x))).exp(); }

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

Value erf(Value x) {
  const Value small = multiply_add(x, polynomial(x * x, erf_32, erf_64), x);
  const Reduced rest(polynomial(min(abs(x), is_single(x) ? 4 : 6) - 1, erfc_32, erfc_64));
  return select(abs(x) >= 1, with_sign_of(compute(Opcode::Neg, rest.expm1()), x), small);
}

}  // namespace gradfuse::detail::native::math
