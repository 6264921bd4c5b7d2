#include "codegen/math/formulas.h"

#include <array>
#include <cmath>
#include <numbers>

#include "codegen/loop/conversions.h"
#include "codegen/loop/loop_values.h"
#include "codegen/math/division.h"
#include "codegen/math/math.h"
#include "core/diagnostics.h"
#include "core/number.h"

namespace gradfuse::detail::codegen {
namespace {

using namespace loop;

Value threefry(Value key, Value counter) {
  const auto half = [](Value x, int position) { return convert(x >> 32 * position, Scalar::I32); };
  const std::array keys = {half(key, 0), half(key, 1), half(key, 0) ^ half(key, 1) ^ 0x1BD11BDA};
  constexpr std::array rotations = {std::array{13, 15, 26, 6}, std::array{17, 29, 16, 24}};
  Value x = half(counter, 0) + keys[0];
  Value y = half(counter, 1) + keys[1];
  for (size_t group = 1; group <= 5; ++group) {
    for (const int rotation : rotations[(group - 1) % 2]) {
      x = x + y;
      y = ((y << rotation) | (y >> (32 - rotation))) ^ x;
    }
    x = x + keys[group % 3];
    y = y + (keys[(group + 1) % 3] + group);
  }
  return (convert_unsigned(y, Scalar::I64) << 32) | convert_unsigned(x, Scalar::I64);
}

Value integer_power(Value base, Value exponent, DType dtype) {
  Builder& builder = *base.builder;
  const int lanes = std::max(base.type().lanes, exponent.type().lanes);
  const auto square_and_multiply = [](Value, const Values& so_far) {
    const Value product = select((so_far[2] & 1) > 0, so_far[0] * so_far[1], so_far[0]);
    return Values{product, so_far[1] * so_far[1], so_far[2] >> 1};
  };
  const Value power = builder.fold(
      builder.integer(0), builder.integer(8L * bytes_of(base.type().scalar)), builder.integer(1),
      {broadcast(like(base, 1), lanes), broadcast(base, lanes), broadcast(exponent, lanes)},
      square_and_multiply)[0];
  if (is_unsigned(dtype)) return power;
  return select((exponent >= 0) | equal(base, 1) | equal(base, -1), power, 0);
}

/// The exponent is added as it is, so a power of two gives an exact result.
Value binary_logarithm(Value x) {
  const auto [exponent, fraction] = math::split_exponent(x);
  const Value is_usual = (x > 0) & (x < HUGE_VAL);
  return multiply_add(math::log(select(is_usual, fraction + 1, x)), std::numbers::log2e,
                      select(is_usual, exponent, 0));
}

Value shift(ElementwisePrim prim, Value x, Value count, DType dtype) {
  const int bits = info(dtype).bits;
  const Value is_inside = equal(count & -bits, 0);
  // LLVM's shifts are undefined for a count that is too large, even in a lane that is not chosen.
  const Value safe = select(is_inside, count, bits - 1);
  if (prim == ElementwisePrim::ShiftLeft) return select(is_inside, x << safe, 0);
  return is_unsigned(dtype) ? select(is_inside, x >> safe, 0)
                            : compute(Opcode::ShiftRightSigned, x, safe);
}

/// A NaN always wins. Choosing by one comparison is one instruction.
Value first_if(Value wins, Value a, Value b) {
  const Value chosen = select(wins, a, b);
  return is_float(a.type().scalar) ? select(is_nan(a), a, chosen) : chosen;
}

Value formula(ElementwisePrim prim, const Values& operands, DType dtype) {
  const Value a = operands.front();
  const Value b = operands.back();
  const bool real = is_float(a.type().scalar);
  const auto less = [&](Value x, Value y) { return comparable(x, dtype) < comparable(y, dtype); };
  using enum ElementwisePrim;
  switch (prim) {
    case Cast:
    case CheckIndex: return a;
    case Neg: return compute(Opcode::Neg, a);
    case Abs:
      return real ? compute(Opcode::Abs, a)
                  : select(less(a, like(a, 0)), compute(Opcode::Neg, a), a);
    case Relu: return is_unsigned(dtype) ? a : max(a, 0);
    case Sqrt: return compute(Opcode::Sqrt, a);
    case Floor: return math::floor(a);
    case Round: return math::round(a);
    case Exp: return math::exp(a);
    case Expm1: return math::expm1(a);
    case Log1p: return math::log1p(a);
    case Sin: return math::sin(a);
    case Cos: return math::cos(a);
    case Tan: return math::tan(a);
    case Asin: return math::asin(a);
    case Acos: return math::acos(a);
    case Sinh: return math::sinh(a);
    case Cosh: return math::cosh(a);
    case Erf: return math::erf(a);
    case Sigmoid: return math::sigmoid(a);
    case Log: return math::log(a);
    case Log2: return binary_logarithm(a);
    case Tanh: return math::tanh(a);
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return a / b;
    case FloorDivide: return divide_down(a, b, uses_sign_bit(dtype)).quotient;
    case Remainder: return divide_down(a, b, uses_sign_bit(dtype)).remainder;
    case Pow: return real ? math::pow(a, b) : integer_power(a, b, dtype);
    case Atan2: return math::atan2(a, b);
    case Maximum: return first_if(less(b, a), a, b);
    case Minimum: return first_if(less(a, b), a, b);
    case Equal: return equal(a, b);
    case NotEqual: return compare(Opcode::NotEqual, a, b);
    case Less: return less(a, b);
    case LessEqual: return comparable(a, dtype) <= comparable(b, dtype);
    case And:
    case BitwiseAnd: return a & b;
    case Or:
    case BitwiseOr: return a | b;
    case BitwiseXor: return a ^ b;
    case ShiftLeft:
    case ShiftRight: return shift(prim, a, b, dtype);
    case Not: return ~a;
    case Where: return select(a, operands[1], b);
    case RandomBits: return threefry(a, b);
  }
  fail("internal error: {} is not elementwise", info(static_cast<Prim>(prim)).name);
}

}  // namespace

Value emit_formula(Prim prim, const Values& operands, DType dtype) {
  return prim == Prim::Alias ? operands[0]
                             : formula(static_cast<ElementwisePrim>(prim), operands, dtype);
}

Value identity_of(Builder& builder, Prim prim, DType dtype) {
  const bool real = is_floating_point(dtype);
  if (prim == Prim::Add || prim == Prim::Mul)
    return literal(builder, prim == Prim::Mul, real ? float64 : dtype);
  const bool lowest = prim == Prim::Maximum;
  if (real) return literal(builder, lowest ? -HUGE_VAL : HUGE_VAL, dtype);
  return literal(builder, lowest ? lowest_integer(dtype) : to_number(highest_integer(dtype)),
                 dtype);
}

/// Only the term is tested for NaN, since `max` and `min` already keep a total that is NaN. That
/// keeps the test out of the chain of dependent instructions that limits a reduction's speed.
Value combine(Prim prim, Value total, Value term, DType dtype) {
  if ((prim != Prim::Maximum && prim != Prim::Minimum) || !is_float(total.type().scalar))
    return emit_formula(prim, {total, term}, dtype);
  return select(is_nan(term), term, prim == Prim::Maximum ? max(total, term) : min(total, term));
}

}  // namespace gradfuse::detail::codegen
