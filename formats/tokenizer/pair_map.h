// A flat hash table whose keys are pairs of numbers, and the trie that is made of one.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/formats/tokenizer/unicode.h"
#include "weft/formats/tokenizer/vocabulary.h"

namespace weft::tokenizing {

template <class Value>
class PairMap {
 public:
  explicit PairMap(size_t expected = 0) : slots_(std::bit_ceil(2 * expected + 2)) {}

  const Value* find(uint32_t first, uint32_t second) const {
    const Slot& slot = slots_[slot_of(key_of(first, second))];
    return slot.key == free ? nullptr : &slot.value;
  }

  /// Adds `value` unless the pair is there already, and returns what the pair has now.
  Value& emplace(uint32_t first, uint32_t second, const Value& value) {
    if (2 * size_ >= slots_.size() - 1) grow();
    const uint64_t key = key_of(first, second);
    Slot& slot = slots_[slot_of(key)];
    if (slot.key == free) {
      slot = {key, value};
      ++size_;
    }
    return slot.value;
  }

  size_t size() const { return size_; }

 private:
  static constexpr uint64_t free = ~uint64_t{0};

  struct Slot {
    uint64_t key = free;
    Value value{};
  };

  static uint64_t key_of(uint32_t first, uint32_t second) { return uint64_t{first} << 32 | second; }

  size_t slot_of(uint64_t key) const {
    const size_t mask = slots_.size() - 1;
    size_t at = key * 0x9E3779B97F4A7C15 >> std::countl_zero(mask);  // Fibonacci hashing keeps the top bits.
    while (slots_[at].key != key && slots_[at].key != free) at = (at + 1) & mask;
    return at;
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size())))
      if (slot.key != free) slots_[slot_of(slot.key)] = slot;
  }

  std::vector<Slot> slots_;  // A power of two, at most half full.
  size_t size_ = 0;
};

/// Finds the tokens that start at a place in a text, with one step per character.
class Trie {
 public:
  explicit Trie(size_t expected_nodes = 0) : edges_(expected_nodes) {}

  void add(std::string_view token, int32_t id) {
    require_searchable(token);
    uint32_t node = 0;
    for (size_t at = 0; at < token.size();) {
      const Character character = character_at(token, at);
      Edge& edge = edges_.emplace(node, character.code, {static_cast<uint32_t>(edges_.size() + 1), no_token});
      node = edge.child;
      at += character.size;
      if (at == token.size()) edge.id = id;
    }
  }

  /// Calls `found(id, end)` for each token that is `text[at, end)`, shortest first.
  template <class Found>
  void match(std::string_view text, size_t at, Found found) const {
    for (uint32_t node = 0; at < text.size();) {
      const Character character = character_at(text, at);
      const Edge* edge = edges_.find(node, character.code);
      if (!edge) return;
      node = edge->child;
      at += character.size;
      if (edge->id != no_token) found(edge->id, at);
    }
  }

 private:
  struct Edge {
    uint32_t child;
    int32_t id;  ///< Of the token that ends at the child.
  };

  PairMap<Edge> edges_;
};

}  // namespace weft::tokenizing
