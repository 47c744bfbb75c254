// UTF-8, and the classes of characters that tokenizers tell apart.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft::tokenizing {

inline constexpr std::string_view replacement_character = "\uFFFD";

struct Character {
  char32_t code;
  uint32_t size;  ///< In bytes.
};

inline bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }
inline bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// The character that starts at byte `at` of valid UTF-8.
inline Character character_at(std::string_view text, size_t at) {
  const auto lead = static_cast<uint8_t>(text[at]);
  if (lead < 0x80) return {lead, 1};
  const uint32_t size = std::countl_one(lead);
  char32_t code = lead & (0x7F >> size);
  for (uint32_t i = 1; i < size; ++i) code = code << 6 | (text[at + i] & 0x3F);
  return {code, size};
}

/// The character that ends before byte `at` of valid UTF-8.
inline Character character_before(std::string_view text, size_t at) {
  while (is_continuation(text[--at])) {
  }
  return character_at(text, at);
}

inline size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

/// The first byte at or after `at` that is not ASCII, or the text's size.
size_t skip_ascii(std::string_view text, size_t at);

std::string to_utf8(char32_t code);

/// How the bytes at the start of a text read as UTF-8.
struct Sequence {
  enum { whole, unfinished, invalid } state;
  size_t size;  ///< Of the character, or of the bytes that one U+FFFD would stand for.
};
Sequence first_sequence(std::string_view bytes);

void require_utf8(std::string_view text);

bool is_whitespace(char32_t code);
bool is_number(char32_t code);
bool is_word_character(char32_t code);

/// Where the whitespace that starts at `at` ends, and where that which ends at `at` starts, at `limit` or later.
size_t skip_whitespace(std::string_view text, size_t at);
size_t skip_whitespace_back(std::string_view text, size_t at, size_t limit = 0);

// The `tokenizers` library takes these from old tables, and so Weft leaves out what came after Unicode 8.
bool is_control(char32_t code);
bool is_punctuation(char32_t code);
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);

/// The printable character that stands for a byte in a byte-level vocabulary, and the reverse (-1 for no byte).
char32_t byte_symbol(uint8_t byte);
int symbol_byte(char32_t code);

}  // namespace weft::tokenizing
