#pragma once

#include <gradfuse/tensor.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace gradfuse::io::files {

/// How a file stores a number. The kinds are NumPy's `b`, `i`, `u` and `f`, and `B` for bfloat16.
struct Encoding {
  char kind;
  size_t size;
  bool big_endian = false;

  bool operator==(const Encoding&) const = default;
};

Encoding encoding_of(DType dtype);

inline constexpr size_t most_axes = 32;

/// Nothing if a header's sizes are too large to be true.
std::optional<size_t> count_elements(std::span<const uint64_t> sizes);

/// What a file that starts so is, if it is something that people download by mistake.
std::optional<std::string> recognise(std::string_view start);

/// A file that is mapped into memory. Copies share it.
class InputFile {
 public:
  /// `loader` is the function that messages name.
  InputFile(std::string_view loader, const std::filesystem::path& path);

  std::string_view bytes() const { return bytes_; }
  [[noreturn]] void raise(std::string_view problem) const;
  /// Says what the file is instead, if that can be told, or else gives `reason`.
  [[noreturn]] void raise_not(std::string_view format, std::string_view reason) const;

  /// Raises if `what` would have too many axes or elements.
  size_t bytes_for(std::string_view what, const std::vector<uint64_t>& sizes, size_t item) const;
  /// A view of `data`, which lies in the file, or a copy if it has to be converted. Integers of a
  /// width that has no dtype get the next wider one.
  Tensor decode(std::string_view what, std::string_view data, Encoding encoding,
                const std::vector<uint64_t>& sizes) const;

 private:
  std::string name_;
  std::shared_ptr<const void> mapping_;
  std::string_view bytes_;
};

/// An unsigned number, from its lowest byte to its highest.
uint64_t little_endian(std::string_view bytes);

}  // namespace gradfuse::io::files
