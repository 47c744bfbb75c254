// SentencePiece's precompiled character map: replacements for sequences of bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::tokenizing {

class CharacterMap {
 public:
  /// `bytes` are the trie's size in bytes, a Darts-clone double array, and replacements that each end in a zero.
  /// Throws unless every search stays within them, which libsentencepiece takes on trust.
  explicit CharacterMap(std::string_view bytes);

  /// The replacement for the shortest prefix of `key` that has one.
  std::optional<std::string_view> find(std::string_view key) const;

 private:
  void check_paths() const;
  /// The replacement of a node that has one.
  std::string_view replacement(size_t node) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace weft::tokenizing
