// A definition, a config and weights: a model that can be added to any graph.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "weft/formats/json_fwd.h"
#include "weft/formats/repository.h"
#include "weft/formats/safetensors.h"
#include "weft/graph/weights.h"
#include "weft/models/facts.h"
#include "weft/models/parameter.h"
#include "weft/models/streams.h"

namespace weft {

struct Adapters;
struct Blueprint;

/// A head to train.
struct NewHead {
  Head kind = Head::none;
  /// A classifier's; by default the config's. Unless they are the checkpoint's own, its last layer starts afresh.
  std::vector<std::string> labels;
  uint64_t seed = 0;  ///< Of the parameters that the checkpoint lacks.
};

struct NetworkOptions {
  /// A YAML file to use in place of the checkpoint's own `definition.yaml` or the built-in one.
  std::filesystem::path definition;
  /// The head to use in place of the one that the config's `architectures` names, or else the definition's first.
  /// A name that ends in "Model" and is no head's asks for none.
  std::string architecture;
  /// Overrides of the config, with values in YAML: {"n_layer", "2"}. A key that the definition lacks is an error.
  std::map<std::string, std::string> config;
  /// Take a head of this kind, whether or not the checkpoint has its weights.
  std::optional<NewHead> head;
  /// For random weights: a tokenizer's size and special ids, by config key, in place of the definition's defaults.
  std::map<std::string, std::optional<int64_t>> vocabulary;
  /// Let a file that `definition` extends be a link out of its folder.
  bool follow_links = false;
};

struct RandomWeights {
  uint64_t seed = 0;
  DType dtype = f32;  ///< The type to keep them in.
  int threads = 0;    ///< 0 for one on each CPU. The values do not depend on it.
};

/// Immutable and cheap to copy. Any number of threads may build graphs from one.
class Network {
 public:
  /// A checkpoint in transformers' layout. Its tensors stay where they are mapped.
  static Network load(const Repository& repository, const NetworkOptions& options = {},
                      const std::string& subfolder = "");
  /// A built-in model type such as "gpt2", or else the path of a YAML file, with its initial weights.
  static Network random(const std::string& definition, const NetworkOptions& options = {},
                        const RandomWeights& weights = {});
  /// The same for a checkpoint's config and definition. Its weights are not read, and need not be there.
  static Network random(const Repository& repository, const NetworkOptions& options, const RandomWeights& weights,
                        const std::string& subfolder = "");
  /// Another framework's config and tensors, read through the entry `format` in the `formats` of the built-in
  /// `model_type`, or of `options.definition`.
  static Network translate(const std::string& model_type, const std::string& format, const Json& config,
                           const Tensors& tensors, const NetworkOptions& options = {});

  const Facts& facts() const;
  /// The definition's defaults, under all of the checkpoint's config.json, under the overrides.
  const Json& config() const;
  /// What the layers ask for, in their order.
  const std::vector<Parameter>& parameters() const;
  /// Every parameter, by the name that `build` gives it. Hand them to the executor. For a network that is built inside
  /// `graph.scoped(scope, ...)`, give that scope.
  Weights weights(const std::string& scope = "") const;

  /// The parameters that the checkpoint did not give: those of a new head, and those of a loaded adapter.
  const std::set<std::string>& new_parameters() const;
  /// The paths of the linear layers, and whether the weight of each is stored [in, out].
  const std::map<std::string, bool>& linear_layers() const;
  const Blueprint& blueprint() const;
  const Adapters& adapters() const;
  /// The same network with other adapters, or with none. `values` replace the parameters of their names, and new
  /// adapters that are not among them are drawn from `seed`.
  Network with_adapters(const Adapters& adapters, const Tensors& values = {}, uint64_t seed = 0) const;

  /// Adds the whole model to `graph`, below its current scope, with parameters and activations of type `dtype`.
  NetworkOutputs build(Graph& graph, DType dtype, const NetworkInputs& inputs) const;

 private:
  struct Parts;
  explicit Network(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

/// The model types whose definitions are compiled into the library.
std::vector<std::string> built_in_definitions();

}  // namespace weft
