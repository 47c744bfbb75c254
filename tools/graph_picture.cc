// Draws a plan's kernels for Graphviz.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "weft/formats/markup.h"
#include "weft/runtime/require.h"
#include "weft/tools/pictures.h"
#include "weft/tools/table.h"

namespace weft::tools {
namespace {

using Step = PlanSummary::Step;
using Operand = PlanSummary::Operand;

constexpr std::string_view style = R"(  graph [fontname="Helvetica", labelloc=t, ranksep=0.3, pad=0.2, newrank=true]
  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", color="#8a94a0", fillcolor=white]
  edge [fontname="Helvetica", fontsize=9, color="#4a5460", arrowsize=0.7]
)";
constexpr std::string_view cluster_style =
    "  labeljust=l labelloc=b fontsize=12 margin=24 style=\"rounded,filled\" color=\"#eef1f5\"\n";

/// Within a label, a backslash starts an escape, and an ampersand an entity.
std::string in_quotes(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (character == '"' || character == '\\') escaped += '\\';
    escaped += character == '\n' ? "\\n" : character == '&' ? "&amp;" : std::string(1, character);
  }
  return '"' + escaped + '"';
}

std::string type_of(const Operand& operand) { return fmt::format("{} {}", operand.dtype, operand.shape); }

class GraphPicture {
 public:
  explicit GraphPicture(const PlanSummary& plan) : plan_(plan), drawn_as_(plan.steps.size()) {
    const std::vector<LayerSteps> layers = layers_of(plan);
    for (auto first = layers.begin(), end = first; first != layers.end(); first = end) {
      end = std::find_if_not(first + 1, layers.end(), [&](const LayerSteps& other) { return repeats(*first, other); });
      add_layers({first, end});
    }
    for (int step = 0; step < std::ssize(plan.steps); ++step) {
      if (drawn_as_[step] == step)
        for (const Operand& input : plan.steps[step].inputs) add_edges(input, fmt::format("k{}", step));
      for (const Operand& output : plan.steps[step].outputs)
        if (output.region) writers_.emplace(*output.region, step);
    }
    for (const Operand& output : plan.outputs) add_edges(output, add_terminal("out", output.name));
  }

  const std::string& text() const { return text_; }

 private:
  std::span<const Step> steps(const LayerSteps& layer) const {
    return std::span(plan_.steps).subspan(layer.begin, layer.end - layer.begin);
  }

  bool repeats(const LayerSteps& a, const LayerSteps& b) const {
    return !a.name.empty() && std::ranges::equal(steps(a), steps(b), [](const Step& x, const Step& y) {
      return x.op == y.op && x.shape == y.shape && without_numbers(x.scope) == without_numbers(y.scope);
    });
  }

  /// Draws the first of some layers that are alike.
  void add_layers(std::span<const LayerSteps> alike) {
    const LayerSteps& first = alike.front();
    for (const LayerSteps& layer : alike)
      std::iota(drawn_as_.begin() + layer.begin, drawn_as_.begin() + layer.end, first.begin);
    if (first.name.empty()) return add_kernel(first.begin, plan_.steps[first.begin].scope);

    // The label is narrow, and the margin wide, so that arrows pass it by.
    std::string label(first.name);
    if (alike.size() > 1) label += fmt::format("\nto {}: {} times", alike.back().number(), alike.size());
    text_ += fmt::format("  subgraph cluster_{} {{\n  label={}\n{}", first.begin, in_quotes(label), cluster_style);
    for (int step = first.begin; step < first.end; ++step) {
      const std::string_view scope = plan_.steps[step].scope;
      add_kernel(step, scope.substr(std::min(first.name.size() + 1, scope.size())));
    }
    text_ += "  }\n";
  }

  /// A kernel that reads a matrix of weights is tinted, and gives its size.
  void add_kernel(int number, std::string_view scope) {
    const Step& step = plan_.steps[number];
    std::string label = scope.empty() ? step.op : fmt::format("{}\n{}", scope, step.op);
    const auto weights = std::ranges::find_if(
        step.inputs, [](const Operand& input) { return input.role == Role::parameter && input.shape.rank() > 1; });
    if (weights != step.inputs.end())
      label += fmt::format("\n{} of weights", in_units(weights->shape.elements() * size_of(weights->dtype)));
    text_ += fmt::format("  k{} [label={}{}]\n", number, in_quotes(label),
                         weights == step.inputs.end() ? "" : " fillcolor=\"#d6e6f8\"");
  }

  /// An input, an output or state. Returns its node.
  std::string add_terminal(std::string_view kind, const std::string& name) {
    std::string node = in_quotes(fmt::format("{} {}", kind, name));
    add_once(fmt::format("  {} [label={} shape=ellipse fillcolor=\"#fbe7c6\"]\n", node, in_quotes(name)));
    return node;
  }

  /// Integers, which say where sequences lie and what to look up, are drawn faintly.
  void add_edges(const Operand& operand, const std::string& to) {
    const auto add = [&](const std::string& from) {
      const std::string look = operand.dtype == i32 ? R"(style=dashed color="#a8b0ba")"
                                                    : "weight=4 label=" + in_quotes("  " + type_of(operand));
      add_once(fmt::format("  {} -> {} [{}]\n", from, to, look));
    };
    if (operand.role == Role::input || operand.role == Role::state) return add(add_terminal("in", operand.name));
    if (!operand.region) return;
    for (auto [writer, end] = writers_.equal_range(*operand.region); writer != end; ++writer)
      add(fmt::format("k{}", drawn_as_[writer->second]));
  }

  void add_once(const std::string& line) {
    if (lines_.insert(line).second) text_ += line;
  }

  const PlanSummary& plan_;
  std::vector<int> drawn_as_;        // For each step, the one that stands for it.
  std::multimap<int, int> writers_;  // The steps so far, by the regions that they write.
  std::set<std::string> lines_;
  std::string text_;
};

}  // namespace

std::vector<LayerSteps> layers_of(const PlanSummary& plan) {
  std::vector<LayerSteps> layers;
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    const std::string_view name = numbered_layer(plan.steps[step].scope);
    if (name.empty() || layers.empty() || layers.back().name != name) layers.push_back({name, step, step});
    ++layers.back().end;
  }
  return layers;
}

std::string draw_graph(const PlanSummary& plan, std::string_view title) {
  return fmt::format("digraph {{\n  label={}\n{}{}}}\n", in_quotes(printable(title)), style, GraphPicture(plan).text());
}

}  // namespace weft::tools
