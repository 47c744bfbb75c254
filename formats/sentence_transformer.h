// What a sentence-transformers model does around its Transformer.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/formats/repository.h"
#include "weft/memory/tensor.h"

namespace weft {

struct SentenceTransformer {
  enum class Pooling { cls, max, mean, mean_sqrt_length, last_token };

  /// activation(x * weight^T + bias)
  struct Dense {
    Tensor weight;  ///< [outputs, inputs]
    std::optional<Tensor> bias;
    std::string activation;  ///< "identity", "tanh", "relu", "gelu", "silu" or "sigmoid".
  };

  bool is_cross_encoder = false;  ///< Then its classifier gives the result, and it has no pooling.
  std::string subfolder;          ///< Where the Transformer's own files are: usually "", in old models "0_Transformer".
  std::vector<Pooling> pooling;   ///< Their results are joined in this order.
  std::vector<Dense> dense;       ///< Applied in turn after pooling.
  bool normalize = false;         ///< To unit length, last of all.
  std::optional<int64_t> truncate_dim;  ///< Keeps only so many of the finished vector's values, as they are.

  std::optional<int64_t> max_seq_length;       ///< In tokens, special ones included.
  bool do_lower_case = false;                  ///< Lowers the text before it is tokenized.
  std::map<std::string, std::string> prompts;  ///< By name.
  std::string default_prompt;                  ///< Goes before each text.
  bool include_prompt = true;                  ///< Whether pooling counts the prompt's tokens.
};

/// What the settings of the Transformer module may be called. The first that exists counts.
std::vector<std::string> transformer_config_names();

/// Nothing if the model has no modules.json. A module or setting that is not described above is an error.
std::optional<SentenceTransformer> read_sentence_transformer(const Repository& repository);

}  // namespace weft
