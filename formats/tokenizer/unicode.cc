#include "weft/formats/tokenizer/unicode.h"

#include <utf8proc.h>

#include <array>
#include <cstring>

#include "weft/runtime/require.h"

namespace weft::tokenizing {

namespace {

struct Range {
  char32_t first, last;
};

/// Ranges that had no control, punctuation or nonspacing mark in Unicode 8, and have one in Unicode 15.
constexpr Range classified_later[] = {
    {0x61D, 0x61D},     {0x7FD, 0x7FD},     {0x890, 0x8E2},     {0x9FD, 0x9FE},     {0xA76, 0xA76},
    {0xAFA, 0xAFF},     {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xC77, 0xC77},     {0xC84, 0xC84},
    {0xD00, 0xD00},     {0xD3B, 0xD3C},     {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},
    {0x180F, 0x1886},   {0x1ABF, 0x1ACE},   {0x1B7D, 0x1B7E},   {0x1DF6, 0x1DFB},   {0x2E43, 0x2E5D},
    {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},   {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},   {0x10D24, 0x10F89},
    {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111CF, 0x111CF}, {0x1123E, 0x11241}, {0x1133B, 0x1133B},
    {0x11438, 0x1145E}, {0x11660, 0x1166C}, {0x116B9, 0x116B9}, {0x1182F, 0x11FFF}, {0x12FF1, 0x13455},
    {0x16E97, 0x16F4F}, {0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E4EF}, {0x1E944, 0x1E95F}};

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t found = category(code);
  return first <= found && found <= last;
}

bool had_category_in_unicode_8(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  utf8proc_category_t found = category(code);
  if (code == 0x166D || code == 0x111C9) found = UTF8PROC_CATEGORY_PO;
  if (code == 0x1734) found = UTF8PROC_CATEGORY_MN;
  if (found < first || found > last) return false;
  const Range* range = std::ranges::lower_bound(classified_later, code, {}, &Range::last);
  return range == std::end(classified_later) || code < range->first;
}

/// Printable Latin-1 stands for itself; the other bytes take the characters from U+0100 on, in order.
constexpr std::array<char32_t, 256> byte_symbols = [] {
  std::array<char32_t, 256> symbols{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    symbols[byte] = printable ? byte : spare++;
  }
  return symbols;
}();

constexpr auto symbol_bytes = [] {
  std::array<int, std::ranges::max(byte_symbols) + 1> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[byte_symbols[byte]] = byte;
  return bytes;
}();

}  // namespace

size_t skip_ascii(std::string_view text, size_t at) {
  for (uint64_t block = 0; at + sizeof block <= text.size(); at += sizeof block) {
    std::memcpy(&block, &text[at], sizeof block);
    if (block & 0x8080808080808080) break;
  }
  while (at < text.size() && is_ascii(text[at])) ++at;
  return at;
}

std::string to_utf8(char32_t code) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(static_cast<int32_t>(code), bytes)};
}

Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {Sequence::whole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Sequence::invalid, 1};
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  const uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t size = std::countl_one(lead);
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Sequence::unfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (i == 1 ? byte < low || byte > high : !is_continuation(bytes[i])) return {Sequence::invalid, i};
  }
  return {Sequence::whole, size};
}

void require_utf8(std::string_view text) {
  for (size_t at = skip_ascii(text, 0); at < text.size();) {
    const Sequence sequence = first_sequence(text.substr(at));
    require(sequence.state == Sequence::whole, "the text is not valid UTF-8 at byte {}", at);
    at = skip_ascii(text, at + sequence.size);
  }
}

bool is_whitespace(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || (code <= 0x3000 && has_category(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP));
}

bool is_number(char32_t code) {
  return code < 0x80 ? code >= '0' && code <= '9' : has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_word_character(char32_t code) {
  const bool joiner = code == 0x200C || code == 0x200D;
  const bool enclosed_letter = (code >= 0x24B6 && code <= 0x24E9) || (code >= 0x1F130 && code <= 0x1F149) ||
                               (code >= 0x1F150 && code <= 0x1F169) || (code >= 0x1F170 && code <= 0x1F189);
  return joiner || enclosed_letter || has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         category(code) == UTF8PROC_CATEGORY_PC;
}

bool is_mark(char32_t code) { return had_category_in_unicode_8(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME); }

size_t skip_whitespace(std::string_view text, size_t at) {
  while (at < text.size() && is_whitespace(character_at(text, at).code)) at += character_at(text, at).size;
  return at;
}

size_t skip_whitespace_back(std::string_view text, size_t at, size_t limit) {
  while (at > limit && is_whitespace(character_before(text, at).code)) at -= character_before(text, at).size;
  return at;
}

bool is_control(char32_t code) { return had_category_in_unicode_8(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO); }

bool is_punctuation(char32_t code) {
  if (code >= 0x80) return had_category_in_unicode_8(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
  const bool letter = (code | 0x20) >= 'a' && (code | 0x20) <= 'z';
  return code > ' ' && code <= '~' && !letter && !is_number(code);
}

bool is_nonspacing_mark(char32_t code) {
  return had_category_in_unicode_8(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN);
}

char32_t byte_symbol(uint8_t byte) { return byte_symbols[byte]; }
int symbol_byte(char32_t code) { return code < symbol_bytes.size() ? symbol_bytes[code] : -1; }

}  // namespace weft::tokenizing
