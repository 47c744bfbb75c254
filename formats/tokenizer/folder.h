// The tokenizer of a checkpoint folder, as transformers' AutoTokenizer builds it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/formats/tokenizer/pipeline.h"

namespace weft::tokenizing {

Pipelines read_folder(const ModelFolder& folder);

/// See `Tokenizer::files`.
std::vector<std::string> list_files(const std::function<bool(const std::string&)>& exists);

}  // namespace weft::tokenizing
