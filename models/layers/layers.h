// The layers that a definition can name, and what each is given to build itself.
#pragma once

#include "weft/models/assembler.h"

namespace weft {

/// One step's input and arguments. An argument that is null counts as absent.
class LayerCall {
 public:
  LayerCall(Assembly& assembly, const Step& step, const Json& locals, Variable x)
      : assembly(assembly), step(step), locals(locals), x(x) {}

  /// Whether its `if` holds.
  bool is_wanted() const { return !step.arguments.contains("if") || get("if", false); }
  /// `x`, which must be there.
  Variable input() const;

  Json value(std::string_view key) const;
  /// `T` is bool, int64_t, std::string, or a double within the range of float.
  template <class T>
  std::optional<T> find(std::string_view key) const;
  template <class T>
  T get(std::string_view key, std::optional<T> fallback = std::nullopt) const {
    const std::optional<T> given = find<T>(key);
    if (!given && !fallback) fail("{} needs '{}'", step.layer, key);
    return given ? *given : *fallback;
  }
  bool get(std::string_view key, bool fallback) const { return get<bool>(key, std::optional(fallback)); }

  /// A whole number from `least` up to what an i32 holds.
  int64_t size(std::string_view key, std::optional<int64_t> fallback = std::nullopt, int64_t least = 1) const;
  /// A number above 0.
  double positive(std::string_view key, std::optional<double> fallback = std::nullopt) const;
  /// A probability below 1, by default 0.
  double rate(std::string_view key) const;
  /// The argument `init`: a standard deviation, or `xavier` for a matrix of this shape.
  Initializer initializer(const Shape& shape, std::optional<double> fallback = std::nullopt) const;
  /// The value that the argument names in `choices`. By default the first.
  template <class T>
  T choice(std::string_view key, std::initializer_list<std::pair<const char*, T>> choices) const {
    std::vector<std::string> names;
    for (const auto& [name, meaning] : choices) names.emplace_back(name);
    return choices.begin()[choose(key, names)].second;
  }

  /// The parameter `weight` of this layer, or that of the layer which the argument `tied` names.
  Variable weight(const Shape& shape, const Initializer& initializer) const;
  /// The parameter `bias`, unless the argument `bias` is false.
  Variable bias(int64_t size) const;

  bool has_branch(std::string_view key) const { return step.branches.contains(key); }
  const Steps& branch(std::string_view key) const;
  /// Passes `start` through the layers under `key`.
  Variable run(std::string_view key, Variable start) const;

  Assembly& assembly;
  const Step& step;
  const Json& locals;
  const Variable x;  ///< Absent before the first layer of a stack.

 private:
  size_t choose(std::string_view key, const std::vector<std::string>& names) const;
  /// "linear: size ($n_embd)"
  std::string describe(std::string_view key) const;
};

struct LayerType {
  std::string name;
  Variable (*build)(const LayerCall& call);
  std::vector<std::string> arguments;  ///< A lone value stands for the first. All layers also take `name` and `if`.
  std::vector<std::string> branches;   ///< Arguments that hold layers. A lone list stands for `layers`.
};

const std::vector<LayerType>& layer_types();

/// The length of an image's sequence at the size that the model was trained on. Nothing for text.
std::optional<int64_t> trained_length(const Assembly& assembly);
/// `table` has a row for each position of that sequence. For another size, the rows of its patches are resized.
Variable fit_positions_to_image(Assembly& assembly, Variable table);

// The families, one to a file.
std::vector<LayerType> flow_layers();
std::vector<LayerType> row_layers();
std::vector<LayerType> embedding_layers();
std::vector<LayerType> image_layers();
std::vector<LayerType> attention_layers();
std::vector<LayerType> rotary_layers();
std::vector<LayerType> node_layers();
std::vector<LayerType> crf_layers();

}  // namespace weft
