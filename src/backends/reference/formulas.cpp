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

/// Integers are computed without a sign, so that they wrap.
template <class Operation>
Number arithmetic(const Number& a, const Number& b, Operation operation) {
  if (is_float(a)) return operation(to_double(a), to_double(b));
  return static_cast<int64_t>(
      operation(static_cast<uint64_t>(to_integer(a)), static_cast<uint64_t>(to_integer(b))));
}

Number negated(const Number& x) {
  return is_float(x) ? Number(-to_double(x)) : arithmetic(int64_t{0}, x, std::minus());
}

/// The quotient, rounded down, and what remains.
std::pair<Number, Number> divide(const Number& a, const Number& b) {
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
  const int64_t count = to_integer(exponent);
  if (count == 0) return int64_t{1};
  if (count < 0) return std::abs(to_double(base)) == 1 ? power(base, -(count % 2)) : int64_t{0};
  const Number half = power(arithmetic(base, base, std::multiplies()), count / 2);
  return count % 2 == 0 ? half : arithmetic(half, base, std::multiplies());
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

Number compute_element(Prim prim, std::span<const Number> operands) {
  // Operands have one kind, so the comparisons of `Number` are those of its value.
  const Number& a = operands.front();
  const Number& b = operands.back();
  const double x = to_double(a);
  switch (prim) {
    case Prim::Cast: return a;
    case Prim::Neg: return negated(a);
    case Prim::Abs: return std::signbit(x) ? negated(a) : a;
    case Prim::Relu: return x < 0 ? Number(int64_t{0}) : a;
    case Prim::Sqrt: return std::sqrt(x);
    case Prim::Round: return std::nearbyint(x);
    case Prim::Floor: return std::floor(x);
    case Prim::Exp: return std::exp(x);
    case Prim::Expm1: return std::expm1(x);
    case Prim::Log1p: return std::log1p(x);
    case Prim::Sin: return std::sin(x);
    case Prim::Cos: return std::cos(x);
    case Prim::Tan: return std::tan(x);
    case Prim::Asin: return std::asin(x);
    case Prim::Acos: return std::acos(x);
    case Prim::Sinh: return std::sinh(x);
    case Prim::Cosh: return std::cosh(x);
    case Prim::Erf: return std::erf(x);
    case Prim::Sigmoid: return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    case Prim::Log: return std::log(x);
    case Prim::Tanh: return std::tanh(x);
    case Prim::Add: return arithmetic(a, b, std::plus());
    case Prim::Sub: return arithmetic(a, b, std::minus());
    case Prim::Mul: return arithmetic(a, b, std::multiplies());
    case Prim::Div: return x / to_double(b);
    case Prim::FloorDivide: return divide(a, b).first;
    case Prim::Remainder: return divide(a, b).second;
    case Prim::Pow: return power(a, b);
    case Prim::Atan2: return std::atan2(x, to_double(b));
    case Prim::Maximum: return std::isnan(x) || a > b ? a : b;
    case Prim::Minimum: return std::isnan(x) || a < b ? a : b;
    case Prim::Equal: return a == b;
    case Prim::NotEqual: return a != b;
    case Prim::Less: return a < b;
    case Prim::LessEqual: return a <= b;
    case Prim::And: return std::get<bool>(a) && std::get<bool>(b);
    case Prim::Or: return std::get<bool>(a) || std::get<bool>(b);
    case Prim::Not: return !std::get<bool>(a);
    case Prim::Where: return operands[std::get<bool>(a) ? 1 : 2];
    case Prim::RandomBits:
      return threefry(static_cast<uint64_t>(to_integer(a)), static_cast<uint64_t>(to_integer(b)));
    default: fail("internal error: the reference backend has no formula for {}", info(prim).name);
  }
}

}  // namespace gradfuse::detail::reference
