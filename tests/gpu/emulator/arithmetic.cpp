#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "module.h"

// The instructions on registers, as PTX defines them.

namespace emulator {
namespace {

template <class T>
T as(uint64_t bits) {
  if constexpr (std::same_as<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  else if constexpr (std::same_as<T, double>)
    return std::bit_cast<double>(bits);
  else if constexpr (std::same_as<T, bool>)
    return (bits & 1) != 0;
  else
    return static_cast<T>(bits);
}

/// Arithmetic in single precision gives one NaN, whatever its operands were.
template <class T>
uint64_t bits_of(T value) {
  if constexpr (std::same_as<T, float>)
    return std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value);
  else if constexpr (std::same_as<T, double>)
    return std::bit_cast<uint64_t>(value);
  else
    return static_cast<uint64_t>(value);
}

/// Adds an instruction that applies `Function`, which has no state, in each lane.
template <class Out, class... In, class Function>
void add(Meanings& table, const std::string& name, Function) {
  table[name].handler = [](Warp& warp, const Instruction& instruction, Mask lanes) {
    if (instruction.operands.size() != sizeof...(In) + 1)
      throw Fault("the wrong number of operands");
    [&]<size_t... I>(std::index_sequence<I...>) {
      const std::array in = {&warp.read(instruction.operands[I + 1], lanes)...};
      Lanes& out = warp.write(instruction.operands[0], lanes);
      for_each_lane(lanes, [&](size_t lane) {
        out[lane] = bits_of(static_cast<Out>(Function()(as<In>((*in[I])[lane])...)));
      });
    }(std::index_sequence_for<In...>());
  };
}

template <class T>
std::string name_of() {
  return (std::is_floating_point_v<T> ? ".f"
          : std::is_signed_v<T>       ? ".s"
                                      : ".u") +
         std::to_string(8 * sizeof(T));
}

template <class T>
void add_comparisons(Meanings& table, const std::string& type) {
  add<bool, T, T>(table, "setp.eq" + type, std::equal_to());
  add<bool, T, T>(table, "setp.ne" + type, [](T a, T b) { return a < b || b < a; });
  add<bool, T, T>(table, "setp.lt" + type, std::less());
  add<bool, T, T>(table, "setp.le" + type, std::less_equal());
  add<bool, T, T>(table, "setp.gt" + type, std::greater());
  add<bool, T, T>(table, "setp.ge" + type, std::greater_equal());
}

template <class U>
void add_moves(Meanings& table, const std::string& type) {
  add<U, U>(table, "mov" + type, std::identity());
  add<U, U, U, bool>(table, "selp" + type, [](U a, U b, bool first) { return first ? a : b; });
}

template <class U>
void add_bitwise(Meanings& table, const std::string& type) {
  add_moves<U>(table, type);
  add<U, U, U>(table, "and" + type, std::bit_and());
  add<U, U, U>(table, "or" + type, std::bit_or());
  add<U, U, U>(table, "xor" + type, std::bit_xor());
  add<U, U>(table, "not" + type, [](U a) { return a ^ std::numeric_limits<U>::max(); });
}

template <class T>
void add_integer(Meanings& table) {
  using U = std::make_unsigned_t<T>;
  constexpr uint32_t width = 8 * sizeof(T);
  const std::string type = name_of<T>();
  add_moves<U>(table, type);
  add_comparisons<T>(table, type);
  add<U, U, U>(table, "add" + type, std::plus());
  add<U, U, U>(table, "sub" + type, std::minus());
  add<U, U, U>(table, "mul.lo" + type, std::multiplies());
  add<U, U, U, U>(table, "mad.lo" + type, [](U a, U b, U c) { return a * b + c; });
  add<T, T, T>(table, "min" + type, [](T a, T b) { return std::min(a, b); });
  add<T, T, T>(table, "max" + type, [](T a, T b) { return std::max(a, b); });
  // A count of the width or more shifts all the bits out.
  add<T, T, uint32_t>(table, "shr" + type, [](T a, uint32_t count) {
    return a >> std::min(count, width - 1) >> (count < width ? 0 : 1);
  });
  if constexpr (std::is_signed_v<T>) {
    add<U, U>(table, "neg" + type, [](U a) { return 0 - a; });
    add<U, T>(table, "abs" + type, [](T a) { return a < 0 ? 0 - static_cast<U>(a) : a; });
    add<T, T, T>(table, "div" + type,
                 [](T a, T b) { return b == 0 || b == -1 ? 0 - static_cast<U>(a) : a / b; });
  } else {
    // The quotient by zero is unspecified.
    add<U, U, U>(table, "div" + type, [](U a, U b) { return b == 0 ? U{0xdeadbeef} : a / b; });
    add<U, U, uint32_t>(table, "shl.b" + std::to_string(width),
                        [](U a, uint32_t count) { return count < width ? a << count : 0; });
    add_bitwise<U>(table, ".b" + std::to_string(width));
    add_comparisons<U>(table, ".b" + std::to_string(width));
  }
  if constexpr (width == 32) {
    add<uint64_t, T, T>(table, "mul.wide" + type, [](T a, T b) { return bits_of(a) * bits_of(b); });
    add<uint64_t, T, T, uint64_t>(table, "mad.wide" + type,
                                  [](T a, T b, uint64_t c) { return bits_of(a) * bits_of(b) + c; });
  }
}

template <class T>
void add_real(Meanings& table) {
  const std::string type = name_of<T>();
  add_moves<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(table, type);
  add_comparisons<T>(table, type);
  add<bool, T, T>(table, "setp.neu" + type, std::not_equal_to());
  add<T, T, T>(table, "add.rn" + type, std::plus());
  add<T, T, T>(table, "sub.rn" + type, std::minus());
  add<T, T, T>(table, "mul.rn" + type, std::multiplies());
  add<T, T, T>(table, "div.rn" + type, std::divides());
  add<T, T, T, T>(table, "fma.rn" + type, [](T a, T b, T c) { return std::fma(a, b, c); });
  add<T, T>(table, "sqrt.rn" + type, [](T a) { return std::sqrt(a); });
  add<T, T>(table, "neg" + type, std::negate());
  add<T, T>(table, "abs" + type, [](T a) { return std::abs(a); });
  add<T, T, T>(table, "min" + type, [](T a, T b) { return std::fmin(a, b); });
  add<T, T>(table, "cvt.rmi" + type + type, [](T a) { return std::floor(a); });
  add<T, T>(table, "cvt.rni" + type + type, [](T a) { return std::nearbyint(a); });
}

/// Conversions to and from an integer of 32 or 64 bits. One from a float saturates, and NaN gives
/// 0.
template <class Integer, class... From>
void add_conversions(Meanings& table) {
  const std::string type = name_of<Integer>();
  const auto with_float = [&]<class Real>(Real) {
    add<Real, Integer>(table, "cvt.rn" + name_of<Real>() + type, std::identity());
    add<Integer, Real>(table, "cvt.rzi" + type + name_of<Real>(), [](Real x) {
      using Limits = std::numeric_limits<Integer>;
      if (x >= std::ldexp(Real{1}, Limits::digits)) return Limits::max();
      return std::isnan(x)                           ? 0
             : x <= static_cast<Real>(Limits::min()) ? Limits::min()
                                                     : static_cast<Integer>(x);
    });
  };
  with_float(float{});
  with_float(double{});
  (add<Integer, From>(table, "cvt" + type + name_of<From>(), std::identity()), ...);
}

uint16_t to_half(float x) {
  if (std::isnan(x)) return 0x7fff;
  const unsigned sign = std::signbit(x) ? 0x8000 : 0;
  if (std::abs(x) >= 65520) return static_cast<uint16_t>(sign | 0x7c00);
  const int exponent = x == 0 ? -14 : std::max(std::ilogb(x), -14);
  const auto units = static_cast<unsigned>(std::nearbyint(std::ldexp(std::abs(x), 10 - exponent)));
  return static_cast<uint16_t>(sign | ((static_cast<unsigned>(exponent + 14) << 10) + units));
}

void unpack(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Lanes whole = warp.read(instruction.operands[2], lanes);
  for (size_t half = 0; half < 2; ++half) {
    Lanes& out = warp.write(instruction.operands[half], lanes);
    for_each_lane(lanes, [&](size_t lane) { out[lane] = whole[lane] >> (32 * half); });
  }
}

}  // namespace

float from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  float magnitude =
      std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : 1024 + fraction), exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

