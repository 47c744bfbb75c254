#include "weft/formats/tokenizer/decoders.h"

#include <charconv>
#include <optional>
#include <utility>

#include "weft/formats/tokenizer/unicode.h"

namespace weft::tokenizing::decoders {

namespace {

constexpr std::pair<std::string_view, std::string_view> loose_spaces[] = {
    {" .", "."},     {" ?", "?"},   {" !", "!"},   {" ,", ","},     {" ' ", "'"},
    {" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};

/// Returns how many bytes follow the last replacement.
size_t replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  size_t at = 0;
  for (size_t found = 0; (found = text.find(from, at)) != text.npos; at = found + from.size())
    result.append(text, at, found - at).append(to);
  const size_t rest = text.size() - at;
  if (at > 0) text = std::move(result.append(text, at));
  return rest;
}

/// Removes up to `limit` copies of `content` from the front, and returns how many.
size_t strip_front(std::string& text, std::string_view content, size_t limit) {
  size_t count = 0;
  while (count < limit && std::string_view(text).substr(count * content.size()).starts_with(content)) ++count;
  text.erase(0, count * content.size());
  return count;
}

size_t strip_back(std::string& text, std::string_view content, size_t limit) {
  size_t count = 0;
  for (; count < limit && text.ends_with(content); ++count) text.resize(text.size() - content.size());
  return count;
}

/// A decoder that calls `rewrite(token, is_first)` on each token.
template <class Rewrite>
Decoder each_token(Rewrite rewrite) {
  return [rewrite = std::move(rewrite), first = true](Pieces& tokens, bool) mutable {
    for (std::string& token : tokens) rewrite(token, std::exchange(first, false));
  };
}

/// Leaves one piece: `front`, and then all the others.
std::string& fuse(Pieces& pieces, std::string front = {}) {
  for (const std::string& piece : pieces) front += piece;
  pieces.resize(1);
  return pieces[0] = std::move(front);
}

/// Takes the characters out of `bytes`. The start of one stays behind, unless the bytes are the `last`. U+FFFD stands
/// for each sequence that is invalid, or with `per_byte` for each of its bytes.
std::string take_characters(std::string& bytes, bool last, bool per_byte) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const auto [state, size] = first_sequence(rest);
    if (state == Sequence::unfinished && !last) break;
    text += state == Sequence::whole ? rest.substr(0, size) : replacement_character;
    rest.remove_prefix(state != Sequence::whole && per_byte ? 1 : size);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

std::optional<char> byte_of(std::string_view token) {
  uint8_t byte = 0;
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

/// Appends the bytes that a token spells. An added token may spell none, and then stands for itself.
void append_spelled(std::string_view token, std::string& bytes) {
  const size_t start = bytes.size();
  for (size_t at = 0; at < token.size();) {
    const Character character = character_at(token, at);
    const int byte = symbol_byte(character.code);
    if (byte < 0) {
      bytes.replace(start, bytes.npos, token);
      return;
    }
    bytes.push_back(static_cast<char>(byte));
    at += character.size;
  }
}

}  // namespace

Decoder join_with_spaces() {
  return each_token([](std::string& token, bool first) { token.insert(0, first ? "" : " "); });
}

Decoder replace_in_tokens(std::string from, std::string to) {
  return each_token([=](std::string& token, bool) { replace_all(token, from, to); });
}

Decoder strip_tokens(std::string content, size_t left, size_t right) {
  return each_token([=](std::string& token, bool) {
    strip_front(token, content, left);
    strip_back(token, content, right);
  });
}

Decoder word_piece(std::string prefix, bool cleanup) {
  return each_token([=](std::string& token, bool first) {
    if (!first && strip_front(token, prefix, 1) == 0) token.insert(0, " ");
    if (!cleanup) return;
    for (const auto& [from, to] : loose_spaces) replace_all(token, from, to);
    replace_all(token, " do not", " don't");
  });
}

Decoder metaspace(std::string marker, bool drop_first) {
  return each_token(
      [=](std::string& token, bool first) { replace_all(token, marker, first && drop_first ? "" : " "); });
}

Decoder end_of_word(std::string suffix) {
  // A token is known not to be the last only when another follows, so it is held from its first suffix on.
  return [=, held = std::string()](Pieces& tokens, bool last) mutable {
    for (std::string& token : tokens) {
      const size_t cut = std::min(token.find(suffix), token.size());
      replace_all(held, suffix, " ");
      token = std::exchange(held, token.substr(cut)) + token.substr(0, cut);
    }
    if (!last) return;
    replace_all(held, suffix, "");
    tokens.push_back(std::exchange(held, {}));
  };
}

Decoder continued_word(std::string marker) {
  return each_token([=](std::string& token, bool) { token += strip_back(token, marker, 1) == 0 ? " " : ""; });
}

Decoder byte_fallback(bool whole_runs) {
  return [whole_runs, bytes = std::string()](Pieces& tokens, bool last) mutable {
    Pieces result;
    const auto emit = [&](bool run_ends) {
      if (std::string text = take_characters(bytes, run_ends, true); !text.empty()) result.push_back(std::move(text));
    };
    for (std::string& token : tokens) {
      if (const std::optional<char> byte = byte_of(token)) {
        bytes.push_back(*byte);
      } else {
        emit(true);
        result.push_back(std::move(token));
      }
    }
    if (last || !whole_runs) emit(last);
    tokens = std::move(result);
  };
}

Decoder byte_level() {
  return [bytes = std::string()](Pieces& tokens, bool last) mutable {
    for (const std::string& token : tokens) append_spelled(token, bytes);
    tokens = {take_characters(bytes, last, false)};
  };
}

Decoder replace_in_text(std::string from, std::string to) {
  return [=, held = std::string()](Pieces& pieces, bool last) mutable {
    std::string& text = fuse(pieces, std::move(held));
    const size_t rest = replace_all(text, from, to);
    size_t open = last ? 0 : std::min(rest, from.size() - 1);  // Bytes that may be the start of another match.
    while (!text.ends_with(std::string_view(from).substr(0, open))) --open;
    held = text.substr(text.size() - open);
    text.resize(text.size() - open);
  };
}

Decoder strip_text(std::string content, size_t left, size_t right) {
  return [=, held = size_t{0}](Pieces& pieces, bool) mutable {
    std::string& text = fuse(pieces);
    left -= strip_front(text, content, left);
    if (!text.empty()) left = 0;
    // Copies at the end are counted, and come back if more than `right` pile up or other text follows.
    const size_t trailing = strip_back(text, content, text.size());
    std::string before;
    for (; !text.empty() && held > 0; --held) before += content;
    text.insert(0, before);
    for (held += trailing; held > right; --held) text += content;
  };
}

std::vector<Decoder> clean_up_spaces() {
  std::vector<Decoder> stages;
  for (const auto& [from, to] : loose_spaces) stages.push_back(replace_in_text(std::string(from), std::string(to)));
  return stages;
}

}  // namespace weft::tokenizing::decoders
