// The normalizer that applies a character map, as the `tokenizers` library does it.

#include <utf8proc.h>

#include <bitset>
#include <memory>
#include <optional>

#include "weft/formats/tokenizer/character_map.h"
#include "weft/formats/tokenizer/normalizers.h"
#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing::normalizers {

namespace {

std::string decode_base64(std::string_view text) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const size_t value = digits.find(digit);
    require(value != digits.npos, "the character map is not base64");
    bits = bits << 6 | value;
    count += 6;
    if (count >= 8) bytes.push_back(static_cast<char>(bits >> (count -= 8)));
  }
  return bytes;
}

/// The end of the grapheme cluster that starts at `at`.
size_t grapheme_end(std::string_view text, size_t at) {
  int32_t state = 0;
  for (Character last = character_at(text, at); (at += last.size) < text.size();) {
    const Character next = character_at(text, at);
    if (utf8proc_grapheme_break_stateful(last.code, next.code, &state)) break;
    last = next;
  }
  return at;
}

class Precompiled {
 public:
  explicit Precompiled(std::string_view bytes) : map_(bytes) {
    for (char byte = ' '; byte <= '~'; ++byte) plain_[byte] = !map_.find({&byte, 1});
  }

  void apply(Text& text) const {
    // The reference looks a cluster up as a whole only if it is shorter than this.
    constexpr size_t whole_below = 6;
    const std::string_view bytes = text.bytes;
    Rewriter out(text);
    for (size_t at = 0, end = 0; at < bytes.size(); at = end) {
      end = at + 1;
      if (plain_[static_cast<uint8_t>(bytes[at])] && (end == bytes.size() || is_ascii(bytes[end]))) continue;
      end = grapheme_end(bytes, at);
      if (end - at < whole_below && rewrite(bytes, at, end, out)) continue;
      for (size_t next = at; at < end; at = next) {
        next += character_at(bytes, at).size;
        rewrite(bytes, at, next, out);
      }
    }
    out.apply_to(text);
  }

 private:
  /// Each new character comes from the old one in the same position, or else from the last.
  bool rewrite(std::string_view bytes, size_t at, size_t end, Rewriter& out) const {
    const std::optional<std::string_view> replacement = map_.find(bytes.substr(at, end - at));
    if (!replacement) return false;
    out.skip(at, end);
    for (size_t i = 0, size = 0; i < replacement->size(); i += size) {
      size = character_at(*replacement, i).size;
      out.add(replacement->substr(i, size), std::min(at, end - 1));
      if (at < end) at += character_at(bytes, at).size;
    }
    return true;
  }

  CharacterMap map_;
  std::bitset<256> plain_;  // Printable ASCII that the map leaves alone.
};

}  // namespace

Normalizer character_map(std::string_view base64) {
  return [map = std::make_shared<const Precompiled>(decode_base64(base64))](Text& text) { map->apply(text); };
}

}  // namespace weft::tokenizing::normalizers
