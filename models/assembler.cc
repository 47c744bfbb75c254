// Runs the stacks and the head of a definition, and keeps the books on parameters and facts.
#include "weft/models/assembler.h"

#include "weft/formats/json.h"
#include "weft/models/layers/layers.h"
#include "weft/models/node_inputs.h"
#include "weft/ops/indexing/indexing.h"

namespace weft {
namespace {

constexpr int max_depth = 100, max_steps = 100'000, max_variables = 500'000;
constexpr size_t max_path_bytes = 1000, max_constant_bytes = 1 << 29;

Stream stream_inputs(Graph& graph, const std::string& name) {
  const Dim tokens = symbol(name + "_tokens");
  return {.ids = graph.input(name + "_ids", i32, {tokens}),
          .type_ids = graph.input(name + "_type_ids", i32, {tokens}),
          .sequences = pack(graph.input(name + "_lengths", i32, {symbol("sequences")}), tokens)};
}

}  // namespace

Survey survey(const Blueprint& blueprint) {
  Graph graph;
  Assembly assembly(
      blueprint, {}, nullptr, graph, f32,
      {.source = stream_inputs(graph, "source"), .target = stream_inputs(graph, "target"), .nodes = &sampled_nodes()});
  assembly.run();
  return std::move(assembly.found);
}

NetworkOutputs assemble(const Blueprint& blueprint, const Survey& survey, const Tensors& weights, Graph& graph,
                        DType dtype, const NetworkInputs& inputs) {
  return Assembly(blueprint, {.constants = survey.constants, .trained_grid = survey.trained_grid}, &weights, graph,
                  dtype, inputs)
      .run();
}

Variable packed_attention(const AttentionCall& call) {
  require(call.sequences.spans && call.key_sequences.spans, "attention: the stream has no sequences");
  if (call.kind == AttentionKind::cross)
    return cross_attention(call.queries, call.keys, call.values, call.sequences, call.key_sequences.spans,
                           call.options);
  return attention(call.queries, call.keys, call.values, call.sequences, call.options, call.method);
}

Assembly::Assembly(const Blueprint& blueprint, Survey found, const Tensors* weights, Graph& graph, DType dtype,
                   NetworkInputs inputs)
    : graph(graph),
      dtype(dtype),
      inputs(std::move(inputs)),
      found(std::move(found)),
      blueprint_(blueprint),
      weights_(weights),
      root_(graph.path()),
      first_variable_(graph.variable_count()) {}

NetworkOutputs Assembly::run() {
  const Definition& definition = blueprint_.definition;
  try {
    NetworkOutputs outputs;
    outputs.hidden = run_body(definition.model, inputs.source);
    if (blueprint_.has_decoder && definition.decoder) {
      outputs.encoded = encoded = outputs.hidden;
      in_decoder = true;
      outputs.hidden = run_body(*definition.decoder, inputs.target);
    }
    outputs.sequences = stream.sequences;
    in_head_ = true;
    const Variable rows = inputs.head_rows ? select_rows(outputs.hidden, inputs.head_rows) : outputs.hidden;
    if (blueprint_.head.kind != Head::none) outputs.logits = run_stack(blueprint_.head.steps, stream, rows);
    outputs.crf = crf;
    if (!weights_) describe(outputs);
    return outputs;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", current_ ? current_->place : definition.file, error.what());
  }
}

Variable Assembly::run_stack(const Steps& steps, const Stream& read, Variable x) {
  stream = read;
  if (!stream.positions) stream.positions = stream.sequences.positions;
  const Json locals = {{"index", nullptr}};
  for (const Step& step : steps) x = run(step, locals, x);
  require(x && x.shape().rank() == 2, "the layers give no rows of hidden states");
  return x;
}

Variable Assembly::run_body(const Steps& steps, const Stream& read) {
  const Variable hidden = run_stack(steps, read, {});
  if (!weights_ && !found.facts.graph)
    require(hidden.shape()[0] == stream.positions.shape()[0],
            "the layers give hidden states of shape {}, not a row for each token; `pool` belongs in a head",
            hidden.shape());
  return hidden;
}

Variable Assembly::run(const Step& step, const Json& locals, Variable x) {
  const Step* outer = std::exchange(current_, &step);
  require(++depth_ <= max_depth, "layers nest more than {} deep; does one use itself?", max_depth);
  require(++step_count_ <= max_steps, "the model has more than {} layers", max_steps);
  const LayerCall call(*this, step, locals, x);
  if (call.is_wanted()) {
    x = scoped(call.get<std::string>("name", ""), [&] {
      if (step.built_in) return step.built_in->build(call);
      const Composite& composite = blueprint_.definition.layers.at(step.layer);
      Json arguments = {{"index", locals["index"]}};
      for (const std::string& parameter : composite.parameters) arguments[parameter] = call.value(parameter);
      for (const Step& inner : composite.steps) x = run(inner, arguments, x);
      return x;
    });
    require_within_limits(x);
  }
  --depth_;
  current_ = outer;
  return x;
}

/// Layers multiply a size of their input by one of their arguments, which then cannot overflow.
void Assembly::require_within_limits(Variable result) const {
  require(graph.variable_count() - first_variable_ <= max_variables, "the model computes more than {} tensors",
          max_variables);
  if (!result) return;
  for (const Dim& dim : result.shape())
    require(dim.size <= max_dimension, "the layer gives the shape {}, but a size may be at most {}", result.shape(),
            max_dimension);
}

Variable Assembly::scoped(const std::string& name, const std::function<Variable()>& body) {
  if (name.empty()) return body();
  std::string outer = std::exchange(path_, join_names(path_, name));
  require(path_.size() <= max_path_bytes, "a layer's path may have at most {} bytes", max_path_bytes);
  const Variable result = graph.scoped(name, body);
  path_ = std::move(outer);
  return result;
}

Variable Assembly::parameter(Parameter parameter) {
  parameter.name = join_names(path_, parameter.name);
  parameter.in_head = in_head_;
  require(!parameter.name.empty(), "the layer needs a name");
  const Step* first = declarers_.emplace(parameter.name, current_).first->second;
  require(first == current_ || current_->arguments.contains("name"),
          "'{}' is a parameter of the layer at {} too; give each a name", parameter.name, first->place);
  if (parameter.tied_to == parameter.name) parameter.tied_to.clear();
  const bool stored = weights_ && weights_->contains(parameter.name);
  if (weights_ && parameter.optional && !stored) return {};
  const std::string& name = stored || parameter.tied_to.empty() ? parameter.name : parameter.tied_to;
  const Variable variable = graph.shared_parameter(join_names(root_, name), dtype, parameter.shape);
  found.parameters.push_back(std::move(parameter));
  return variable;
}

Variable Assembly::constant(const std::string& recipe, DType type, const std::function<Tensor()>& make) {
  if (!found.constants.contains(recipe)) {
    constant_bytes_ += found.constants.emplace(recipe, make()).first->second.bytes();
    require(constant_bytes_ <= max_constant_bytes, "fixed tables may have at most {} bytes", max_constant_bytes);
  }
  Variable& variable = constants_[recipe];
  if (!variable) variable = graph.constant(found.constants.at(recipe), type);
  return variable;
}

Variable Assembly::pixels(const ImageSize& size) {
  require(!found.facts.image && !in_head_, "a model reads its pixels once, at its start");
  found.facts.image = size;
  const Dims shape = {symbol("sequences"), size.channels, size.height, size.width};
  if (!weights_) return graph.input("pixels", f32, shape);
  require(inputs.pixels && inputs.pixels.shape().rank() == 4, "the model reads pixels of shape {}", shape);
  const Dims& given = inputs.pixels.shape();
  const auto is_side = [](const Dim& side) { return side.fixed() && side.size <= max_pixels_side; };
  require(given[1] == size.channels && is_side(given[2]) && is_side(given[3]),
          "the model reads pixels of {} channels, with a fixed height and width of at most {}, not {}", size.channels,
          max_pixels_side, given);
  return inputs.pixels;
}

Variable Assembly::features(int64_t count) {
  require(!in_decoder && !in_head_, "features: they belong in the model's one stack, or in its encoder");
  found.facts.feature_count = count;
  if (!weights_ && !stream.features) stream.features = graph.input("features", f32, {stream.ids.shape()[0], count});
  require(stream.features && stream.features.shape().rank() == 2 && stream.features.width() == count,
          "features: the model reads rows of {} features, but was given {}", count,
          stream.features ? to_string(stream.features.shape()) : "none");
  return stream.features;
}

void Assembly::limit_positions(int64_t count) {
  std::optional<int64_t>& limit = in_decoder ? found.facts.max_target_positions : found.facts.max_positions;
  limit = std::min(count, limit.value_or(count));
}

Variable Assembly::attend(const AttentionCall& call) {
  any_causal_ |= call.kind == AttentionKind::decoder;
  any_bidirectional_ |= call.kind == AttentionKind::encoder;
  const int earlier = attention_counts_[path_]++;
  return graph.scoped(earlier ? fmt::format("heads#{}", earlier) : "heads", [&] { return inputs.attend(call); });
}

void Assembly::require_direct_ties() const {
  std::map<std::string_view, std::string_view> ties;
  for (const Parameter& parameter : found.parameters)
    if (!parameter.tied_to.empty()) ties.emplace(parameter.name, parameter.tied_to);
  for (const auto& [name, owner] : ties)
    if (const auto further = ties.find(owner); further != ties.end())
      fail("'{}' is tied to '{}', which is itself tied; tie both to '{}'", name, owner, further->second);
}

/// Fills in the facts that only the whole model shows, and checks that the head is what it claims to be.
void Assembly::describe(const NetworkOutputs& outputs) {
  Facts& facts = found.facts;
  facts.head = blueprint_.head.kind;
  facts.width = outputs.hidden.width();
  const bool predicts_next = facts.head == Head::language_model;
  if (in_decoder)
    facts.structure = Structure::encoder_decoder;
  else if ((any_causal_ || predicts_next) && !any_bidirectional_)
    facts.structure = Structure::decoder;
  require(!predicts_next || facts.structure != Structure::encoder,
          "a language model needs `causal: true` in all its attention");
  require(
      (facts.vocabulary_size > 0) + (facts.feature_count > 0) + facts.image.has_value() + facts.graph.has_value() == 1,
      "a model reads one kind of input: ids, features, pixels or nodes");
  require((!facts.image && !facts.graph) || (!facts.type_count && !in_decoder),
          "a model that reads pixels or nodes can have no type ids, and no decoder");
  require_direct_ties();
  facts.has_crf = crf.has_value();
  require(!crf || (facts.head == Head::token_classifier && crf_logits == outputs.logits),
          "crf: it belongs at the end of a token_classifier");

  if (facts.head == Head::none) return;
  require((facts.head == Head::node_classifier) == (facts.graph && facts.graph->layers > 0),
          "a node_classifier needs `graph_attention`, which serves no other head");
  const bool per_sequence = facts.head == Head::sequence_classifier || facts.head == Head::image_classifier;
  Dims expected = {per_sequence ? symbol("sequences") : outputs.hidden.shape()[0], outputs.logits.width()};
  if (facts.graph) expected[0] = symbol(of_layer("nodes", facts.graph->layers));
  if (predicts_next || facts.head == Head::masked_lm)
    expected[1] = in_decoder ? facts.target_vocabulary_size : facts.vocabulary_size;
  else
    found.label_count = outputs.logits.width();
  require(outputs.logits.shape() == expected, "a {} gives logits of shape {}, but {} gives {}", facts.head, expected,
          blueprint_.head.ending, outputs.logits.shape());
}

}  // namespace weft
