// Tokens and their ids.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "weft/formats/tokenizer/text.h"

namespace weft::tokenizing {

inline constexpr int32_t no_token = -1;

/// For a token that is sought at each place of a text, where a search takes up to a step for each of its bytes.
void require_searchable(std::string_view token);

/// Holds every token in one string, and finds them through a flat hash table.
class Vocabulary {
 public:
  static constexpr int64_t max_size = 1 << 23;
  static constexpr size_t max_token_bytes = 1 << 14;

  /// A token that is added twice keeps both ids, and is found under the later one.
  void add(std::string_view token, int64_t id);
  int32_t add(std::string_view token);

  int32_t find(std::string_view token) const { return slots_[slot_of(token, hash(token))].id; }

  /// Empty for an id with no token.
  std::string_view operator[](int32_t id) const { return size_t(id) < size() ? slice(bytes_, tokens_[id]) : ""; }

  size_t size() const { return tokens_.size(); }
  std::string_view longest() const { return slice(bytes_, longest_); }

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t id = no_token;
  };

  static uint32_t hash(std::string_view token) { return std::hash<std::string_view>{}(token); }

  /// The slot that holds `token`, or the free one where it would go.
  size_t slot_of(std::string_view token, uint32_t hash) const {
    for (size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const Slot slot = slots_[at];
      if (slot.id == no_token || (slot.hash == hash && slice(bytes_, tokens_[slot.id]) == token)) return at;
    }
  }

  void grow();

  std::string bytes_;
  std::vector<Span> tokens_;
  std::vector<Slot> slots_{16};  // A power of two, at most half full.
  size_t count_ = 0;
  Span longest_;
};

}  // namespace weft::tokenizing
