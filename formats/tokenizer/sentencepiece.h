// SentencePiece model files, which libsentencepiece reads and applies.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "weft/formats/tokenizer/segmenters.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace weft::tokenizing {

/// What SentencePiece writes for a space.
inline constexpr const char* space_marker = "▁";

class SentencePieceModel {
 public:
  explicit SentencePieceModel(const std::filesystem::path& path);

  /// In the order of their ids.
  std::vector<std::string> pieces() const;
  /// Those that no text yields, such as `</s>`.
  std::vector<std::string> control_pieces() const;

  /// Normalizes and cuts each word as a whole text, and takes the pieces' ids from `lexicon`. With `language_codes`,
  /// a leading `>>code<<` is one token, as Marian has it.
  std::unique_ptr<Segmenter> segmenter(Lexicon lexicon, bool language_codes = false) const;

 private:
  std::shared_ptr<sentencepiece::SentencePieceProcessor> processor_;
};

}  // namespace weft::tokenizing
