#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <gradfuse/error.h>
#include <pcre2.h>

#include <memory>
#include <sstream>

#include "files.h"

namespace {

/// No token spans two of these.
constexpr std::string_view word_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view end_mark = "<|endoftext|>";

/// The files spell a byte that prints as its Latin-1 character, and the others as U+0100 and on.
std::array<std::string, 256> spell_bytes() {
  std::array<std::string, 256> spellings;
  for (unsigned byte = 0, spare = 256; byte < 256; ++byte) {
    const bool prints = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    const unsigned code = prints ? byte : spare++;
    spellings[byte] = code < 128 ? std::string{static_cast<char>(code)}
                                 : std::string{static_cast<char>(0xc0 + code / 64),
                                               static_cast<char>(0x80 + code % 64)};
  }
  return spellings;
}

PCRE2_SPTR unsigned_bytes(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

std::vector<std::string_view> split_words(std::string_view text) {
  int error = 0;
  size_t place = 0;
  const std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> pattern(
      pcre2_compile(unsigned_bytes(word_pattern), word_pattern.size(), PCRE2_UTF | PCRE2_UCP,
                    &error, &place, nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  for (size_t at = 0; at < text.size(); at += words.back().size()) {
    // The first match checks the whole text.
    if (pcre2_match(pattern.get(), unsigned_bytes(text), text.size(), at,
                    at == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr) < 0)
      throw gradfuse::FormatError("the text is not UTF-8");
    words.push_back(text.substr(at, pcre2_get_ovector_pointer(match.get())[1] - at));
  }
  return words;
}

/// What either kind of folder says.
struct Vocabulary {
  std::map<std::string, int64_t> ids;
  /// The two halves of each merge in turn, with white space between all.
  std::string merges;
};

Vocabulary read_two_files(const std::filesystem::path& folder) {
  Vocabulary found{read_json(folder / "vocab.json"), read_text(folder / "merges.txt")};
  if (found.merges.starts_with("#version")) found.merges.erase(0, found.merges.find('\n'));
  return found;
}

Vocabulary read_one_file(const std::filesystem::path& path) {
  const nlohmann::json json = read_json(path);
  const auto setting = [&](const char* place, const auto& absent) {
    return json.value(nlohmann::json::json_pointer(place), absent);
  };
  if (setting("/pre_tokenizer/type", std::string()) != "ByteLevel" ||
      setting("/pre_tokenizer/add_prefix_space", false) ||
      !setting("/normalizer", nlohmann::json()).is_null())
    throw gradfuse::FormatError(path.string() +
                                " has a pre_tokenizer or a normalizer that is not GPT-2's");
  Vocabulary found{json.at("model").at("vocab"), ""};
  for (const nlohmann::json& token : setting("/added_tokens", nlohmann::json::array())) {
    if (token.at("content") == end_mark) found.ids.emplace(end_mark, token.at("id"));
  }
  // A merge is a pair of strings, or in older files one string.
  for (const nlohmann::json& merge : json.at("model").at("merges")) {
    for (const nlohmann::json& part : merge) found.merges += part.get<std::string>() + ' ';
  }
  return found;
}

Vocabulary read_vocabulary(const std::filesystem::path& folder) {
  const std::filesystem::path whole = folder / "tokenizer.json";
  return exists(folder / "vocab.json") || !exists(whole) ? read_two_files(folder)
                                                         : read_one_file(whole);
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  const Vocabulary vocabulary = read_vocabulary(folder);
  const auto& ids = vocabulary.ids;
  const auto id_of = [&](const std::string& token) {
    const auto found = ids.find(token);
    if (found == ids.end())
      throw gradfuse::FormatError("the vocabulary or the merges are damaged: there is no token \"" +
                                  token + "\"");
    return found->second;
  };
  end_of_text_ = id_of(std::string(end_mark));
  bytes_.resize(ids.size());
  const std::array<std::string, 256> spellings = spell_bytes();
  for (size_t byte = 0; byte < 256; ++byte) {
    byte_tokens_[byte] = id_of(spellings[byte]);
    bytes_.at(static_cast<size_t>(byte_tokens_[byte])) = static_cast<char>(byte);
  }

  std::istringstream lines(vocabulary.merges);
  std::string left, right;
  while (lines >> left >> right) {
    const int64_t result = id_of(left + right);
    merges_.emplace(std::pair(id_of(left), id_of(right)), Merge{merges_.size(), result});
    bytes_.at(static_cast<size_t>(result)) = bytes_of(id_of(left)) + bytes_of(id_of(right));
  }
  if (256 + merges_.size() + 1 != ids.size())
    throw gradfuse::FormatError("the merges are truncated, or do not belong to the vocabulary");
}

void Tokenizer::encode_word(std::string_view word, std::vector<int64_t>& tokens) const {
  std::vector<int64_t> parts;
  for (const char byte : word) parts.push_back(byte_tokens_[static_cast<uint8_t>(byte)]);
  while (true) {
    auto first = merges_.end();
    for (size_t i = 0; i + 1 < parts.size(); ++i) {
      const auto merge = merges_.find({parts[i], parts[i + 1]});
      if (merge != merges_.end() &&
          (first == merges_.end() || merge->second.rank < first->second.rank))
        first = merge;
    }
    if (first == merges_.end()) break;
    std::vector<int64_t> merged;
    for (size_t i = 0; i < parts.size(); ++i) {
      const bool joins = i + 1 < parts.size() && first->first == std::pair(parts[i], parts[i + 1]);
      merged.push_back(joins ? first->second.result : parts[i]);
      if (joins) ++i;
    }
    parts = std::move(merged);
  }
  tokens.insert(tokens.end(), parts.begin(), parts.end());
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int64_t> tokens;
  while (true) {
    const size_t end = text.find(end_mark);
    for (const std::string_view word : split_words(text.substr(0, end))) encode_word(word, tokens);
    if (end == std::string_view::npos) return tokens;
    tokens.push_back(end_of_text_);
    text.remove_prefix(end + end_mark.size());
  }
}
