// The options that a checkpoint asks to be decoded with.
#pragma once

#include <string>

#include "weft/formats/json_fwd.h"
#include "weft/formats/repository.h"
#include "weft/tasks/generation/options.h"

namespace weft {

struct GenerationDefaults : GenerateOptions {
  /// A setting that Weft lacks fails only the calls whose results it would change. These are their errors.
  std::string search_refusal, sampling_refusal;
  bool stated = false;  ///< Whether a file gave them. If not, the definition names the EOS.
};

/// From a checkpoint's `generation_config.json`, or else from its `config.json`.
GenerationDefaults read_generation_defaults(const Repository& repository);
GenerationDefaults parse_generation_config(const Json& config);

}  // namespace weft
