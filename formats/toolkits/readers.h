// Each toolkit's part in reading a checkpoint, and what they share.
#pragma once

#include "weft/formats/toolkits/checkpoint.h"

namespace weft::toolkits {

ToolkitCheckpoint read_fairseq(const TorchFile& file);
ToolkitCheckpoint read_opennmt(const TorchFile& file);

/// Views of the flat parameters of LightSeq's layers, under fairseq's names.
Tensors unpack_lightseq(Tensors packed, const Json& settings);

/// The value at `keys`, with each object replaced by what it holds: a Namespace by its attributes, an omegaconf node by
/// its content, and a member of an enum by its value.
Json read_plain(const TorchFile& file, const TorchFile::Keys& keys);

/// The tensor `name`, which must have `rank` dimensions.
const Tensor& tensor_named(const Tensors& tensors, const std::string& name, size_t rank);

}  // namespace weft::toolkits
