#include "core/files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <fstream>

namespace gradfuse::detail {

std::error_code replace_file(const std::filesystem::path& path, std::string_view content) {
  static constinit std::atomic<int> written = 0;
  const std::filesystem::path temporary =
      path.parent_path() / fmt::format("{}-{}-{}", getpid(), ++written, path.filename().string());
  std::ofstream file(temporary, std::ios::binary);
  file << content;
  file.close();
  if (file && rename(temporary.c_str(), path.c_str()) == 0) return {};
  const std::error_code error(errno == 0 ? EIO : errno, std::generic_category());
  unlink(temporary.c_str());
  return error;
}

}  // namespace gradfuse::detail
