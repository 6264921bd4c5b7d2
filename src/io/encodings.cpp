#include "io/encodings.h"

#include <gradfuse/ops/factories.h>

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
  const DType dtype = encoding.dtype;
  std::array<uint16_t, 256> table{};
  detail::copy_elements(from_blob(values.data(), 256), dtype, table.data(), {});
  for (size_t i = 0; i < data.size(); ++i)
    std::memcpy(out + 2 * i, &table[static_cast<uint8_t>(data[i])], 2);
}

}  // namespace

void convert_elements(std::string_view data, const Encoding& encoding, std::byte* out) {
  if (encoding.float8 != Float8::None) return convert_float8(data, encoding, out);
  const auto* bytes = reinterpret_cast<const std::byte*>(data.data());
  const size_t size = itemsize(to_real(encoding.dtype));
  for (size_t i = 0; i < data.size(); i += size)
    std::reverse_copy(bytes + i, bytes + i + size, out + i);
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8U | static_cast<uint8_t>(bytes[i]);
  return value;
}

}  // namespace gradfuse::io::files
