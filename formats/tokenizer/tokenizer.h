// Text to token ids and back, as the library that trained the model does it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weft/formats/model_folder.h"

namespace weft {

namespace tokenizing {
struct Pipeline;
class Detokenizer;
}  // namespace tokenizing

/// The bytes `[begin, end)` of a text.
struct Span {
  uint32_t begin = 0;
  uint32_t end = 0;

  bool operator==(const Span&) const = default;
};

struct Encoding {
  std::vector<int32_t> ids;
  std::vector<int32_t> type_ids;
  std::vector<Span> offsets;     ///< Where each token lies in its own text. Only with `EncodeOptions::offsets`.
  std::vector<uint8_t> special;  ///< 1 for a token that `add_special_tokens` added. Only with `offsets`.
  bool truncated = false;
};

struct EncodeOptions {
  bool add_special_tokens = true;
  size_t max_length = 0;  ///< Counts special tokens; 0 is no limit. Of a pair, the longer text is cut first.
  bool offsets = false;
  bool target = false;  ///< The text is in a translation model's target language.
};

struct SpecialIds {
  std::optional<int32_t> bos, eos, pad, unk, mask;
};

/// How a fairseq or OpenNMT model's text is cut into the tokens of its dictionary.
enum class Segmentation {
  none,           ///< The text holds tokens already, with spaces between them.
  bpe,            ///< By the codes of subword-nmt or fastBPE; `@@` ends a token that does not end its word.
  sentencepiece,  ///< By a SentencePiece model.
};

/// The tokens of one language of a fairseq or OpenNMT model.
struct Dictionary {
  /// A fairseq `dict.*.txt`, or every token in the order of its id.
  std::variant<std::filesystem::path, std::vector<std::string>> tokens;
  SpecialIds special;  ///< For a list of tokens; a fairseq file has fixed ones.
  Segmentation segmentation = Segmentation::none;
  std::filesystem::path segmentation_file;  ///< The BPE codes or the SentencePiece model.
  bool append_eos = true;                   ///< Whether `add_special_tokens` ends a text with the EOS.
};

struct Dictionaries {
  Dictionary source, target;
};

/// Cheap to copy, and safe to use from many threads. Where a model has two vocabularies, everything but the encoding
/// of a source text uses the target's, since those are the ids that the model writes.
class Tokenizer {
 public:
  /// Reads the tokenizer of a checkpoint folder.
  static Tokenizer load(const ModelFolder& folder);

  /// The files that `load` would read from a folder, or none if it holds no tokenizer. `exists` says whether the folder
  /// has a file; it is asked about few others than those returned, so it may be the function that downloads one.
  static std::vector<std::string> files(const std::function<bool(const std::string&)>& exists);

  static Tokenizer from_dictionaries(const Dictionary& source, const Dictionary& target);

  /// Text that is not UTF-8 is an error.
  Encoding encode(std::string_view text, const EncodeOptions& options = {}) const;
  Encoding encode(std::string_view text, std::string_view pair, const EncodeOptions& options = {}) const;

  /// Ids with no token, such as those of a padded embedding table, give no text.
  std::string decode(std::span<const int32_t> ids, bool skip_special_tokens = true) const;

  std::optional<int32_t> id(std::string_view token) const;
  std::string_view token(int32_t id) const;  ///< Empty for an id with no token.
  size_t size() const;                       ///< One more than the largest id.
  size_t source_size() const;                ///< The same for the ids of a source text.
  const SpecialIds& special_ids() const;
  std::optional<size_t> model_max_length() const;

  /// Whether every id means the same token in both, on the source side and on the target side.
  bool same_vocabulary(const Tokenizer& other) const;

  /// One that also names and decodes the ids of a source text.
  Tokenizer of_source() const { return {source_, source_}; }

 private:
  friend class TextStream;

  Tokenizer(std::shared_ptr<const tokenizing::Pipeline> source, std::shared_ptr<const tokenizing::Pipeline> target);

  std::shared_ptr<const tokenizing::Pipeline> source_, target_;
};

/// Decodes ids as they are generated. The pieces are whole characters, and together equal `Tokenizer::decode`.
class TextStream {
 public:
  /// With a `prompt`, the text is what the ids add to the prompt's, so a first word keeps its leading space.
  explicit TextStream(Tokenizer tokenizer, std::span<const int32_t> prompt = {}, bool skip_special_tokens = true);
  TextStream(TextStream&&) noexcept;
  TextStream& operator=(TextStream&&) noexcept;
  ~TextStream();

  /// The text that no later id can change, and that has not been returned yet.
  std::string push(int32_t id);

  /// The rest of the text, after the last id.
  std::string flush();

 private:
  Tokenizer tokenizer_;
  std::unique_ptr<tokenizing::Detokenizer> detokenizer_;
};

}  // namespace weft
