#include "platform/files.h"

#include <fcntl.h>
#include <gradfuse/detail/output_file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

namespace gradfuse::detail {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

bool path_exists(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

std::optional<std::string> read_file(const fs::path& path, uintmax_t most_bytes) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size > most_bytes) return std::nullopt;
  std::string content(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(content.data(), std::ssize(content)))
    return std::nullopt;
  return content;
}

std::error_code replace_file(const fs::path& path, std::string_view content) {
  OutputFile file(path);
  file.write(content);
  return file.commit(OutputFile::Durability::Cached);
}

std::optional<fs::path> file_beside(const fs::path& file, std::string_view relative) {
  std::error_code error;
  const fs::path given = fs::absolute(file, error), name(relative);
  fs::path found = fs::weakly_canonical(given.parent_path() / name, error);
  if (error || name.is_absolute() || relative.find('\0') != std::string_view::npos)
    return std::nullopt;
  for (const fs::path& folder :
       {fs::canonical(given.parent_path(), error), fs::canonical(given, error).parent_path()}) {
    const fs::path way = found.lexically_relative(folder);
    if (!way.empty() && *way.begin() != "..") return found;
  }
  return std::nullopt;
}

MappedFile map_file(const fs::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return {.problem = "cannot be opened: " + last_error()};
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &descriptor, [](const int* own) { close(*own); });
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return {.problem = "cannot be read: " + last_error()};
  if (!S_ISREG(status.st_mode))
    return {.problem = S_ISDIR(status.st_mode) ? "is a folder" : "is not a regular file"};
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {.problem = "is empty"};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return {.problem = "cannot be mapped: " + last_error()};
  return {{static_cast<const char*>(start), size},
          std::shared_ptr<void>(start, [size](void* own) { munmap(own, size); })};
}

std::optional<std::string> make_private_folder(fs::path& folder) {
  std::error_code error;
  folder = fs::absolute(folder, error);
  fs::create_directories(folder.parent_path(), error);
  struct stat status = {};
  if ((mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      stat(folder.c_str(), &status) != 0)
    return last_error();
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return "other users can write to it";
  return std::nullopt;
}

std::vector<FileEntry> list_files(const fs::path& folder) {
  std::vector<FileEntry> entries;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != end(next);
       next.increment(error)) {
    std::error_code gone;
    const uintmax_t bytes = next->file_size(gone);
    if (!gone) entries.push_back({next->last_write_time(gone), bytes, next->path()});
  }
  return entries;
}

void remove_file(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

}  // namespace gradfuse::detail
