// Walks a definition's steps, and has each layer add its ops to a graph.
#pragma once

#include <limits>
#include <set>

#include "weft/models/adapters.h"
#include "weft/models/allowance.h"
#include "weft/models/definition.h"
#include "weft/models/parameter.h"
#include "weft/models/streams.h"
#include "weft/ops/convolution/convolution.h"

namespace weft {

inline constexpr int64_t max_dimension = std::numeric_limits<int32_t>::max();  ///< Of an argument, or of a dimension.
inline constexpr int64_t max_pixels_side = 1 << 14;
inline constexpr int64_t max_table_elements = 1 << 26;  ///< Of one constant.

/// A definition with everything decided but the inputs and the compute type.
struct Blueprint {
  Definition definition;
  std::shared_ptr<const Json> variables;
  HeadDefinition head;
  bool has_decoder = false;
  Adapters adapters;
};

/// What a first, dry assembly finds out.
struct Survey {
  Facts facts;
  int64_t label_count = 0;
  std::vector<Parameter> parameters;
  std::map<std::string, bool> linears;      ///< The paths of the linear layers, and whether each is stored [in, out].
  std::map<std::string, Tensor> constants;  ///< By recipe. Later assemblies share them.
  std::set<std::string> attention_keys;     ///< The keys of the config that an attention layer obeys.
  std::optional<Sides> trained_grid;        ///< The rows and columns of patches in an image of the size in `facts`.
};

/// Assembles `blueprint` into a graph of its own. Any fault of the definition or the config shows here.
Survey survey(const Blueprint& blueprint);

/// `weights` decides which ties hold and which optional parameters exist.
NetworkOutputs assemble(const Blueprint& blueprint, const Survey& survey, const Tensors& weights, Graph& graph,
                        DType dtype, const NetworkInputs& inputs);

/// The state of one assembly, which its layers share.
class Assembly {
 public:
  Assembly(const Blueprint& blueprint, Survey found, const Tensors* weights, Graph& graph, DType dtype,
           NetworkInputs inputs);

  NetworkOutputs run();
  /// `locals` holds the arguments of the enclosing composite, and `index`.
  Variable run(const Step& step, const Json& locals, Variable x);

  const Json& variables() const { return *blueprint_.variables; }
  const Adapters& adapters() const { return blueprint_.adapters; }
  /// The path of the current layer, from the network's root.
  const std::string& path() const { return path_; }
  Variable scoped(const std::string& name, const std::function<Variable()>& body);

  /// Declares a parameter whose name is relative to the current layer. It is absent if optional and not stored.
  Variable parameter(Parameter parameter);
  /// The same variable for the same `recipe`, whose values are made once for all graphs.
  Variable constant(const std::string& recipe, DType type, const std::function<Tensor()>& make);
  /// The pixels. The model was trained on this size, and they may have another height and width.
  Variable pixels(const ImageSize& size);
  /// The rows of features, which must be this wide.
  Variable features(int64_t count);
  /// Records that the current stream has only so many positions.
  void limit_positions(int64_t count);
  /// Calls the attention hook in a scope of its own.
  Variable attend(const AttentionCall& call);

  Graph& graph;
  const DType dtype;
  const NetworkInputs inputs;
  Survey found;
  Allowance allowance = Allowance::for_computing();

  Stream stream;                         ///< The one that is being read.
  bool in_decoder = false;               ///< Whether that is an encoder-decoder's target.
  std::optional<int64_t> even_length;    ///< Of every sequence, in an image model.
  std::optional<Sides> grid;             ///< The rows and columns of patches that end each of those sequences.
  std::map<std::string, Variable> kept;  ///< Named values.
  Variable encoded;
  std::optional<Crf> crf;
  Variable crf_logits;

 private:
  Variable run_stack(const Steps& steps, const Stream& read, Variable x);
  Variable run_body(const Steps& steps, const Stream& read);
  void require_within_limits(Variable result) const;
  void require_direct_ties() const;
  void describe(const NetworkOutputs& outputs);

  const Blueprint& blueprint_;
  const Tensors* weights_;  // Null in a survey.
  std::string root_, path_;
  const Step* current_ = nullptr;  // After an error, still the innermost step.
  const int first_variable_;
  int depth_ = 0, step_count_ = 0;
  size_t constant_bytes_ = 0;
  bool in_head_ = false, any_causal_ = false, any_bidirectional_ = false;
  std::map<std::string, Variable> constants_;
  std::map<std::string, const Step*> declarers_;  // Of each parameter, the first.
  std::map<std::string, int> attention_counts_;
};

}  // namespace weft
