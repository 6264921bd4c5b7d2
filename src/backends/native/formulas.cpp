#include "backends/native/formulas.h"

#include <array>
#include <cmath>

#include "backends/native/conversions.h"
#include "backends/native/loop_values.h"
#include "backends/native/math/division.h"
#include "backends/native/math/math.h"
#include "core/diagnostics.h"

namespace gradfuse::detail::native {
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

Value integer_power(Value base, Value exponent) {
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
  return select((exponent >= 0) | equal(base, 1) | equal(base, -1), power, 0);
}

}  // namespace

Value emit_formula(Prim prim, const Values& operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  const bool real = is_float(a.type().scalar);
  const auto first_if = [&](Value wins) { return select(real ? wins | is_nan(a) : wins, a, b); };
  switch (prim) {
    case Prim::Alias:
    case Prim::Cast:
    case Prim::CheckIndex: return a;
    case Prim::Neg: return compute(Opcode::Neg, a);
    case Prim::Abs:
      return real ? compute(Opcode::Abs, a) : select(a < 0, compute(Opcode::Neg, a), a);
    case Prim::Relu: return max(a, 0);
    case Prim::Sqrt: return compute(Opcode::Sqrt, a);
    case Prim::Floor: return math::floor(a);
    case Prim::Round: return math::round(a);
    case Prim::Exp: return math::exp(a);
    case Prim::Expm1: return math::expm1(a);
    case Prim::Log1p: return math::log1p(a);
    case Prim::Sin: return math::sin(a);
    case Prim::Cos: return math::cos(a);
    case Prim::Tan: return math::tan(a);
    case Prim::Asin: return math::asin(a);
    case Prim::Acos: return math::acos(a);
    case Prim::Sinh: return math::sinh(a);
    case Prim::Cosh: return math::cosh(a);
    case Prim::Erf: return math::erf(a);
    case Prim::Sigmoid: return math::sigmoid(a);
    case Prim::Log: return math::log(a);
    case Prim::Tanh: return math::tanh(a);
    case Prim::Add: return a + b;
    case Prim::Sub: return a - b;
    case Prim::Mul: return a * b;
    case Prim::Div: return a / b;
    case Prim::FloorDivide: return divide_down(a, b).quotient;
    case Prim::Remainder: return divide_down(a, b).remainder;
    case Prim::Pow: return real ? math::pow(a, b) : integer_power(a, b);
    case Prim::Atan2: return math::atan2(a, b);
    case Prim::Maximum: return first_if(a > b);
    case Prim::Minimum: return first_if(a < b);
    case Prim::Equal: return equal(a, b);
    case Prim::NotEqual: return compare(Opcode::NotEqual, a, b);
    case Prim::Less: return a < b;
    case Prim::LessEqual: return a <= b;
    case Prim::And: return a & b;
    case Prim::Or: return a | b;
    case Prim::Not: return ~a;
    case Prim::Where: return select(a, operands[1], b);
    case Prim::RandomBits: return threefry(a, b);
    default: fail("internal error: the native backend has no formula for {}", info(prim).name);
  }
}

Value identity_of(Builder& builder, Prim prim, DType dtype) {
  const bool real = is_floating_point(dtype);
  if (prim == Prim::Add || prim == Prim::Mul)
    return literal(builder, prim == Prim::Mul, real ? float64 : dtype);
  const bool lowest = prim == Prim::Maximum;
  if (real) return literal(builder, lowest ? -HUGE_VAL : HUGE_VAL, dtype);
  const int64_t highest = dtype == int64 ? INT64_MAX : INT32_MAX;
  return literal(builder, lowest ? -highest - 1 : highest, dtype);
}

/// Only the term is tested for NaN, which keeps the test off the chain of
/// steps that wait for each other.
Value combine(Prim prim, Value total, Value term) {
  if ((prim != Prim::Maximum && prim != Prim::Minimum) || !is_float(total.type().scalar))
    return emit_formula(prim, {total, term});
  return select(is_nan(term), term, prim == Prim::Maximum ? max(total, term) : min(total, term));
}

}  // namespace gradfuse::detail::native
