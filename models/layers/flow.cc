// Layers that arrange other layers: in a row, side by side, many times, or under a name.
#include "weft/formats/json.h"
#include "weft/models/layers/layers.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/layout/layout.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

constexpr int64_t max_repeats = 1000;

Variable group(const LayerCall& call) { return call.run("layers", call.x); }

/// Of a graph network's rows, only those from between the same two graph layers can be joined.
void require_same_nodes(const LayerCall& call, Variable first, Variable second) {
  const auto nodes = [](Variable x) { return x.shape().empty() ? "" : x.shape()[0].symbol; };
  require(!call.assembly.found.facts.graph || nodes(first).empty() || nodes(second).empty() ||
              nodes(first) == nodes(second),
          "{} cannot reach across `graph_attention`, which gives rows for fewer nodes than it reads; use that layer's "
          "own `residual`",
          call.step.layer);
}

Variable residual(const LayerCall& call) {
  const Variable result = call.run("layers", call.input());
  require_same_nodes(call, result, call.x);
  return result + call.x;
}

Variable repeat(const LayerCall& call) {
  const int64_t times = call.size("times", std::nullopt, 0);
  require(times <= max_repeats, "repeat: at most {} times, not {}", max_repeats, times);
  call.assembly.allowance.spend(times);
  call.assembly.allowance.spend_on(call.locals);
  Variable x = call.x;
  Json locals = call.locals;
  for (int64_t index = 0; index < times; ++index) {
    locals["index"] = index;
    x = call.assembly.scoped(std::to_string(index),
                             [&] { return LayerCall(call.assembly, call.step, locals, x).run("layers", x); });
  }
  return x;
}

/// Gives the input to each of the layers, and joins their results.
template <Variable (*join)(Variable, Variable)>
Variable side_by_side(const LayerCall& call) {
  Variable joined;
  for (const Step& step : call.branch("layers")) {
    if (!LayerCall(call.assembly, step, call.locals, call.x).is_wanted()) continue;
    const Variable result = call.assembly.run(step, call.locals, call.input());
    if (joined) require_same_nodes(call, joined, result);
    joined = joined ? join(joined, result) : result;
  }
  require(joined, "{} has no layers", call.step.layer);
  return joined;
}

/// Along the channels of images, and the width of rows.
Variable join_channels(Variable first, Variable second) { return concat({first, second}, 1); }

Variable keep(const LayerCall& call) {
  call.assembly.kept[call.get<std::string>("as")] =
      call.has_branch("layers") ? call.run("layers", call.input()) : call.input();
  return call.x;
}

Variable use(const LayerCall& call) {
  const auto name = call.get<std::string>("value");
  const auto& kept = call.assembly.kept;
  if (const auto found = kept.find(name); found != kept.end()) return found->second;
  std::vector<std::string> known;
  for (const auto& [key, value] : kept) known.push_back(key);
  fail("use: nothing is kept as '{}'{}", name, suggestion(name, known));
}

}  // namespace

std::vector<LayerType> flow_layers() {
  return {{"group", group, {}, {"layers"}},
          {"residual", residual, {}, {"layers"}},
          {"repeat", repeat, {"times"}, {"layers"}},
          {"add", side_by_side<add>, {}, {"layers"}},
          {"multiply", side_by_side<multiply>, {}, {"layers"}},
          {"concat", side_by_side<join_channels>, {}, {"layers"}},
          {"keep", keep, {"as"}, {"layers"}},
          {"use", use, {"value"}}};
}

}  // namespace weft
