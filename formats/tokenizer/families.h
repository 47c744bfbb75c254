// What each of transformers' tokenizer classes takes for granted.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::tokenizing {

enum class Kind { bert, gpt2, roberta, qwen2, t5, xlm_roberta, llama, marian, fsmt };

struct Family {
  Kind kind;
  std::vector<std::string_view> names;  ///< Classes, less "Tokenizer", and model types.
  std::vector<std::string> files;       ///< What it needs where there is no tokenizer.json.
  std::string_view defaults;            ///< Of tokenizer_config.json.
  std::string_view stages = "{}";       ///< As in a tokenizer.json.
};

const std::vector<Family>& families();

}  // namespace weft::tokenizing
