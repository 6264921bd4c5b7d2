#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gradfuse::detail {

bool is_folder(const std::filesystem::path& path);
bool path_exists(const std::filesystem::path& path);

/// The file that `relative` names from the folder of `file`, or nothing if that lies outside this
/// folder. If `file` is a link, the folder that it leads to counts as inside.
std::optional<std::filesystem::path> file_beside(const std::filesystem::path& file,
                                                 std::string_view relative);

/// The whole file, or nothing if it cannot be read or has more than `most_bytes`.
std::optional<std::string> read_file(const std::filesystem::path& path, uintmax_t most_bytes);

/// Writes a temporary file beside `path` and renames it, so that a failure leaves the old file
/// whole.
std::error_code replace_file(const std::filesystem::path& path, std::string_view content);

/// A file's bytes in memory. They stay valid while a copy of `owner` exists.
struct MappedFile {
  std::string_view bytes = {};
  std::shared_ptr<const void> owner = {};
  /// If it could not be mapped: why, in words that can follow its name, such as "is a folder".
  std::string problem = {};
};

MappedFile map_file(const std::filesystem::path& path);

/// Creates a folder that only this user can write to, unless it exists. It makes `folder` absolute.
/// Returns what is wrong if that fails, or if other users can write to the existing one.
std::optional<std::string> make_private_folder(std::filesystem::path& folder);

struct FileEntry {
  std::filesystem::file_time_type written;
  uintmax_t bytes;
  std::filesystem::path path;
};

/// The files in a folder. It leaves out any that it cannot examine.
std::vector<FileEntry> list_files(const std::filesystem::path& folder);

/// Ignores failures, since another process may have removed the file first.
void remove_file(const std::filesystem::path& path);

}  // namespace gradfuse::detail
