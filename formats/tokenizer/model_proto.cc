// Walks the wire format, since libsentencepiece does not install the classes that parse it.
#include "weft/formats/tokenizer/model_proto.h"

#include <utility>

#include "weft/formats/tokenizer/character_map.h"
#include "weft/formats/tokenizer/unicode.h"
#include "weft/formats/tokenizer/vocabulary.h"

namespace weft::tokenizing {

namespace {

enum WireType : uint32_t { varint = 0, eight_bytes = 1, sized = 2, four_bytes = 5 };

constexpr uint32_t tag(uint32_t number, WireType type) { return number << 3 | type; }

// From sentencepiece_model.proto.
constexpr uint32_t model_piece = tag(1, sized), model_trainer = tag(2, sized), model_normalizer = tag(3, sized);
constexpr uint32_t piece_text = tag(1, sized), piece_type = tag(3, varint), user_defined = 4;
constexpr uint32_t normalizer_map = tag(2, sized);

constexpr size_t max_matches = 64;  // Of user-defined pieces at one place: what libsentencepiece has room for.

struct Field {
  uint32_t tag = 0;
  uint64_t number = 0;
  std::string_view content;  // Of a sized field.
  std::string_view whole;
};

std::string_view take(std::string_view& rest, uint64_t size) {
  require(size <= rest.size(), "is not a SentencePiece model");
  return std::exchange(rest, rest.substr(size)).substr(0, size);
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint8_t byte = take(rest, 1)[0];
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  fail("is not a SentencePiece model");
}

template <class Visit>
void for_each_field(std::string_view rest, Visit visit) {
  while (!rest.empty()) {
    const std::string_view start = rest;
    Field field{static_cast<uint32_t>(take_varint(rest))};
    const uint32_t type = field.tag & 7;
    require(type <= sized || type == four_bytes, "is not a SentencePiece model");
    if (type == varint || type == sized) field.number = take_varint(rest);
    if (type != varint) field.content = take(rest, type == sized ? field.number : type == four_bytes ? 4 : 8);
    field.whole = start.substr(0, start.size() - rest.size());
    visit(field);
  }
}

void check_piece(std::string_view piece, std::vector<std::string_view>& user_pieces) {
  std::string_view text;
  bool is_users = false;
  for_each_field(piece, [&](const Field& field) {
    if (field.tag == piece_text) text = field.content;
    is_users |= field.tag == piece_type && static_cast<uint32_t>(field.number) == user_defined;
  });
  require_utf8(text);
  require_searchable(text);
  require(text.find('\0') == text.npos, "it holds a zero byte");
  if (is_users) user_pieces.push_back(text);
}

void require_few_matches(std::vector<std::string_view> user_pieces) {
  std::ranges::sort(user_pieces);
  std::vector<std::string_view> prefixes;
  for (const std::string_view piece : user_pieces) {
    while (!prefixes.empty() && !piece.starts_with(prefixes.back())) prefixes.pop_back();
    prefixes.push_back(piece);
    require(prefixes.size() <= max_matches, "more than {} user-defined pieces start one another", max_matches);
  }
}

void check_normalizer(std::string_view normalizer) {
  for_each_field(normalizer, [](const Field& field) {
    if (field.tag == normalizer_map && !field.content.empty()) CharacterMap{field.content};
  });
}

}  // namespace

std::string checked_model_proto(std::string_view file) {
  std::string kept;
  std::vector<std::string_view> user_pieces;
  int64_t count = 0;
  for_each_field(file, [&](const Field& field) {
    if (field.tag == model_piece) {
      require(++count <= Vocabulary::max_size, "there are more than {} pieces", Vocabulary::max_size);
      within("a piece", [&] { check_piece(field.content, user_pieces); });
    }
    if (field.tag == model_normalizer) check_normalizer(field.content);
    if (field.tag == model_piece || field.tag == model_trainer || field.tag == model_normalizer) kept += field.whole;
  });
  require(count > 0, "is not a SentencePiece model");
  require_few_matches(std::move(user_pieces));
  return kept;
}

}  // namespace weft::tokenizing
