// Where the text side of a fairseq or OpenNMT-py checkpoint is.
#pragma once

#include <filesystem>
#include <string>

namespace weft {

/// The names are those of fairseq's flags. What is unset is taken from the checkpoint, or found beside it.
struct DictionaryOptions {
  std::filesystem::path data;  ///< The folder with `dict.LANGUAGE.txt`, and perhaps the BPE or SentencePiece file.
  std::string source_lang, target_lang;

  /// `subword_nmt`, `fastbpe`, `sentencepiece`, or `none` for text that is segmented already.
  std::string bpe;
  std::filesystem::path bpe_codes, sentencepiece_model;
  std::filesystem::path target_subword_model;  ///< If the target language has codes or a model of its own.

  bool operator==(const DictionaryOptions&) const = default;
};

}  // namespace weft
