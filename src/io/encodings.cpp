#include "io/encodings.h"

#include <gradfuse/factories.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace gradfuse::io::files {
namespace {

static_assert(std::endian::native == std::endian::little);

double float8_value(Float8 format, unsigned byte) {
  using enum Float8;
  if (format == E8M0) return byte == 0xff ? NAN : std::ldexp(1.0, static_cast<int>(byte) - 127);
  const unsigned size = byte & 0x7fU;
  const bool one_zero = format == E4M3Uz || format == E5M2Uz;
  if (one_zero ? byte == 0x80 : size > (format == E4M3 ? 0x7e : 0x7c)) return NAN;
  const double sign = byte == size ? 1 : -1;
  if (format == E5M2 && size == 0x7c) return sign * HUGE_VAL;
  const unsigned digits = format == E4M3 || format == E4M3Uz ? 3 : 2;
  const int bias = (1 << (6 - digits)) - (one_zero ? 0 : 1);
  const auto exponent = static_cast<int>(size >> digits);
  const unsigned fraction = size % (1U << digits) + (exponent > 0 ? 1U << digits : 0);
  return sign * std::ldexp(fraction, std::max(exponent, 1) - bias - static_cast<int>(digits));
}

void convert_float8(std::string_view data, const Encoding& encoding, std::byte* out) {
  std::array<double, 256> values{};
  for (unsigned byte = 0; byte < values.size(); ++byte)
    values[byte] = float8_value(encoding.float8, byte);
  const DType dtype = dtype_for(encoding);
  std::array<uint16_t, 256> table{};
  detail::copy_elements(from_blob(values.data(), 256), dtype, table.data(), {});
  for (size_t i = 0; i < data.size(); ++i)
    std::memcpy(out + 2 * i, &table[static_cast<uint8_t>(data[i])], 2);
}

template <class Stored, class Element>
void convert_each(std::string_view data, bool big_endian, std::byte* out) {
  for (size_t i = 0; i < data.size() / sizeof(Stored); ++i) {
    std::array<char, sizeof(Stored)> bytes{};
    std::memcpy(bytes.data(), data.data() + i * sizeof(Stored), sizeof(Stored));
    if (big_endian) std::ranges::reverse(bytes);
    const Element element = std::bit_cast<Stored>(bytes);
    std::memcpy(out + i * sizeof(Element), &element, sizeof(Element));
  }
}

}  // namespace

Encoding encoding_of(DType dtype) {
  const char kind = dtype == bool_             ? 'b'
                    : dtype == uint8           ? 'u'
                    : dtype == bfloat16        ? 'B'
                    : is_floating_point(dtype) ? 'f'
                                               : 'i';
  return {kind, itemsize(dtype)};
}

DType dtype_for(const Encoding& encoding) {
  if (encoding.float8 != Float8::None) return encoding.float8 == Float8::E8M0 ? bfloat16 : float16;
  for (const DType dtype :
       {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64}) {
    if (encoding_of(dtype) == Encoding{encoding.kind, encoding.size}) return dtype;
  }
  return encoding.size == 2 ? int32 : int64;
}

void convert_elements(std::string_view data, const Encoding& encoding, std::byte* out) {
  if (encoding.float8 != Float8::None) return convert_float8(data, encoding, out);
  const bool widens = itemsize(dtype_for(encoding)) > encoding.size;
  auto* convert = convert_each<uint64_t, uint64_t>;
  if (encoding.size == 4) {
    convert = widens ? convert_each<uint32_t, int64_t> : convert_each<uint32_t, uint32_t>;
  } else if (encoding.size == 2 && widens) {
    convert =
        encoding.kind == 'i' ? convert_each<int16_t, int32_t> : convert_each<uint16_t, int32_t>;
  } else if (encoding.size == 2) {
    convert = convert_each<uint16_t, uint16_t>;
  }
  convert(data, encoding.big_endian, out);
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8U | static_cast<uint8_t>(bytes[i]);
  return value;
}

}  // namespace gradfuse::io::files
