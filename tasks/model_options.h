// How a model is found, and where it runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "weft/formats/toolkits/dictionary_options.h"
#include "weft/graph/quantization.h"
#include "weft/runtime/cuda.h"
#include "weft/runtime/dtype.h"
#include "weft/runtime/log.h"

namespace weft {

class Profile;

struct ModelOptions {
  std::string device = "auto";  ///< `cpu`, `cuda`, `cuda:N`, or `auto` for the GPU if one is usable.
  std::optional<DType> dtype;   ///< By default f32 on the CPU; on the GPU f16, or bf16 where the model needs its range.
  int threads = 0;              ///< CPU threads; 0 for one per CPU.
  Quantization quantize = Quantization::none;

  std::filesystem::path definition;           ///< A YAML file in place of the checkpoint's own definition.
  std::string architecture;                   ///< A head, such as "BertForMaskedLM", in place of the checkpoint's.
  std::map<std::string, std::string> config;  ///< Overrides of the config, with values in YAML: {"n_layer", "2"}.
  std::string base_model;                     ///< For a folder of LoRA adapters, in place of the model that it names.
  bool random_weights = false;  ///< Read no weights. The model may then be a YAML file, or a type: "gpt2".
  uint64_t seed = 0;            ///< Of random weights.

  DictionaryOptions dictionaries;  ///< For a `.pt` file of fairseq or OpenNMT-py.

  std::string revision = "main";  ///< A branch, tag or commit on the hub.
  bool local_files_only = false;  ///< Never use the network.
  bool refresh = false;           ///< Ask the hub where `revision` points now, even if the cache has an answer.
  bool follow_links = false;      ///< Let symbolic links lead out of the model's folder. Only for a folder of your own.

  size_t memory_limit = 0;        ///< Bytes of weights, caches and activations; 0 for what the device has.
  int64_t batch_tokens = 0;       ///< The most tokens in a batch of `embed`, `classify` and `forward`; 0 to choose.
  cuda::Stream stream = nullptr;  ///< A stream of the caller's to queue work on.

  std::shared_ptr<Profile> profile;  ///< If set, kernels run one at a time, and it gets the time of each.
  LogCallback log;
  ProgressCallback progress;  ///< Of downloads.
};

}  // namespace weft
