#include "core/number.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/diagnostics.h"
#include "platform/float_state.h"

namespace gradfuse::detail {
namespace {

// An integer of any width is the first bytes of a `uint64_t`.
static_assert(std::endian::native == std::endian::little);

template <class T>
T load(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

/// The low bits of the integer that `number` becomes in `dtype`.
uint64_t integer_bits(const Number& number, DType dtype) {
  const double* real = std::get_if<double>(&number);
  if (!real) return std::visit([](auto value) { return static_cast<uint64_t>(value); }, number);
  if (std::isnan(*real)) return 0;
  if (dtype == uint64 && *real >= 0x1p63)
    return *real < 0x1p64 ? static_cast<uint64_t>(*real) : UINT64_MAX;
  const DType range = saturating_dtype(dtype);
  const auto lowest = static_cast<double>(lowest_integer(range));
  if (*real >= -lowest) return highest_integer(range);
  return static_cast<uint64_t>(static_cast<int64_t>(std::max(*real, lowest)));
}

Number load_integer(const std::byte* address, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, itemsize(dtype));
  if (is_unsigned(dtype)) return to_number(bits);
  const int unused = 64 - info(dtype).bits;
  return static_cast<int64_t>(bits << unused) >> unused;
}

float to_float(const Number& number) {
  return std::visit([](auto value) { return static_cast<float>(value); }, number);
}

double decode_float16(uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1f;
  const int fraction = bits & 0x3ff;
  double magnitude = std::ldexp(exponent == 0 ? 2 * fraction : fraction + 0x400, exponent - 25);
  if (exponent == 0x1f) magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint16_t encode_float16(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return static_cast<uint16_t>(sign | 0x7e00);
  if (magnitude >= 65520.0F) return static_cast<uint16_t>(sign | 0x7c00);
  // Subnormals share the lowest exponent, and a fraction that rounds up carries into the next.
  const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
  const auto scaled = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return static_cast<uint16_t>(sign | (((exponent + 14) << 10) + scaled));
}

uint16_t encode_bfloat16(float value) {
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

/// A subnormal value is computed from its fraction, since the processor may be set to read a
/// subnormal `float` as zero.
double decode_bfloat16(uint16_t bits) {
  if ((bits & 0x7f80) != 0) return std::bit_cast<float>(uint32_t{bits} << 16);
  return ((bits & 0x8000) != 0 ? -0x1p-133 : 0x1p-133) * (bits & 0x7f);
}

/// Encodes with the default rounding, whatever the host has set. The volatile variables keep the
/// compiler from moving the arithmetic outside the scope of `UsualFloats`.
uint16_t encode_16_bits(const Number& number, DType dtype) {
  const UsualFloats usual(flush_to_zero);
  const Number* volatile given = &number;
  const float value = to_float(*given);
  const volatile uint16_t bits = dtype == float16 ? encode_float16(value) : encode_bfloat16(value);
  return bits;
}

}  // namespace

Number convert(Number number, DType dtype) {
  dtype = to_real(dtype);
  std::array<std::byte, 8> element{};
  store_element(element.data(), dtype, number);
  return load_element(element.data(), dtype);
}

double to_double(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

int64_t to_integer(const Number& number) {
  return static_cast<int64_t>(integer_bits(number, int64));
}

DType default_dtype(const Number& number) {
  return std::array{bool_, int64, uint64, get_default_dtype()}[number.index()];
}

bool fits(const Number& number, DType dtype) {
  if (!is_integer(dtype)) return true;
  const Number kept = convert(number, dtype);
  if (const double* real = std::get_if<double>(&number))
    return to_double(kept) == std::trunc(*real);
  return std::holds_alternative<bool>(number) || kept == number;
}

int64_t bits_of(const Number& number) {
  const double* real = std::get_if<double>(&number);
  return real ? std::bit_cast<int64_t>(*real) : to_integer(number);
}

Number load_element(const std::byte* address, DType dtype) {
  if (is_complex(dtype))
    fail<DTypeError>("needs real numbers, but got {}. Take real, imag or abs of it", dtype);
  if (is_integer(dtype)) return load_integer(address, dtype);
  if (dtype == bool_) return load<uint8_t>(address) != 0;
  if (dtype == float16) return decode_float16(load<uint16_t>(address));
  if (dtype == bfloat16) return decode_bfloat16(load<uint16_t>(address));
  return dtype == float32 ? double{load<float>(address)} : load<double>(address);
}

std::complex<double> load_complex(const std::byte* address, DType dtype) {
  if (dtype == complex64) return load<std::complex<float>>(address);
  return dtype == complex128 ? load<std::complex<double>>(address)
                             : to_double(load_element(address, dtype));
}

void convert_element(const std::byte* address, DType from, std::byte* out, DType to) {
  if (!is_complex(to)) return store_element(out, to, load_element(address, from));
  const std::complex<double> value = load_complex(address, from);
  to == complex64 ? store(out, std::complex<float>(value)) : store(out, value);
}

void store_element(std::byte* address, DType dtype, const Number& number) {
  if (dtype == complex64) return store(address, std::complex(to_float(number)));
  if (dtype == complex128) return store(address, std::complex(to_double(number)));
  if (dtype == float32) return store(address, to_float(number));
  if (dtype == float64) return store(address, to_double(number));
  if (is_narrow_float(dtype)) return store(address, encode_16_bits(number, dtype));
  const uint64_t bits =
      dtype == bool_ ? uint64_t{to_double(number) != 0} : integer_bits(number, dtype);
  std::memcpy(address, &bits, itemsize(dtype));
}

std::string spell_number(const Number& number) {
  return std::visit([](auto value) { return fmt::format("{}", value); }, number);
}

}  // namespace gradfuse::detail
