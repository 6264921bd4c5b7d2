#include "io/json.h"

#include <fmt/core.h>

namespace gradfuse::io::files {

/// The parser alone would take any depth, and the last of two equal names.
Json parse_object(const InputFile& file, std::string_view text, int most_depth) {
  if (text.size() > most_json_bytes)
    file.raise(
        fmt::format("has {} bytes of JSON, but the most is {}", text.size(), most_json_bytes));
  size_t names = 0;
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    depth += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
    if (depth > most_depth) file.raise("has JSON that is nested too deeply");
    if (depth == 1 && c == ':') ++names;
  }
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() && text.size() == file.bytes().size())
    file.raise_not("a JSON object", "it is damaged or truncated");
  if (!json.is_object()) file.raise("is damaged: its JSON is not a valid object");
  if (json.size() != names) file.raise("has one name twice");
  return json;
}

}  // namespace gradfuse::io::files
