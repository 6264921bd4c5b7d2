#pragma once

#include <gradfuse/tensor.h>

#include <string_view>

namespace gradfuse::io::files {

/// The formats of 8-bit floats, by their bits of exponent and of fraction. `Uz` marks those with no
/// negative zero and no infinity.
enum class Float8 : uint8_t { None, E4M3, E5M2, E4M3Uz, E5M2Uz, E8M0 };

/// How a file stores a number. The kinds are NumPy's `b`, `i`, `u` and `f`, and `B` for bfloat16.
struct Encoding {
  char kind;
  size_t size;
  bool big_endian = false;
  Float8 float8 = Float8::None;

  bool operator==(const Encoding&) const = default;
};

Encoding encoding_of(DType dtype);

/// The narrowest dtype that holds such numbers, but for the unsigned ones from 2^63 on.
DType dtype_for(const Encoding& encoding);

/// Writes the numbers in `data` as elements of that dtype.
void convert_elements(std::string_view data, const Encoding& encoding, std::byte* out);

/// An unsigned number, from its lowest byte to its highest.
uint64_t little_endian(std::string_view bytes);

}  // namespace gradfuse::io::files
