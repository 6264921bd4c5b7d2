#include "backends/reference/formulas.h"

#include <array>
#include <bit>
#include <cmath>
#include <functional>

#include "core/diagnostics.h"
#include "core/number.h"

namespace gradfuse::detail::reference {
namespace {

bool is_float(const Number& x) { return std::holds_alternative<double>(x); }

uint64_t without_sign(const Number& x) { return static_cast<uint64_t>(to_integer(x)); }

/// Integers are computed without a sign, so that they wrap.
template <class Operation>
Number arithmetic(const Number& a, const Number& b, Operation operation) {
  if (is_float(a)) return operation(to_double(a), to_double(b));
  return static_cast<int64_t>(operation(without_sign(a), without_sign(b)));
}

Number negated(const Number& x) {
  return is_float(x) ? Number(-to_double(x)) : arithmetic(int64_t{0}, x, std::minus());
}

/// The quotient, rounded down, and what remains.
std::pair<Number, Number> divide(const Number& a, const Number& b, DType dtype) {
  if (is_unsigned(dtype)) {
    const uint64_t divisor = std::max<uint64_t>(without_sign(b), 1);
    return {to_number(without_sign(a) / divisor), to_number(without_sign(a) % divisor)};
  }
  if (!is_float(a)) {
    const int64_t x = to_integer(a);
    const int64_t y = to_integer(b);
    if (y == 0 || y == -1) return {y == 0 ? a : negated(a), int64_t{0}};
    const bool rounded_up = x % y != 0 && (x < 0) != (y < 0);
    return {x / y - (rounded_up ? 1 : 0), x % y + (rounded_up ? y : 0)};
  }
  const double x = to_double(a);
  const double y = to_double(b);
  const double rest = std::fmod(x, y);
  const bool rounded_up = rest != 0 && (rest < 0) != (y < 0);
  const double whole = std::nearbyint((x - rest) / y) - (rounded_up ? 1 : 0);
  return {y == 0       ? x / y
          : whole == 0 ? std::copysign(0.0, x / y)
                       : whole,
          rounded_up ? rest + y : rest};
}

Number power(const Number& base, const Number& exponent) {
  if (is_float(base)) return std::pow(to_double(base), to_double(exponent));
  if (to_double(exponent) < 0)
    return std::abs(to_double(base)) == 1 ? power(base, to_integer(exponent) & 1) : int64_t{0};
  const uint64_t count = without_sign(exponent);
  if (count == 0) return int64_t{1};
  const Number half = power(arithmetic(base, base, std::multiplies()), to_number(count / 2));
  return count % 2 == 0 ? half : arithmetic(half, base, std::multiplies());
}

bool shifts_all_out(const Number& count, DType dtype) {
  return std::cmp_greater_equal(without_sign(count), info(dtype).bits);
}

Number shift_left(const Number& x, const Number& count, DType dtype) {
  return to_number(shifts_all_out(count, dtype) ? 0 : without_sign(x) << without_sign(count));
}

Number shift_right(const Number& x, const Number& count, DType dtype) {
  if (shifts_all_out(count, dtype)) return int64_t{to_double(x) < 0 ? -1 : 0};
  return is_unsigned(dtype) ? to_number(without_sign(x) >> without_sign(count))
                            : Number(to_integer(x) >> without_sign(count));
}

int64_t threefry(uint64_t key, uint64_t counter) {
  constexpr std::array<int, 8> rotations = {13, 15, 26, 6, 17, 29, 16, 24};
  std::array keys = {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32), 0x1BD11BDAU};
  keys[2] ^= keys[0] ^ keys[1];
  uint32_t low = static_cast<uint32_t>(counter) + keys[0];
  uint32_t high = static_cast<uint32_t>(counter >> 32) + keys[1];
  for (uint32_t round = 1; round <= 20; ++round) {
    low += high;
    high = std::rotl(high, rotations[(round - 1) % 8]) ^ low;
    if (round % 4 == 0) {
      low += keys[round / 4 % 3];
      high += keys[(round / 4 + 1) % 3] + round / 4;
    }
  }
  return static_cast<int64_t>(uint64_t{high} << 32 | low);
}

}  // namespace

Number compute_element(ElementwisePrim prim, std::span<const Number> operands, DType dtype) {
  // Operands have one kind, so the comparisons of `Number` are those of its value.
  const Number& a = operands.front();
  const Number& b = operands.back();
  const double x = to_double(a);
  using enum ElementwisePrim;
  switch (prim) {
    case Cast:
    case CheckIndex: return a;
    case Neg: return negated(a);
    case Abs: return std::signbit(x) ? negated(a) : a;
    case Relu: return x < 0 ? Number(int64_t{0}) : a;
    case Sqrt: return std::sqrt(x);
    case Round: return std::nearbyint(x);
    case Floor: return std::floor(x);
    case Exp: return std::exp(x);
    case Expm1: return std::expm1(x);
    case Log1p: return std::log1p(x);
    case Sin: return std::sin(x);
    case Cos: return std::cos(x);
    case Tan: return std::tan(x);
    case Asin: return std::asin(x);
    case Acos: return std::acos(x);
    case Sinh: return std::sinh(x);
    case Cosh: return std::cosh(x);
    case Erf: return std::erf(x);
    case Sigmoid: return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    case Log: return std::log(x);
    case Log2: return std::log2(x);
    case Tanh: return std::tanh(x);
    case Add: return arithmetic(a, b, std::plus());
    case Sub: return arithmetic(a, b, std::minus());
    case Mul: return arithmetic(a, b, std::multiplies());
    case Div: return x / to_double(b);
    case FloorDivide: return divide(a, b, dtype).first;
    case Remainder: return divide(a, b, dtype).second;
    case Pow: return power(a, b);
    case Atan2: return std::atan2(x, to_double(b));
    case Maximum: return std::isnan(x) || a > b ? a : b;
    case Minimum: return std::isnan(x) || a < b ? a : b;
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return a < b;
    case LessEqual: return a <= b;
    case And: return std::get<bool>(a) && std::get<bool>(b);
    case Or: return std::get<bool>(a) || std::get<bool>(b);
    case Not: return !std::get<bool>(a);
    case BitwiseAnd: return bits_of(a) & bits_of(b);
    case BitwiseOr: return bits_of(a) | bits_of(b);
    case BitwiseXor: return bits_of(a) ^ bits_of(b);
    case ShiftLeft: return shift_left(a, b, dtype);
    case ShiftRight: return shift_right(a, b, dtype);
    case Where: return operands[std::get<bool>(a) ? 1 : 2];
    case RandomBits: return threefry(without_sign(a), without_sign(b));
  }
  fail("internal error: no elementwise primitive has the number {}", static_cast<int>(prim));
}

}  // namespace gradfuse::detail::reference
