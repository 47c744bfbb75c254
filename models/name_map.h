// How the names of a checkpoint's tensors become those of a definition.
#pragma once

#include <string>
#include <vector>

#include "weft/formats/safetensors.h"

namespace weft {

/// Replaces the first run of whole dotted parts that matches `from`. A `*` matches one part, and carries it to the next
/// `*` of `to`. With several `to`, the tensor's rows are dealt out among them in equal blocks.
struct Rename {
  std::string from;
  std::vector<std::string> to;
};

struct NameMap {
  std::string prefix;               ///< Of the body's tensors in a checkpoint that also has a head.
  std::vector<Rename> renames;      ///< Applied in order, after the prefix is removed.
  std::vector<std::string> unused;  ///< Shell patterns of the new names that may be left over.
};

struct StoredTensor {
  Tensor values;
  std::string stored_name;
  bool outside_body = false;  ///< It lacks the prefix that others have, and so belongs to some head.
};

/// The same bytes under the definition's names.
std::map<std::string, StoredTensor> rename(const Tensors& checkpoint, const NameMap& names);

/// The parts between separators, empty ones too.
std::vector<std::string_view> split_at(std::string_view text, char separator);

/// "a" for "a.b.c".
inline std::string first_part(const std::string& name) { return name.substr(0, name.find('.')); }

/// "a.b", where either may be empty.
std::string join_names(std::string_view outer, std::string_view inner);

}  // namespace weft
