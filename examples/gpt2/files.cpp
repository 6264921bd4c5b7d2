#include "files.h"

#include <gradfuse/error.h>
#include <iconv.h>

#include <cerrno>
#include <fstream>
#include <sstream>

namespace {

[[noreturn]] void raise(const std::filesystem::path& path, const std::string& problem) {
  throw gradfuse::FormatError(path.string() + " " + problem);
}

std::string to_utf8(const std::filesystem::path& path, std::string bytes,
                    const std::string& encoding) {
  std::string text(2 * bytes.size(), '\0');
  char *from = bytes.data(), *to = text.data();
  size_t left = bytes.size(), room = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  if (left > 0)
    raise(path, "is not " + encoding + " text: see byte " + std::to_string(bytes.size() - left));
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) raise(path, "cannot be opened: " + std::generic_category().message(errno));
  if (std::filesystem::is_directory(path)) raise(path, "is a folder");
  std::stringstream bytes;
  bytes << file.rdbuf();
  const bool wide = bytes.view().starts_with("\xff\xfe") || bytes.view().starts_with("\xfe\xff");
  const std::string text = to_utf8(path, bytes.str(), wide ? "UTF-16" : "UTF-8");
  if (text.starts_with("version https://git-lfs"))
    raise(path, "is a Git LFS pointer. Fetch the file itself with git lfs pull");

  std::string plain;
  for (size_t at = text.starts_with("\xef\xbb\xbf") ? 3 : 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

nlohmann::json read_json(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  nlohmann::json json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object())
    raise(path, text.starts_with('<') ? "is an HTML page, not JSON"
                                      : "is not a JSON object, or is truncated");
  return json;
}
