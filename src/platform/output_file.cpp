
#include <fcntl.h>
#include <fmt/core.h>
#include <gradfuse/detail/output_file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <tuple>
#include <utility>

namespace gradfuse::detail {

namespace fs = std::filesystem;

namespace {

/// Follows symbolic links to the final path, even if no file is there yet. Renaming onto the link
/// itself would replace it with a plain file.
fs::path behind_links(fs::path path, std::error_code& error) {
  constexpr int most_links = 40;
  std::error_code absent;
  for (int links = 0; !error && fs::is_symlink(path, absent); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
    if (links == most_links) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  }
  return path;
}

/// Why the existing file may not be replaced, or no error. A rename ignores the file's own
/// permissions, so they are checked here.
std::error_code refusal(const fs::path& path, const struct stat& status) {
  if (!S_ISREG(status.st_mode))
    return std::make_error_code(S_ISDIR(status.st_mode) ? std::errc::is_a_directory
                                                        : std::errc::not_supported);
  // Root may write to any file, but one that is marked read-only is meant to stay.
  if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0)
    return std::make_error_code(std::errc::permission_denied);
  if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0) return {};
  return {errno, std::generic_category()};
}

/// Gives the new file the owner and permissions of the old one. Failures are ignored, since only
/// root can give a file away, and some file systems have no owners.
void inherit(int descriptor, const struct stat& old) {
  constexpr auto unchanged = static_cast<uid_t>(-1);
  std::ignore = fchown(descriptor, unchanged, old.st_gid);
  std::ignore = fchown(descriptor, old.st_uid, unchanged);
  fchmod(descriptor, old.st_mode & ALLPERMS);
}

/// A rename is on the disk only once its folder is. Not every folder can be read or synced.
bool sync_folder_of(const fs::path& file) {
  const int folder = open((file.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return true;
  const bool synced = fsync(folder) == 0 || errno == EINVAL;
  ::close(folder);
  return synced;
}

}  // namespace

OutputFile::OutputFile(const fs::path& path) {
  static constinit std::atomic<int> written = 0;
  path_ = behind_links(path, error_);
  struct stat old = {};
  const bool replaces = !error_ && stat(path_.c_str(), &old) == 0;
  if (replaces) error_ = refusal(path_, old);
  while (!file_ && !error_) {
    // The name is hidden and unlike the target's, so that a file which a killed process leaves
    // behind is not picked up by a pattern such as `*.safetensors`.
    temporary_ = path_.parent_path() / fmt::format(".gradfuse-{}-{}.partial", getpid(), ++written);
    file_ = std::fopen(temporary_.c_str(), "wbxe");
    check(file_ || errno == EEXIST);
  }
  if (!file_) temporary_.clear();
  if (file_ && replaces) inherit(fileno(file_), old);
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
  if (error_) return error_;
  temporary_.clear();
  if (durability == Durability::OnDisk) check(sync_folder_of(path_));
  return error_;
}

}  // namespace gradfuse::detail
