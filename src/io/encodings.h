#pragma once

#include <gradfuse/tensor.h>

#include <string_view>

namespace gradfuse::io::files {

/// The formats of 8-bit floats, by their bits of exponent and of fraction. `Uz` marks those with no
/// negative zero and no infinity.
enum class Float8 : uint8_t { None, E4M3, E5M2, E4M3Uz, E5M2Uz, E8M0 };

/// How a file stores numbers, which are loaded as `dtype`.
struct Encoding {
  DType dtype;
  bool big_endian = false;
  Float8 float8 = Float8::None;

  /// The bytes of one number in the file.
  size_t size() const { return float8 == Float8::None ? itemsize(dtype) : 1; }
  /// Whether the file's bytes are those of a tensor.
  bool is_native() const { return float8 == Float8::None && (!big_endian || size() == 1); }
};

/// Writes the numbers in `data` as elements of the dtype. The encoding must not be native.
void convert_elements(std::string_view data, const Encoding& encoding, std::byte* out);

/// An unsigned number, from its lowest byte to its highest.
uint64_t little_endian(std::string_view bytes);

}  // namespace gradfuse::io::files
