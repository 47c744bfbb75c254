// Tokenizers as files to save with a model.
#pragma once

#include <functional>

#include "weft/formats/folder.h"
#include "weft/formats/model_folder.h"

namespace weft {

/// The files of the tokenizer in `folder`, made to stand without the config.json beside them. `exists` is as for
/// `Tokenizer::files`.
Files tokenizer_files(const ModelFolder& folder, const std::function<bool(const std::string&)>& exists);

/// Which special tokens stand around each text.
struct Framing {
  bool bos = false, eos = false;
};

/// A tokenizer whose ids 0 to 255 are the bytes of UTF-8. Then come `<s>`, `</s>`, `<pad>` and `<mask>`.
Files byte_tokenizer_files(Framing framing);

}  // namespace weft
