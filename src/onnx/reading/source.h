#pragma once

#include <fmt/core.h>

#include <map>

#include "io/input_file.h"

namespace gradfuse::detail::importer {

/// A model's file, the files of its external data, and a limit on what reading them may cost.
class ModelSource {
 public:
  explicit ModelSource(const std::filesystem::path& path);

  const io::files::InputFile& file() const { return file_; }

  /// `problem` continues a sentence that starts with the file's name.
  template <class... Args>
  [[noreturn]] void raise(fmt::format_string<const Args&...> problem, const Args&... args) const {
    file_.raise(fmt::format(problem, args...));
  }

  /// Counts memory that the files' sizes do not account for, and raises once that is too much. All
  /// work on a graph is counted so, which also limits the time.
  void spend(size_t bytes);

  /// The bytes of the tensor `what`, from a file that lies beside the model's.
  std::string_view external(std::string_view what, std::string_view location, uint64_t offset,
                            uint64_t length);

 private:
  struct External {
    io::files::InputFile file;
    /// How many of its bytes no tensor has taken yet.
    size_t unclaimed;
  };

  std::filesystem::path path_;
  io::files::InputFile file_;
  std::map<std::filesystem::path, External> external_;
  size_t spent_ = 0;
};

/// Text from the file with its control characters escaped, and so fit for a terminal.
std::string printable(std::string_view text);
/// The same in quotes, and cut if it is long.
std::string in_quotes(std::string_view text);
bool is_utf8(std::string_view text);

}  // namespace gradfuse::detail::importer