void add_arithmetic(Meanings& table) {
  add_bitwise<bool>(table, ".pred");
  add_bitwise<uint16_t>(table, ".b16");
  add_integer<int32_t>(table);
  add_integer<uint32_t>(table);
  add_integer<int64_t>(table);
  add_integer<uint64_t>(table);
  add_real<float>(table);
  add_real<double>(table);
  add_conversions<int32_t, int8_t, int16_t>(table);
  add_conversions<int64_t, int8_t, int16_t, int32_t>(table);
  add_conversions<uint32_t, uint8_t, uint16_t, uint64_t>(table);
  add_conversions<uint64_t, uint8_t, uint16_t, uint32_t>(table);
  add<uint16_t, uint32_t>(table, "cvt.u16.u32", std::identity());
  add<double, float>(table, "cvt.f64.f32", std::identity());
  add<float, double>(table, "cvt.rn.f32.f64", std::identity());
  add<float, uint16_t>(table, "cvt.f32.f16", [](uint16_t bits) { return from_half(bits); });
  add<uint16_t, float>(table, "cvt.rn.f16.f32", [](float x) { return to_half(x); });
  add<uint64_t, uint64_t>(table, "cvta.to.global.u64", std::identity());
  add<uint64_t, uint32_t, uint32_t>(table, "pack",
                                    [](uint64_t low, uint64_t high) { return high << 32 | low; });
  table["unpack"].handler = unpack;
}

}  // namespace emulator
