// The merges of a byte-pair encoding, as files list them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "weft/formats/tokenizer/vocabulary.h"

namespace weft::tokenizing {

/// Pairs of symbols in the order in which they merge: the left of the first, its right, the left of the second...
class MergeList {
 public:
  void add_symbol(std::string_view symbol);

  /// A line holds two symbols with a space between them, and in fastBPE's files then a count.
  void add_line(std::string_view line);

  /// The lines of a merges.txt or a file of BPE codes.
  static MergeList read(const std::filesystem::path& path);

  /// Every way to make a token of two others, earlier tokens first, which is how SentencePiece's BPE merges.
  static MergeList derive(const Vocabulary& vocabulary);

  size_t size() const { return (bounds_.size() - 1) / 2; }
  std::string_view left(size_t rank) const { return symbols(2 * rank, 1); }
  std::string_view right(size_t rank) const { return symbols(2 * rank + 1, 1); }
  std::string_view joined(size_t rank) const { return symbols(2 * rank, 2); }

  /// Whether the file says that `</w>` starts as a part of a word's last character: by its version, or by counts.
  bool suffix_is_attached() const { return suffix_is_attached_; }

 private:
  std::string_view symbols(size_t first, size_t count) const {
    return std::string_view(bytes_).substr(bounds_[first], bounds_[first + count] - bounds_[first]);
  }

  std::string bytes_;
  std::vector<size_t> bounds_{0};
  bool suffix_is_attached_ = false;
};

}  // namespace weft::tokenizing
