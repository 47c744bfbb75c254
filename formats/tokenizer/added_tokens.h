// Added tokens, which are found in a text before it is cut into words.
#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "weft/formats/tokenizer/pair_map.h"
#include "weft/formats/tokenizer/segmenters.h"

namespace weft::tokenizing {

struct AddedToken {
  std::string content;
  bool special = false;      ///< Decoding can skip it.
  bool normalized = false;   ///< It is sought in the normalized text.
  bool single_word = false;  ///< It does not match inside a word.
  bool lstrip = false;       ///< It takes the whitespace before it.
  bool rstrip = false;
};

class AddedTokenFinder {
 public:
  void add(const AddedToken& token, int32_t id);

  /// The leftmost, then longest, matches. They do not overlap.
  std::vector<Token> find_all(std::string_view text) const;

 private:
  std::vector<std::pair<AddedToken, int32_t>> tokens_;
  Trie trie_;  // Holds indices into `tokens_`.
  std::bitset<256> first_bytes_;
};

}  // namespace weft::tokenizing
