// Named tensors in the safetensors format.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "weft/memory/tensor.h"

namespace weft {

using Tensors = std::map<std::string, Tensor>;
/// The free text that a safetensors file may carry.
using Metadata = std::map<std::string, std::string>;

/// Maps the file and copies nothing. The tensors are read-only, may be unaligned, and keep the mapping alive.
Tensors read_safetensors(const std::filesystem::path& path, Metadata* metadata = nullptr);

/// Writes tensors of any strides and on any device, atomically. Without `overwrite`, a `path` that exists is an error.
void write_safetensors(const std::filesystem::path& path, const Tensors& tensors, const Metadata& metadata = {},
                       bool overwrite = false);

}  // namespace weft
