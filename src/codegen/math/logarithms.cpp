#include <bit>
#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/float_bits.h"
#include "codegen/math/math.h"

namespace gradfuse::detail::codegen::math {
namespace {

using namespace loop;
using namespace coefficients;

Value with_special_cases(Value x, Value logarithm) {
  const Value outside = select(equal(x, 0), like(x, -infinity), std::nan(""));
  return select(x <= 0, outside, select(x < infinity, logarithm, x));
}

/// An unevaluated sum, which has more precision than either part.
struct Pair {
  Value high, low;
};

/// The exact sum. `large` is 0, or at least as large in magnitude as `small`.
Pair add_exactly(Value large, Value small) {
  const Value sum = large + small;
  return {sum, (large - sum) + small};
}

/// The logarithm of a finite, positive `F64` to about 63 bits, of which the high part has 26.
Pair long_log(Value x) {
  const auto [n, f] = split_exponent(x);
  const Value s = f / (f + 2);
  // The cube of the high part is exact.
  const Value high = leading_bits(s, 17);
  const Value divisor = leading_bits(f + 2, 26);
  const Value low = ((f - high * divisor) - high * ((like(f, 2) - divisor) + f)) / (f + 2);
  const Value cube = high * high * high;
  const Value third = leading_bits(cube * (1.0 / 3), 26);
  const Value rest_of_cube = (cube - third * 3) + low * multiply_add(high * 3, s, low * low);
  const Value z = s * s;
  const Value tail =
      multiply_add(z * z * s, polynomial(z, {}, long_atanh_64), rest_of_cube * (1.0 / 3) + low);

  const Pair series = add_exactly(high, third);
  const Pair sum = add_exactly(n * ln2_high(x), series.high * 2);
  const Value small = multiply_add(n, ln2_low(x), (series.low + tail) * 2 + sum.low);
  const Value leading = leading_bits(sum.high + small, 26);
  return {leading, (sum.high - leading) + small};
}

/// `x^y` as `exp(y log x)`, for an `x` that is not negative. `exp` magnifies the relative error of
/// its argument up to 700 times, so `y log x` is computed with extra precision.
Value positive_power(Value x, Value y) {
  if (is_single(x))
    return convert(exp(convert(y, Scalar::F64) * log(convert(x, Scalar::F64))), Scalar::F32);
  const auto [high, low] = long_log(x);
  const Value y_high = leading_bits(y, 26);
  const Pair product = add_exactly(y_high * high, multiply_add(y - y_high, high, y * low));
  const Value rough = y * with_special_cases(x, high);
  const Value in_range = abs(rough) < 1000;
  return exp(select(in_range, product.high, rough)) * select(in_range, product.low + 1, 1);
}

}  // namespace

SplitFloat split_exponent(Value x) {
  const Scalar real = x.type().scalar;
  const int places = fraction_bits(x);
  const Value subnormal = x < std::ldexp(1.0, 1 - exponent_bias(x));
  const Value bits = bits_of(select(subnormal, x * std::ldexp(1.0, places), x));
  const Value exponent =
      compute(Opcode::ShiftRightSigned, bits - bits_of(like(x, std::numbers::sqrt2 / 2)), places);
  return {convert(convert(exponent, Scalar::I32), real) - select(subnormal, like(x, places), 0),
          bitcast(bits - (exponent << places), real) - 1};
}

/// `log(1 + f) = 2 atanh(s)`, for `s = f / (f + 2)`.
Value log(Value x) {
  const auto [n, f] = split_exponent(x);
  const Value s = f / (f + 2);
  // 2s = f - sf, of which the larger part is exact.
  const Value series = polynomial(s * s, atanh_32, atanh_64) * (s * (s + s));
  const Value correction = multiply_add(s, series - f, n * ln2_low(x));
  return with_special_cases(x, multiply_add(n, ln2_high(x), f + correction));
}

Value log1p(Value x) {
  const Value sum = x + 1;
  const Value lost = select((sum > 0) & (sum < infinity), (x - (sum - 1)) / sum, 0);
  return unless_tiny(x, log(sum) + lost);
}

/// The rounding error of each product is carried along, so the result rounds only once.
Value whole_power(Value x, int n) {
  const auto negated = [](Value value) { return compute(Opcode::Neg, value); };
  const auto times = [&](const Pair& a, const Pair& b) {
    const Value high = a.high * b.high;
    Value low = multiply_add(a.high, b.high, negated(high));
    if (a.low) low = multiply_add(a.low, b.high, low);
    return Pair{high, b.low ? multiply_add(a.high, b.low, low) : low};
  };
  Pair base{x, {}};
  if (n < 0) {
    base.high = like(x, 1) / x;
    base.low = multiply_add(negated(x), base.high, 1) * base.high;
  }
  const auto count = static_cast<unsigned>(std::abs(n));
  Pair power = base;
  for (unsigned bit = std::bit_floor(count) / 2; bit > 0; bit /= 2) {
    power = times(power, power);
    if (count & bit) power = times(power, base);
  }
  const Value size = abs(power.high);
  return power.low ? select((size > 0) & (size < infinity), power.high + power.low, power.high)
                   : power.high;
}

Value pow(Value x, Value y) {
  const Value whole = equal(round(y), y);
  const Value odd = whole & ~equal(round(y * 0.5) * 2, y);
  const Value magnitude = select(equal(abs(x), 1) & whole, like(x, 1), positive_power(abs(x), y));
  const Value real = whole | ~((x < 0) & (x > -infinity));
  const Value power =
      select(real, select(odd, with_sign_of(magnitude, x), magnitude), std::nan(""));
  return select(equal(y, 0) | equal(x, 1), like(x, 1), power);
}

}  // namespace gradfuse::detail::codegen::math
