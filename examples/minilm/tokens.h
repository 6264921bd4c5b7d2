#pragma once

#include <gradfuse/gradfuse.h>

#include <fstream>
#include <sstream>

/// BERT's WordPiece tokens, for text that is lower-case words between spaces, as this example's is.
class Vocabulary {
 public:
  explicit Vocabulary(const std::filesystem::path& path) {
    std::ifstream file(path);
    for (std::string piece; file >> piece;) numbers_.emplace(piece, numbers_.size());
    if (!numbers_.contains("[CLS]"))
      throw std::runtime_error(path.string() + " is no vocabulary of BERT");
  }

  /// A row for each sentence, padded with zeros.
  gradfuse::Tensor encode(const std::vector<std::string>& sentences) const {
    std::vector<std::vector<int64_t>> rows;
    size_t longest = 0;
    for (const std::string& sentence : sentences) {
      std::vector<int64_t>& row = rows.emplace_back(1, numbers_.at("[CLS]"));
      std::istringstream words(sentence);
      for (std::string word; words >> word;) append_pieces(word, row);
      row.push_back(numbers_.at("[SEP]"));
      longest = std::max(longest, row.size());
    }
    for (std::vector<int64_t>& row : rows) row.resize(longest);
    return gradfuse::tensor(rows);
  }

 private:
  /// Each piece is the longest one that fits. Those inside a word start with "##".
  void append_pieces(const std::string& word, std::vector<int64_t>& row) const {
    for (size_t start = 0; start < word.size();) {
      const auto piece = [&](size_t length) {
        return (start > 0 ? "##" : "") + word.substr(start, length);
      };
      size_t length = word.size() - start;
      while (length > 1 && !numbers_.contains(piece(length))) --length;
      row.push_back(numbers_.at(piece(length)));
      start += length;
    }
  }

  std::map<std::string, int64_t> numbers_;
};
