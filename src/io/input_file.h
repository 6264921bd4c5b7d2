#pragma once

#include <gradfuse/tensor.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "io/encodings.h"

namespace gradfuse::io::files {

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
  /// A member of an archive, which has been unpacked into `bytes`.
  InputFile(const InputFile& archive, std::string_view member, std::string_view bytes);

  std::string_view bytes() const { return bytes_; }
  [[noreturn]] void raise(std::string_view problem) const;
  /// Says what the file is instead, if that can be told, or else gives `reason`.
  [[noreturn]] void raise_not(std::string_view format, std::string_view reason) const;

  /// Raises if `what` would have too many axes or elements.
  size_t bytes_for(std::string_view what, const std::vector<uint64_t>& sizes, size_t item) const;
  /// A view of `data`, which lies in the file, or a copy if it has to be converted.
  Tensor decode(std::string_view data, Encoding encoding, const std::vector<uint64_t>& sizes) const;

 private:
  std::string name_;
  /// Null for a member of an archive, whose memory is its maker's.
  std::shared_ptr<const void> mapping_;
  std::string_view bytes_;
};

}  // namespace gradfuse::io::files
