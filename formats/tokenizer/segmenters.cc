// The lexicon, and the segmenters that only look words up: whole words and WordPiece.

#include "weft/formats/tokenizer/segmenters.h"

#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

Lexicon::Lexicon(std::shared_ptr<const Vocabulary> vocabulary, int32_t unknown, bool byte_fallback)
    : vocabulary_(std::move(vocabulary)), unknown_(unknown) {
  for (size_t byte = 0; byte < bytes_.size(); ++byte)
    bytes_[byte] = byte_fallback ? vocabulary_->find(fmt::format("<0x{:02X}>", byte)) : no_token;
}

int32_t Lexicon::unknown() const {
  require(has_unknown(), "the tokenizer has no token for a part of the text, and no unknown token");
  return unknown_;
}

int32_t Lexicon::find_or_unknown(std::string_view token) const {
  const int32_t id = vocabulary_->find(token);
  return id == no_token ? unknown() : id;
}

bool Lexicon::spell(std::string_view text, Span span, std::vector<Token>& tokens) const {
  if (std::ranges::any_of(text, [&](uint8_t byte) { return bytes_[byte] == no_token; })) return false;
  for (const uint8_t byte : text) tokens.push_back({bytes_[byte], span});
  return true;
}

namespace segmenters {

namespace {

class WholeWords final : public Segmenter {
 public:
  explicit WholeWords(Lexicon lexicon) : lexicon_(std::move(lexicon)) {}

  void segment(const Words& words, std::vector<Token>& tokens) const override {
    for (const Span word : words.spans) tokens.push_back({lexicon_.find_or_unknown(words[word]), word});
  }

 private:
  Lexicon lexicon_;
};

class WordPiece final : public Segmenter {
 public:
  WordPiece(Lexicon lexicon, std::string prefix, size_t max_characters)
      : lexicon_(std::move(lexicon)), prefix_(std::move(prefix)), max_characters_(max_characters) {
    require_searchable(lexicon_->longest());
  }

  void segment(const Words& words, std::vector<Token>& tokens) const override {
    std::string continuation = prefix_;
    for (const Span word : words.spans) {
      const size_t count = tokens.size();
      const bool too_long = words[word].size() > max_characters_ && count_characters(words[word]) > max_characters_;
      if (!too_long && spell(words, word, continuation, tokens)) continue;
      tokens.resize(count);
      tokens.push_back({lexicon_.unknown(), word});
    }
  }

 private:
  bool spell(const Words& words, Span word, std::string& continuation, std::vector<Token>& tokens) const {
    for (size_t at = word.begin; at < word.end; at = tokens.back().span.end) {
      std::string_view candidate = words[span_of(at, word.end)].substr(0, lexicon_->longest().size());
      const size_t prefix_size = at == word.begin ? 0 : prefix_.size();
      if (prefix_size > 0) {
        continuation.resize(prefix_size);
        candidate = continuation += candidate;
      }
      // A candidate that ends inside a character is no token, and so needs no check.
      int32_t id = no_token;
      while (candidate.size() > prefix_size && (id = lexicon_->find(candidate)) == no_token) candidate.remove_suffix(1);
      if (id == no_token) return false;
      tokens.push_back({id, span_of(at, at + candidate.size() - prefix_size)});
    }
    return true;
  }

  Lexicon lexicon_;
  std::string prefix_;
  size_t max_characters_;
};

}  // namespace

std::unique_ptr<Segmenter> whole_words(Lexicon lexicon) { return std::make_unique<WholeWords>(std::move(lexicon)); }

std::unique_ptr<Segmenter> word_piece(Lexicon lexicon, std::string prefix, size_t max_characters) {
  return std::make_unique<WordPiece>(std::move(lexicon), std::move(prefix), max_characters);
}

}  // namespace segmenters

}  // namespace weft::tokenizing
