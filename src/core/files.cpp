#include "core/files.h"

#include <fmt/core.h>
#include <gradfuse/detail/output_file.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <utility>

namespace gradfuse::detail {

namespace fs = std::filesystem;

OutputFile::OutputFile(const fs::path& path) : path_(path) {
  static constinit std::atomic<int> written = 0;
  std::error_code absent;
  const fs::file_status old = fs::status(path, absent);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    error_ = std::make_error_code(fs::is_directory(old) ? std::errc::is_a_directory
                                                        : std::errc::not_supported);
    return;
  }
  // A link stays one.
  if (fs::exists(old)) path_ = fs::canonical(path, error_);
  while (!file_ && !error_) {
    temporary_ = path_.parent_path() /
                 fmt::format("{}-{}-{:.200}", getpid(), ++written, path_.filename().string());
    file_ = std::fopen(temporary_.c_str(), "wbxe");
    check(file_ || errno == EEXIST);
  }
  if (!file_) temporary_.clear();
  if (file_ && fs::exists(old)) fs::permissions(temporary_, old.permissions(), absent);
}

OutputFile::~OutputFile() {
  if (file_) std::fclose(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::check(bool succeeded) {
  if (!succeeded && !error_) error_ = {errno == 0 ? EIO : errno, std::generic_category()};
}

void OutputFile::write(std::string_view bytes) {
  if (!error_ && !bytes.empty())
    check(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
}

std::error_code OutputFile::close(Durability durability) {
  if (error_ || !file_) return error_;
  if (durability == Durability::OnDisk) check(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
  check(std::fclose(std::exchange(file_, nullptr)) == 0);
  return error_;
}

std::error_code OutputFile::commit(Durability durability) {
  if (!close(durability)) check(rename(temporary_.c_str(), path_.c_str()) == 0);
  if (!error_) temporary_.clear();
  return error_;
}

std::error_code replace_file(const fs::path& path, std::string_view content) {
  OutputFile file(path);
  file.write(content);
  return file.commit(OutputFile::Durability::Cached);
}

}  // namespace gradfuse::detail
