// A model definition, read and checked but not yet given a config. docs/definitions.md describes the language.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/formats/model_folder.h"
#include "weft/models/facts.h"
#include "weft/models/name_map.h"
#include "weft/models/yaml.h"

namespace weft {

struct LayerType;

inline constexpr std::string_view language_version = "1";

/// One use of a layer.
struct Step {
  std::string place;
  std::string layer;
  const LayerType* built_in = nullptr;  ///< Null for a layer of the definition's own.
  std::map<std::string, Yaml, std::less<>> arguments;
  std::map<std::string, std::vector<Step>, std::less<>> branches;  ///< The arguments that are themselves layers.
};

using Steps = std::vector<Step>;

/// A layer that the definition makes of others.
struct Composite {
  std::vector<std::string> parameters;
  std::map<std::string, Yaml> defaults;
  Steps steps;
};

struct HeadDefinition {
  std::string ending;  ///< Of the names of the architectures that have it.
  Head kind = Head::none;
  Steps steps;
  Yaml options;
};

/// A layout of checkpoints.
struct Format {
  Yaml config;    ///< The definition's keys, as expressions over the format's.
  Yaml supports;  ///< Keys of the format's config, with the only values that are implemented.
  NameMap names;
};

struct Definition {
  std::string file;
  std::string model_type;
  Yaml config, let;
  bool needs_bf16_range = false;
  std::map<std::string, Composite> layers;
  Steps model;                   ///< The only stack, or the encoder.
  std::optional<Steps> decoder;  ///< Of an encoder-decoder.
  std::vector<HeadDefinition> heads;
  Format checkpoint;  ///< The layout of transformers.
  std::map<std::string, Format> formats;
  NameMap modules;  ///< From its names to those that transformers has in memory.
  Yaml source;      ///< All of its sections, with those that it inherits.

  /// `folder` is where the files that it extends lie.
  static Definition read(const std::filesystem::path& path, const ModelFolder& folder);
  static Definition built_in(const std::string& model_type);
};

/// The head with the longest name that `architecture` ends in. With no architecture, the first.
HeadDefinition choose_head(const Definition& definition, const std::string& architecture, bool must_exist);

/// The text of each built-in definition by model type. The build generates it from models/definitions/.
const std::map<std::string, std::string_view>& built_in_texts();

}  // namespace weft
