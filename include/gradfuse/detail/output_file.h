#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>
#include <system_error>

namespace gradfuse::detail {

/// Writes a temporary file beside `path`, which takes that one's place only on `commit`. So a
/// failure, or the end of the process, leaves the old file whole.
class OutputFile {
 public:
  enum class Durability : uint8_t { Cached, OnDisk };

  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// After an error, this does nothing.
  void write(std::string_view bytes);
  /// These give the first error of all. The first leaves only the renaming to the second.
  std::error_code close(Durability durability);

  std::error_code commit(Durability durability);

 private:
  void check(bool succeeded);

  std::filesystem::path path_, temporary_;
  std::FILE* file_ = nullptr;
  std::error_code error_;
};

}  // namespace gradfuse::detail
