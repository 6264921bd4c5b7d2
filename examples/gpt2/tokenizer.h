#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

/// GPT-2's byte-pair encoding, which takes any script.
class Tokenizer {
 public:
  /// From a folder with a `vocab.json` and a `merges.txt`, or else a `tokenizer.json`.
  explicit Tokenizer(const std::filesystem::path& folder);

  std::vector<int64_t> encode(std::string_view text) const;
  /// A token may be only a part of a character.
  const std::string& bytes_of(int64_t token) const { return bytes_.at(static_cast<size_t>(token)); }
  int64_t end_of_text() const { return end_of_text_; }

 private:
  struct Merge {
    size_t rank;
    int64_t result;
  };

  void encode_word(std::string_view word, std::vector<int64_t>& tokens) const;

  std::vector<std::string> bytes_;
  std::array<int64_t, 256> byte_tokens_{};
  std::map<std::pair<int64_t, int64_t>, Merge> merges_;
  int64_t end_of_text_;
};
