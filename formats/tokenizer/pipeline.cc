#include "weft/formats/tokenizer/pipeline.h"

#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

namespace {

/// Leaves room in 32-bit spans for the markers and spellings that the stages add.
constexpr size_t max_text_size = size_t{1} << 30;

Text text_of(std::string_view original, Span span, bool tracked) {
  Text text{std::string(slice(original, span))};
  if (!tracked) return text;
  text.origins.reserve(text.size());
  for (uint32_t at = span.begin, size = 0; at < span.end; at += size) {
    size = character_at(original, at).size;
    for (uint32_t i = 0; i < size; ++i) text.origins.push_back({at, at + size});
  }
  return text;
}

/// Calls `plain(span)` for the stretches between `added` tokens, and `matched(token)` for these, in order.
template <class Plain, class Matched>
void interleave(size_t size, const std::vector<Token>& added, Plain plain, Matched matched) {
  size_t at = 0;
  for (const Token& token : added) {
    if (at < token.span.begin) plain(span_of(at, token.span.begin));
    matched(token);
    at = token.span.end;
  }
  if (at < size) plain(span_of(at, size));
}

/// One text's way through a pipeline.
class Run {
 public:
  Run(const Pipeline& pipeline, std::string_view original, bool offsets)
      : pipeline_(pipeline), original_(original), offsets_(offsets) {}

  std::vector<Token> tokenize() && {
    tokens_.reserve(original_.size() / 3 + 1);
    interleave(
        original_.size(), pipeline_.raw_tokens.find_all(original_), [&](Span span) { normalize(span); },
        [&](Token token) {
          tokens_.push_back(token);
          if (offsets_) trim(tokens_.back(), slice(original_, token.span));
        });
    return std::move(tokens_);
  }

 private:
  void normalize(Span span) {
    Text text = text_of(original_, span, offsets_ || pipeline_.needs_origins);
    for (const Normalizer& normalizer : pipeline_.normalizers) normalizer(text);
    const std::vector<Token> added = pipeline_.normalized_tokens.find_all(text.bytes);
    if (added.empty()) return segment(std::move(text));
    interleave(
        text.size(), added,
        [&](Span part) {
          Rewriter out(text);
          out.copy(part.begin, part.end);
          segment(out.take());
        },
        [&](Token token) {
          tokens_.push_back(token);
          if (offsets_) locate(tokens_.back(), text, slice(text.bytes, token.span));
        });
  }

  void segment(Text text) {
    if (text.bytes.empty()) return;
    const Span all = span_of(0, text.size());
    Words words{std::move(text), {all}};
    for (const PreTokenizer& pre_tokenizer : pipeline_.pre_tokenizers) {
      pre_tokenizer(words);
      if (words.spans.empty()) return;
    }
    const size_t first = tokens_.size();
    pipeline_.segmenter->segment(words, tokens_);
    if (!offsets_) return;
    for (Token& token : std::span(tokens_).subspan(first)) locate(token, words.text, pipeline_.token(token.id));
  }

  /// Moves a token's span from `text` to the original.
  void locate(Token& token, const Text& text, std::string_view spelling) const {
    token.span = text.origin(token.span);
    trim(token, spelling);
  }

  /// Takes one character off the span for each space at an end of the token's `spelling`.
  void trim(Token& token, std::string_view spelling) const {
    if (!pipeline_.layout.trim_offsets) return;
    size_t leading = 0, trailing = 0, count = 0;
    for (size_t at = 0; at < spelling.size(); ++count) {
      const auto [code, size] = character_at(spelling, at);
      trailing = code == byte_symbol(' ') || is_whitespace(code) ? trailing + 1 : 0;
      if (trailing > count) leading = trailing;
      at += size;
    }
    auto& [begin, end] = token.span;
    if (pipeline_.layout.keep_prefix_space && leading == 1 && (&token == tokens_.data() || begin == 0)) leading = 0;
    for (; leading > 0 && begin < end; --leading) begin += character_at(original_, begin).size;
    for (; trailing > 0 && begin < end; --trailing) end -= character_before(original_, end).size;
  }

  const Pipeline& pipeline_;
  std::string_view original_;
  bool offsets_;
  std::vector<Token> tokens_;
};

}  // namespace

void Pipeline::add_token(AddedToken token, bool sought) {
  if (token.content.empty()) return;
  if (find(token.content) == no_token) beyond_vocabulary.add(token.content);
  const int32_t id = find(token.content);
  if (token.special) skipped.insert(id);
  if (!sought) return;
  if (!token.normalized) return raw_tokens.add(token, id);
  Text text{token.content};
  for (const Normalizer& normalizer : normalizers) normalizer(text);
  if (text.bytes != token.content) respelled[id] = token.content = text.bytes;
  normalized_tokens.add(token, id);
}

int32_t Pipeline::find(std::string_view token) const {
  const int32_t beyond = beyond_vocabulary.find(token);
  return beyond == no_token ? vocabulary->find(token) : static_cast<int32_t>(vocabulary->size()) + beyond;
}

std::string_view Pipeline::token(int32_t id) const {
  const auto count = static_cast<int32_t>(vocabulary->size());
  return id < count ? (*vocabulary)[id] : beyond_vocabulary[id - count];
}

std::vector<Token> Pipeline::tokenize(std::string_view text, bool offsets) const {
  require(text.size() <= max_text_size, "a text has {} bytes, but the limit is {}", text.size(), max_text_size);
  require_utf8(text);
  return Run(*this, text, offsets).tokenize();
}

Detokenizer::Detokenizer(const Pipeline& pipeline, bool skip_special_tokens)
    : pipeline_(pipeline), skip_special_tokens_(skip_special_tokens), decoders_(pipeline.decoders) {}

std::string Detokenizer::decode(std::span<const int32_t> ids, bool last) {
  Pieces pieces;
  for (const int32_t id : ids) {
    const auto respelled = pipeline_.respelled.find(id);
    const std::string_view token = respelled == pipeline_.respelled.end() ? pipeline_.token(id) : respelled->second;
    if (!token.empty() && !(skip_special_tokens_ && pipeline_.skipped.contains(id))) pieces.emplace_back(token);
  }
  for (Decoder& decoder : decoders_) decoder(pieces, last);
  std::string text;
  for (const std::string& piece : pieces) text += piece;
  while (!held_context_.empty() && !text.empty()) {
    const Character held = character_at(held_context_, 0);
    // The context's end may come out changed, as when these ids finish its last character. Then it is new text.
    const bool same = held.code == character_at(text, 0).code;
    held_context_.erase(0, same ? held.size : held_context_.size());
    if (same) text.erase(0, held.size);
  }
  return text;
}

void Detokenizer::prime(std::span<const int32_t> ids) {
  decode(ids, false);
  held_context_ = Detokenizer(*this).decode({}, true);
}

}  // namespace weft::tokenizing
