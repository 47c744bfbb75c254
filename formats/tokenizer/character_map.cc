#include "weft/formats/tokenizer/character_map.h"

#include <cstring>
#include <utility>

#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

namespace {

constexpr size_t max_rule_bytes = 256;  // Of a key, and of its replacement.
constexpr int max_matches = 32;         // Of keys at one place: what libsentencepiece has room for.

// A node is an index. The unit at `node ^ byte` is its edge for that byte, if that is the unit's label, and leads to
// its own index ^ its offset. Where an edge ends a key, the unit at the node that it leads to is the value.
constexpr uint32_t is_value = 1U << 31, ends_key = 0x100;

uint32_t label(uint32_t unit) { return unit & (is_value | 0xFF); }
uint32_t offset(uint32_t unit) { return unit >> 10 << ((unit & 0x200) >> 6); }

}  // namespace

CharacterMap::CharacterMap(std::string_view bytes) {
  uint32_t trie_size = 0;
  if (bytes.size() >= sizeof trie_size) std::memcpy(&trie_size, bytes.data(), sizeof trie_size);
  require(trie_size >= sizeof(uint32_t) && trie_size <= bytes.size() - sizeof trie_size,
          "the character map is cut short");
  units_.resize(trie_size / sizeof(uint32_t));
  std::memcpy(units_.data(), bytes.data() + sizeof trie_size, units_.size() * sizeof(uint32_t));
  replacements_ = bytes.substr(sizeof trie_size + trie_size);
  within("the character map", [&] {
    require_utf8(replacements_);
    check_paths();
  });
}

std::optional<std::string_view> CharacterMap::find(std::string_view key) const {
  size_t node = offset(units_[0]);
  for (const uint8_t byte : key) {
    const uint32_t edge = units_[node ^ byte];
    if (byte == 0 || label(edge) != byte) break;
    node ^= byte ^ offset(edge);
    if (edge & ends_key) return replacement(node);
  }
  return std::nullopt;
}

/// Takes all paths at once, a byte at a time, since they share nodes and so may be very many.
void CharacterMap::check_paths() const {
  // For each node at the current depth, one more than the most keys on a path to it. Otherwise 0.
  std::vector<uint8_t> reached(units_.size()), before(units_.size());
  const auto reach = [&](size_t node, int count) {
    require((node | 0xFF) < units_.size(), "a node lies outside it");
    require(count <= max_matches + 1, "more than {} keys start one another", max_matches);
    reached[node] = std::max<int>(reached[node], count);
  };
  reach(offset(units_[0]), 1);
  for (size_t depth = 0; std::ranges::max(reached) > 0; ++depth) {
    require(depth <= max_rule_bytes, "a key is longer than {} bytes", max_rule_bytes);
    before.swap(reached);
    std::ranges::fill(reached, 0);
    for (size_t at = 0; at < units_.size(); ++at) {
      const uint32_t edge = units_[at];
      const size_t from = at ^ label(edge), to = at ^ offset(edge);
      if ((edge & is_value) || from >= units_.size() || before[from] == 0) continue;
      reach(to, before[from] + (edge & ends_key ? 1 : 0));
      if (edge & ends_key) replacement(to);
    }
  }
}

std::string_view CharacterMap::replacement(size_t node) const {
  const size_t start = units_[node] & ~is_value;
  require(start < replacements_.size() && !is_continuation(replacements_[start]), "a replacement lies outside it");
  const std::string_view text = replacements_.c_str() + start;
  require(text.size() <= max_rule_bytes, "a replacement is longer than {} bytes", max_rule_bytes);
  return text;
}

}  // namespace weft::tokenizing
