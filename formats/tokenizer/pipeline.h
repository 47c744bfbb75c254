// The stages of one language's tokenizer, whatever files they came from.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "weft/formats/tokenizer/added_tokens.h"
#include "weft/formats/tokenizer/decoders.h"
#include "weft/formats/tokenizer/normalizers.h"
#include "weft/formats/tokenizer/pre_tokenizers.h"
#include "weft/formats/tokenizer/segmenters.h"

namespace weft::tokenizing {

/// One item of an encoding's layout: a whole text, or a special token.
struct Slot {
  enum Kind { first, second, token } kind;
  int32_t type_id = 0;
  int32_t id = no_token;
};

struct Layout {
  std::vector<Slot> single = {{Slot::first}};
  std::vector<Slot> pair = {{Slot::first}, {Slot::second, 1}};
  bool trim_offsets = false;       ///< A token's offsets leave out the spaces at its ends,
  bool keep_prefix_space = false;  ///< but for the one that was put in front of the text.
};

struct Pipeline {
  std::shared_ptr<const Vocabulary> vocabulary;
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  std::unique_ptr<Segmenter> segmenter;
  Layout layout;
  std::vector<Decoder> decoders;

  bool needs_origins = false;  ///< A stage reads them even if the caller wants no offsets.
  bool truncate_left = false;
  std::optional<size_t> model_max_length;
  SpecialIds special_ids;

  Vocabulary beyond_vocabulary;  ///< The added tokens that `vocabulary` lacks; their ids follow its own.
  AddedTokenFinder raw_tokens, normalized_tokens;
  std::unordered_map<int32_t, std::string> respelled;  ///< Added tokens that decode to their normalized form.
  std::unordered_set<int32_t> skipped;                 ///< The ids that decoding can leave out.

  /// Needs the vocabulary and the normalizers. A token that is not `sought` has an id, but is never found in a text.
  void add_token(AddedToken token, bool sought = true);

  int32_t find(std::string_view token) const;
  std::string_view token(int32_t id) const;
  size_t size() const { return vocabulary->size() + beyond_vocabulary.size(); }

  /// The text's own tokens. With `offsets`, their spans are in `text`; else they mean nothing.
  std::vector<Token> tokenize(std::string_view text, bool offsets) const;
};

/// The pipelines for a model's input and its output. Most models have one for both.
struct Pipelines {
  std::shared_ptr<const Pipeline> source, target;
};

/// The state of decoding one sequence.
class Detokenizer {
 public:
  Detokenizer(const Pipeline& pipeline, bool skip_special_tokens);

  /// The text that is final once `ids` have followed the earlier ones.
  std::string decode(std::span<const int32_t> ids, bool last);

  /// Takes `ids` as context. Their text is never returned, not even what the stages still hold of it.
  void prime(std::span<const int32_t> ids);

 private:
  const Pipeline& pipeline_;
  bool skip_special_tokens_;
  std::vector<Decoder> decoders_;
  std::string held_context_;
};

}  // namespace weft::tokenizing
