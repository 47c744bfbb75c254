// Files written by torch.save, read as data: nothing that they name is ever run.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "weft/formats/json_fwd.h"
#include "weft/formats/safetensors.h"

namespace weft {

/// The saved object, from a zip archive or from the format before PyTorch 1.6.
class TorchFile {
 public:
  /// Leads from the saved object through dictionaries and objects' attributes: {"model"} is a fairseq file's weights.
  using Keys = std::vector<std::string>;

  explicit TorchFile(const std::filesystem::path& path);

  /// Whether `keys` lead to something other than None.
  bool contains(const Keys& keys) const;

  /// The tensors of the dictionary at `keys`. They are read-only views of the mapped file, which they keep alive, and
  /// may be strided or unaligned.
  Tensors tensors(const Keys& keys = {}) const;

  /// The value at `keys`. Tuples and sets become lists, and dictionaries (OrderedDict, defaultdict and Counter too)
  /// objects, whose keys are written as JSON unless they are strings. A class or function is its name. An instance is
  ///
  ///     {"__class__": "argparse.Namespace", "__args__": [...], "__state__": {...}, "__items__": ...}
  ///
  /// without the parts that it lacks. A tensor is {"__class__": "torch.Tensor"}, and a reference back to an enclosing
  /// value, such as omegaconf's `_parent`, is null.
  Json json(const Keys& keys = {}) const;

 private:
  struct Content;
  std::filesystem::path path_;
  std::shared_ptr<const Content> content_;
};

}  // namespace weft
