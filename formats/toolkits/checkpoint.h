// The `.pt` files of the translation toolkits: fairseq, LightSeq's models for it, and OpenNMT-py.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "weft/formats/json.h"
#include "weft/formats/tokenizer/tokenizer.h"
#include "weft/formats/toolkits/dictionary_options.h"
#include "weft/formats/torch_file.h"
#include "weft/runtime/log.h"

namespace weft {

/// What a checkpoint says of how its training text was cut into subwords. It may say nothing.
struct RecordedSegmentation {
  std::string method;  ///< As `DictionaryOptions::bpe` spells it, or the name of something that Weft lacks.
  std::filesystem::path source_file, target_file;  ///< Where they lay then. Only their last parts are used.
};

struct ToolkitCheckpoint {
  std::filesystem::path path;
  std::string format;  ///< The entry of transformer.yaml's `formats` that reads `settings` and `tensors`.
  /// The toolkit's options in one flat object, and what only the tensors tell: `source_size`, `target_size`, and so on.
  Json settings = Json::object();
  Tensors tensors;
  Json generation_config = Json::object();   ///< What the toolkit decodes with by default.
  std::optional<Dictionaries> dictionaries;  ///< If the file holds them. They have no segmentation yet.
  RecordedSegmentation segmentation;
};

/// Goes by the name alone, so that a file that is missing is not taken for a hub id.
bool is_toolkit_checkpoint(const std::filesystem::path& path);

ToolkitCheckpoint read_toolkit_checkpoint(const std::filesystem::path& path);

/// Both languages with their segmentation, which is never guessed: doubt is an error that names the flag to settle it.
/// A checkpoint that lies alone, with no `options`, has none; `log` is told what is missing. `follow_links` is as for a
/// ModelFolder.
std::optional<Dictionaries> find_dictionaries(const ToolkitCheckpoint& checkpoint, const DictionaryOptions& options,
                                              bool follow_links, const LogCallback& log);

}  // namespace weft
