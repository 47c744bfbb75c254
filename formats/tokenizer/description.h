// What a tokenizer.json holds, and the pipeline that it describes.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "weft/formats/json.h"
#include "weft/formats/tokenizer/pipeline.h"

namespace weft::tokenizing {

struct Description {
  Json stages;  ///< The document, less the model's vocabulary and merges.
  std::shared_ptr<Vocabulary> vocabulary = std::make_shared<Vocabulary>();
  std::vector<double> scores;
  MergeList merges;
};

Description read_description(const std::filesystem::path& path);

/// A JSON object from tokens to ids.
std::shared_ptr<Vocabulary> read_vocabulary(const std::filesystem::path& path);

/// The model's type, which old files leave to be inferred.
std::string model_type(const Description& description);

/// Builds every stage that is described. The added tokens are left to the caller, since other files list them too.
Pipeline assemble(const Description& description);

/// An entry of "added_tokens", or the like in another file.
AddedToken read_added_token(const Json& entry, bool special = false);

Layout bert_layout(int32_t cls, int32_t sep);
Layout roberta_layout(int32_t cls, int32_t sep);

}  // namespace weft::tokenizing
