// A model's weights, in whichever of transformers' layouts its folder has them.
#pragma once

#include <filesystem>
#include <string>

#include "weft/formats/repository.h"
#include "weft/formats/safetensors.h"

namespace weft {

/// Maps model.safetensors, or else pytorch_model.bin; either may be an index of shards. Only one format is downloaded.
Tensors read_checkpoint(const Repository& repository, const std::string& subfolder = "");
Tensors read_checkpoint(const std::filesystem::path& folder);

}  // namespace weft
