#include <array>
#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/float_bits.h"
#include "codegen/math/math.h"

namespace gradfuse::detail::codegen::math {
namespace {

using namespace loop;
using namespace coefficients;
using std::numbers::pi;

/// Up to here, the products of a quadrant with the first three parts of π/2 are exact.
constexpr double largest_inline_angle = 0x1p20;
constexpr std::array half_pi_parts = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                      0x1.b839a252049c1p-104};

ReducedAngle reduce_angle(Value x) {
  Value r = convert(x, Scalar::F64);
  const Value shifted = multiply_add(r, 2 / pi, rounder(r));
  const Value n = shifted - rounder(r);
  for (const double part : std::span(half_pi_parts).first(is_single(x) ? 3 : 4))
    r = multiply_add(n, -part, r);
  return {convert(r, x.type().scalar), convert(bits_of(shifted), bits_of(x).type().scalar)};
}

struct Angle {
  Value quadrant;
  Value sine, cosine;  // Of the rest.

  explicit Angle(Value x) : Angle(reduce_angle(x)) {}
  explicit Angle(const ReducedAngle& reduced) : quadrant(reduced.quadrant) {
    const Value r = reduced.rest;
    sine = multiply_add(r * (r * r), polynomial(r * r, sin_32, sin_64), r);
    cosine = multiply_add(r * r, polynomial(r * r, cos_32, cos_64), 1);
  }

  /// The sine of the angle that is `turns` quarter turns further.
  Value sin(int turns) const {
    const Value value = select(((quadrant + turns) & 1) > 0, cosine, sine);
    return select(((quadrant + turns) & 2) > 0, compute(Opcode::Neg, value), value);
  }
};

Value unless_huge(Value x, LibraryFunction function, Value result) {
  return patched(result, abs(x) > largest_inline_angle, function, {x});
}

/// `turns * π/2 - angle`. π/2 is taken in two parts, so that its rounding costs no accuracy.
Value quarter_turns_less(int turns, Value angle) {
  const double high = is_single(angle) ? static_cast<float>(pi / 2) : pi / 2;
  const double low = (half_pi_parts[0] - high) + half_pi_parts[1];
  return (like(angle, turns * high) - angle) + turns * low;
}

/// `asin(|x|)` if `|x|` is at most a half, or else `acos(|x|) / 2`. One polynomial serves both.
Value arc(Value x) {
  const Value large = abs(x) > 0.5;
  const Value z = select(large, multiply_add(abs(x), -0.5, 0.5), x * x);
  const Value root = select(large, compute(Opcode::Sqrt, z), abs(x));
  return multiply_add(root * z, polynomial(z, asin_32, asin_64), root);
}

}  // namespace

Value sin(Value x) { return unless_huge(x, LibraryFunction::Sin, unless_tiny(x, Angle(x).sin(0))); }

Value cos(Value x) { return unless_huge(x, LibraryFunction::Cos, Angle(x).sin(1)); }

Value tan(Value x) {
  const Angle angle(x);
  return unless_huge(x, LibraryFunction::Tan, unless_tiny(x, angle.sin(0) / angle.sin(1)));
}

Value of_huge_angle(LibraryFunction function, Value x) {
  const Angle angle(reduce_huge_angle(x));
  if (function == LibraryFunction::Tan) return angle.sin(0) / angle.sin(1);
  return angle.sin(function == LibraryFunction::Cos ? 1 : 0);
}

Value asin(Value x) {
  return with_sign_of(select(abs(x) > 0.5, quarter_turns_less(1, arc(x) * 2), arc(x)), x);
}

Value acos(Value x) {
  const Value outer = select(x < 0, quarter_turns_less(2, arc(x) * 2), arc(x) * 2);
  return select(abs(x) > 0.5, outer, quarter_turns_less(1, with_sign_of(arc(x), x)));
}

Value atan2(Value y, Value x) {
  const Value steep = abs(y) > abs(x);
  const Value ratio = select(steep, abs(x), abs(y)) / select(steep, abs(y), abs(x));
  // Two zeros or two infinities have no ratio.
  const Value t = select(equal(abs(x), abs(y)), select(equal(x, 0), like(x, 0), 1), ratio);
  const Value shallow = multiply_add(t * (t * t), polynomial(t * t, atan_32, atan_64), t);
  const Value right = select(steep, quarter_turns_less(1, shallow), shallow);
  return with_sign_of(select(bits_of(x) < 0, quarter_turns_less(2, right), right), y);
}

}  // namespace gradfuse::detail::codegen::math
