#include "codegen/math/division.h"

#include "codegen/math/float_bits.h"
#include "codegen/math/math.h"

namespace gradfuse::detail::codegen {
namespace {

using namespace loop;
using namespace math;
using enum Scalar;

Value negated_if(Value condition, Value x) { return select(condition, compute(Opcode::Neg, x), x); }

Division divide_integers(Value a, Value divisor) {
  const Value b = select(equal(divisor, 0), like(divisor, 1), divisor);
  if (a.type().scalar == I32) {
    // SIMD units divide doubles but not integers, and doubles are exact enough for 32 bits. Only
    // INT32_MIN / -1 gives 2^31, which is out of range and is made to wrap.
    const Value down = floor(convert(a, F64) / convert(b, F64));
    const Value quotient = convert(select(down < 0x1p31, down, -0x1p31), I32);
    return {quotient, a - quotient * b};
  }
  const Value opposite = (a ^ b) < 0;
  const Value truncated = negated_if(opposite, negated_if(a < 0, a) / negated_if(b < 0, b));
  const Value quotient = select(opposite & ~equal(truncated * b, a), truncated - 1, truncated);
  return {quotient, a - quotient * b};
}

Division divide_unsigned(Value a, Value divisor) {
  const Value b = select(equal(divisor, 0), like(divisor, 1), divisor);
  // Vectors of doubles can be divided, and are exact enough for 32 bits.
  const Value quotient =
      a.type().scalar == I32
          ? convert_unsigned(floor(convert_unsigned(a, F64) / convert_unsigned(b, F64)), I32)
          : a / b;
  return {quotient, a - quotient * b};
}

/// As the C function, in `F64`.
Value fmod(Value a, Value b) {
  const Value x = abs(a);
  const Value y = abs(b);
  // The divisor is split into two halves. While the quotient is below 2^24, its product with each
  // half fits in a double, so the remainder is exact. Other lanes call the C library.
  const Value times = floor(x / y);
  const Value high = leading_bits(y, 26);
  const Value rest = (x - times * high) - times * (y - high);
  const Value usual = (times < 0x1p24) & (x < 0x1p1000) & (y < 0x1p1000);
  return patched(with_sign_of(select(rest < 0, rest + y, rest), a), ~usual, LibraryFunction::Fmod,
                 {a, b});
}

Division divide_floats(Value a, Value b) {
  const Value rest = fmod(a, b);
  const Value opposite = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0));
  const Value whole = round((a - rest) / b) - select(opposite, like(a, 1), 0);
  return {select(equal(b, 0), a / b, with_sign_of(abs(whole), a / b)),
          select(opposite, rest + b, rest)};
}

}  // namespace

Division divide_down(Value a, Value b, bool is_unsigned) {
  if (is_unsigned) return divide_unsigned(a, b);
  const Scalar scalar = a.type().scalar;
  if (!is_float(scalar)) return divide_integers(a, b);
  const auto [quotient, remainder] = divide_floats(convert(a, F64), convert(b, F64));
  return {convert(quotient, scalar), convert(remainder, scalar)};
}

/// Long division of the significands as integers, ten bits at a time.
Value long_remainder(Value a, Value b) {
  Builder& builder = *a.builder;
  const auto exponent = [](Value x) { return max(bits_of(abs(x)) >> 52, 1); };
  const auto significand = [&](Value x) { return bits_of(abs(x)) - ((exponent(x) - 1) << 52); };
  const Value divisor = max(significand(b), 1), shift = exponent(a) - exponent(b);
  const Value rest =
      builder.fold(builder.integer(0), shift, builder.integer(10), {significand(a) % divisor},
                   [&](Value done, const Values& so_far) {
                     return Values{(so_far[0] << min(shift - done, 10)) % divisor};
                   })[0];
  const Value scaled = convert(rest, F64) * 0x1p-52 * bitcast(exponent(b) << 52, F64);
  const Value is_defined = (abs(a) < infinity) & (abs(b) > 0);
  return select(is_defined, select(abs(a) < abs(b), a, with_sign_of(scaled, a)), NAN);
}

}  // namespace gradfuse::detail::codegen
