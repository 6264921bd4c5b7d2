#include "onnx/reading/source.h"

#include <nlohmann/json.hpp>

#include "platform/files.h"

namespace gradfuse::detail::importer {
namespace {

using OnBadBytes = nlohmann::json::error_handler_t;

constexpr const char* loader_name = "onnx.load";
constexpr size_t most_file_bytes = size_t{1} << 31;
constexpr size_t most_spent_mebibytes = 512;

}  // namespace

ModelSource::ModelSource(const std::filesystem::path& path)
    : path_(path), file_(loader_name, path) {
  if (file_.bytes().size() >= most_file_bytes) {
    raise("has {} bytes, but an ONNX file has under 2 GiB. Larger weights go in external data",
          file_.bytes().size());
  }
}

void ModelSource::spend(size_t bytes) {
  if (bytes > (most_spent_mebibytes << 20) - spent_)
    raise("has a graph that is too large: it would take over {} MiB", most_spent_mebibytes);
  spent_ += bytes;
}

std::string_view ModelSource::external(std::string_view what, std::string_view location,
                                       uint64_t offset, uint64_t length) {
  const std::optional<std::filesystem::path> path = file_beside(path_, location);
  if (!path)
    raise("puts the data of {} in {}, which is outside the model's folder", what,
          in_quotes(location));
  if (!external_.contains(*path)) {
    if (!path_exists(*path))
      raise("has the data of {} in {}, which is missing", what, in_quotes(location));
    const io::files::InputFile file(loader_name, *path);
    external_.emplace(*path, External{file, file.bytes().size()});
  }
  auto& [file, unclaimed] = external_.at(*path);
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with("version https://git-lfs")) file.raise_not("a model's data", "");
  if (offset > bytes.size() || length > bytes.size() - offset) {
    file.raise(fmt::format("is cut short: {} needs {} bytes from byte {} on, but it has {} in all",
                           what, length, offset, bytes.size()));
  }
  const size_t claimed = std::min<size_t>(length, unclaimed);
  unclaimed -= claimed;
  spend(length - claimed);
  return bytes.substr(offset, length);
}

std::string printable(std::string_view text) {
  const std::string escaped = nlohmann::json(text).dump(-1, ' ', false, OnBadBytes::replace);
  return escaped.substr(1, escaped.size() - 2);
}

std::string in_quotes(std::string_view text) {
  constexpr size_t longest = 200;
  return fmt::format("\"{}\"", printable(text.substr(0, longest)));
}

bool is_utf8(std::string_view text) {
  const nlohmann::json json = text;
  return json.dump(-1, ' ', false, OnBadBytes::replace) ==
         json.dump(-1, ' ', false, OnBadBytes::ignore);
}

}  // namespace gradfuse::detail::importer
