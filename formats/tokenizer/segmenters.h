// Segmenters: the stage that cuts words into tokens. A tokenizer.json calls it the model.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "weft/formats/tokenizer/merge_list.h"
#include "weft/formats/tokenizer/text.h"
#include "weft/formats/tokenizer/vocabulary.h"

namespace weft::tokenizing {

struct Token {
  int32_t id;
  Span span;
};

class Segmenter {
 public:
  virtual ~Segmenter() = default;

  /// Appends the tokens of every word, with their spans in `words.text`.
  virtual void segment(const Words& words, std::vector<Token>& tokens) const = 0;
};

/// A vocabulary with the tokens that stand in for text which it lacks.
class Lexicon {
 public:
  /// With `byte_fallback`, such text is spelled with the tokens `<0x00>` to `<0xFF>`.
  Lexicon(std::shared_ptr<const Vocabulary> vocabulary, int32_t unknown, bool byte_fallback = false);

  const Vocabulary& operator*() const { return *vocabulary_; }
  const Vocabulary* operator->() const { return vocabulary_.get(); }

  bool has_unknown() const { return unknown_ != no_token; }
  int32_t unknown() const;  ///< Throws if there is none.
  int32_t find_or_unknown(std::string_view token) const;

  /// Appends a token with the span `span` for each byte of `text`, if every one of them has a token.
  bool spell(std::string_view text, Span span, std::vector<Token>& tokens) const;

 private:
  std::shared_ptr<const Vocabulary> vocabulary_;
  int32_t unknown_;
  std::array<int32_t, 256> bytes_;
};

namespace segmenters {

/// Each word is one token.
std::unique_ptr<Segmenter> whole_words(Lexicon lexicon);

/// Longest match first. A word that cannot be spelled, or has over `max_characters`, is unknown as a whole.
std::unique_ptr<Segmenter> word_piece(Lexicon lexicon, std::string prefix, size_t max_characters);

/// The segmentation with the highest sum of `scores`.
std::unique_ptr<Segmenter> unigram(Lexicon lexicon, std::vector<double> scores);

struct BpeOptions {
  std::string prefix;          ///< Of every symbol but a word's first.
  std::string suffix;          ///< Of a word's last symbol.
  bool fuse_unknown = false;   ///< Unknown characters in a row make one token.
  bool ignore_merges = false;  ///< A word that is a token is never split.
};
std::unique_ptr<Segmenter> bpe(Lexicon lexicon, const MergeList& merges, BpeOptions options);

/// subword-nmt's and fastBPE's form of BPE, whose merges know nothing of the vocabulary.
struct SubwordOptions {
  std::string inner_marker;  ///< Ends the token of each piece but a word's last.
  std::string final_marker;  ///< Ends that of the last.
  bool suffix_is_attached = true;
};
std::unique_ptr<Segmenter> subwords(Lexicon lexicon, const MergeList& merges, SubwordOptions options);

}  // namespace segmenters

}  // namespace weft::tokenizing
