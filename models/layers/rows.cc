// Layers that work on each row by itself, and the pooling of rows.
#include "weft/formats/json.h"
#include "weft/models/layers/layers.h"
#include "weft/ops/dropout/dropout.h"
#include "weft/ops/ops.h"

namespace weft {
namespace {

constexpr Initializer ones = {Initializer::Kind::constant, 1};

Variable linear_layer(const LayerCall& call) {
  const int64_t in = call.input().width(), out = call.size("size", in);
  const bool transposed = call.choice<bool>("stored", {{"out_in", false}, {"in_out", true}});
  const Shape shape = transposed ? Shape{in, out} : Shape{out, in};
  const Variable weight = call.weight(shape, call.initializer(shape));
  call.assembly.found.linears.emplace(call.assembly.path(), transposed);
  return adapted_linear(call.assembly, call.x, transposed ? transpose(weight) : weight, call.bias(out));
}

Variable features_layer(const LayerCall& call) {
  Assembly& assembly = call.assembly;
  const Variable given = cast(assembly.features(call.size("count")), assembly.dtype);
  const Variable rows = linear_layer({assembly, call.step, call.locals, given});
  return call.x ? call.x + rows : rows;
}

Variable bias_layer(const LayerCall& call) {
  const int64_t width = call.input().width();
  const Shape shape = call.choice<Shape>("stored", {{"vector", {width}}, {"row", {1, width}}});
  const Variable bias = call.assembly.parameter(
      {.shape = shape, .optional = call.get("optional", false), .learns = call.get("learns", true)});
  return bias ? call.x + reshape(bias, {width}) : call.x;
}

Variable layer_scale_layer(const LayerCall& call) {
  const Initializer start{Initializer::Kind::constant, call.get<double>("init", 1)};
  return call.x * call.assembly.parameter({"", {call.input().width()}, start});
}

/// Lists within lists make more dimensions.
Variable constant_layer(const LayerCall& call) {
  const Json given = call.value("values");
  Shape shape;
  for (const Json* list = &given; list->is_array() && !list->empty(); list = &list->front())
    shape.push_back(list->size());
  std::vector<Json> items = {given};
  for (const int64_t size : shape)
    for (const Json& list : std::exchange(items, {})) {
      if (!list.is_array() || std::ssize(list) != size)
        fail("constant: the lists in {} differ in length", excerpt(given));
      items.insert(items.end(), list.begin(), list.end());
    }
  const auto values = within("constant", [&] { return as<std::vector<float>>(items); });
  return call.assembly.constant(given.dump(), call.assembly.dtype, [&] { return Tensor::from(values).reshape(shape); });
}

Variable chunk_layer(const LayerCall& call) {
  const int64_t width = call.input().width(), parts = call.size("of"), part = call.size("part", std::nullopt, 0);
  require(width % parts == 0 && part < parts, "chunk: rows of {} have no part {} of {} equal ones", width, part, parts);
  return slice(call.x, -1, part * width / parts, (part + 1) * width / parts);
}

Variable layer_norm_layer(const LayerCall& call) {
  const int64_t width = call.input().width();
  const Variable scale = call.weight({width}, ones);
  return layer_norm(call.x, scale, call.bias(width), call.positive("eps", 1e-5));
}

Variable rms_norm_layer(const LayerCall& call) {
  return rms_norm(call.x, call.weight({call.input().width()}, ones), call.positive("eps", 1e-6));
}

/// The names are those of transformers' configs.
Variable activation_layer(const LayerCall& call) {
  using enum Activation;
  require(call.find<std::string>("function"), "activation needs 'function'");
  const auto function = call.choice<Activation>("function", {{"relu", relu},
                                                             {"gelu", gelu},
                                                             {"gelu_python", gelu},
                                                             {"gelu_new", gelu_tanh},
                                                             {"gelu_fast", gelu_tanh},
                                                             {"gelu_accurate", gelu_tanh},
                                                             {"gelu_pytorch_tanh", gelu_tanh},
                                                             {"quick_gelu", quick_gelu},
                                                             {"silu", silu},
                                                             {"swish", silu},
                                                             {"tanh", tanh},
                                                             {"sigmoid", sigmoid},
                                                             {"elu", elu},
                                                             {"linear", none}});
  return function == none ? call.input() : activate(call.input(), function);
}

Variable scale_layer(const LayerCall& call) {
  const auto factor = call.get<double>("by");
  return factor == 1 ? call.input() : scale(call.input(), factor);
}

Variable dropout_layer(const LayerCall& call) {
  return dropout(call.input(), call.assembly.inputs.dropout_rate(call.rate("rate")));
}

Variable pool_layer(const LayerCall& call) {
  using enum Pooling;
  require(call.assembly.stream.sequences.spans, "pool: the stream has no sequences");
  return pool(call.input(), call.assembly.stream.sequences,
              call.choice<Pooling>("by", {{"first", first}, {"last", last}, {"mean", mean}, {"max", max}}));
}

}  // namespace

std::vector<LayerType> row_layers() {
  return {{"linear", linear_layer, {"name", "size", "bias", "stored", "tied", "tied_bias", "init"}},
          {"features", features_layer, {"name", "count", "size", "bias", "init"}},
          {"bias", bias_layer, {"name", "stored", "optional", "learns"}},
          {"layer_scale", layer_scale_layer, {"name", "init"}},
          {"constant", constant_layer, {"values"}},
          {"chunk", chunk_layer, {"part", "of"}},
          {"layer_norm", layer_norm_layer, {"name", "eps", "bias"}},
          {"rms_norm", rms_norm_layer, {"name", "eps"}},
          {"activation", activation_layer, {"function"}},
          {"scale", scale_layer, {"by"}},
          {"dropout", dropout_layer, {"rate"}},
          {"pool", pool_layer, {"by"}}};
}

}  // namespace weft
