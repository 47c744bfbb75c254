// `weft inspect`.
#include <algorithm>
#include <map>

#include "weft/formats/file.h"
#include "weft/formats/markup.h"
#include "weft/tools/console.h"
#include "weft/tools/json_line.h"
#include "weft/tools/measure.h"
#include "weft/tools/model_command.h"
#include "weft/tools/pictures.h"
#include "weft/tools/table.h"

namespace weft::tools {
namespace {

std::string describe_layers(const Tensors& parameters) {
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const auto& [name, values] : parameters) ++counts[{without_numbers(name), to_string(values.shape)}];
  std::vector<Row> rows{{"parameter", "shape", "count"}};
  for (const auto& [kind, count] : counts) rows.push_back({kind.first, kind.second, std::to_string(count)});
  return table(rows);
}

std::string describe_steps(const PlanSummary& plan) {
  std::vector<Row> rows{{"layer", "op", "output", "offset", "bytes"}};
  for (const PlanSummary::Step& step : plan.steps)
    rows.push_back({step.scope, step.op, fmt::format("{} {}", step.dtype, step.shape), std::to_string(step.offset),
                    std::to_string(step.bytes)});
  return table(rows);
}

std::string describe_size(const Model& model, int64_t batch, int64_t length) {
  if (model.engine()) return fmt::format("{} x {}", batch, length);
  if (model.facts().image) return fmt::format("{} x 1 image", batch);
  if (model.facts().graph) return fmt::format("{} x 1 node of {} edges", batch, length);
  return fmt::format("{} x {} {}", batch, length, model.facts().feature_count ? "rows" : "tokens");
}

class Inspect : public ModelCommand {
 public:
  Inspect()
      : ModelCommand("inspect", "Shows a model's layers, and the fused ops and the memory plan of a forward pass",
                     "  weft inspect google-bert/bert-base-uncased --batch 64 --length 128\n"
                     "  weft inspect gpt2 --random-weights --config n_layer=2 --profile\n"
                     "  weft inspect openai-community/gpt2 --draw-graph graph.dot --draw-memory memory.svg") {
    add_model();
    add_count("--batch", batch_, "Sequences, images or nodes to plan for; by default 1");
    add_count("--length", length_, "Tokens of a sequence, or edges of a node; by default 128, or the model's limit");
    add("--json", json_, "Prints one JSON object");
    add_file("--draw-graph", graph_picture_, "Writes the kernels as a .dot file, for Graphviz");
    add_file("--draw-memory", memory_picture_, "Writes the memory plan over time as an .svg file");
    add("--overwrite", overwrite_, "Replaces those files, and the trace, if they exist");
    add_model_options();
  }

  int run() override {
    model_options_.random_weights |= model_.ends_with(".yaml") || model_.ends_with(".yml");
    check_picture(graph_picture_, {".dot", ".gv"});
    check_picture(memory_picture_, {".svg"});
    const Model model = load();
    const Facts facts = model.engine() ? Facts{.model_type = "engine", .architecture = model_} : model.facts();
    const int64_t length = length_ ? length_ : usual_length(facts);
    const PlanSummary plan = model.summarize(batch_, length);
    const std::string size = describe_size(model, batch_, length);
    const std::string title = fmt::format("{}, {}, {} on {}", model_, size, model.dtype(), model.context().device());
    if (!graph_picture_.empty()) write_atomically(graph_picture_, overwrite_, draw_graph(plan, title));
    if (!memory_picture_.empty()) write_atomically(memory_picture_, overwrite_, draw_memory(plan, title));
    if (is_profiled()) measure(model, {.lengths = std::vector<int32_t>(batch_, length)}, 0);

    const Tensors parameters = model.parameters();
    int64_t count = 0;
    for (const auto& [name, values] : parameters) count += values.elements();
    if (json_) {
      print(to_json(model, facts, count, plan).text() + '\n');
      return 0;
    }
    const std::string kind = model.engine() ? "" : fmt::format("{}, head {}, ", facts.structure, facts.head);
    print(fmt::format("{} ({}): {}{} parameters, {} on {}\n\nLayers\n{}", printable(facts.architecture),
                      printable(facts.model_type), kind, count, model.dtype(), model.context().device(),
                      describe_layers(parameters)));
    print(fmt::format("\nKernels for {}\n{}", size, describe_steps(plan)));
    print("\nMemory\n" + table({{"weights", in_units(model.memory().weights)},
                                {"arena", in_units(plan.arena_bytes)},
                                {"peak of live bytes", in_units(plan.peak_live_bytes)},
                                {"arena with no reuse", in_units(plan.unshared_bytes)}}));
    return 0;
  }

 private:
  void check_picture(const std::filesystem::path& path, const std::vector<std::string>& extensions) const {
    require_usage(path.empty() || std::ranges::count(extensions, path.extension().native()), "{} should end in {}",
                  path, extensions.front());
    require_writable(path);
  }

  static JsonLine to_json(const Model& model, const Facts& facts, int64_t parameters, const PlanSummary& plan) {
    std::vector<JsonLine> steps;
    for (const PlanSummary::Step& step : plan.steps) {
      JsonLine& entry = steps.emplace_back().add("layer", step.scope).add("op", step.op);
      entry.add("dtype", to_string(step.dtype)).add("shape", step.shape);
      entry.add("offset", step.offset).add("bytes", step.bytes);
    }
    JsonLine json;
    json.add("model_type", facts.model_type).add("architecture", facts.architecture);
    json.add("parameters", parameters).add("dtype", to_string(model.dtype()));
    json.add("device", to_string(model.context().device())).add("weight_bytes", model.memory().weights);
    json.add("arena_bytes", plan.arena_bytes).add("peak_live_bytes", plan.peak_live_bytes);
    return json.add("unshared_bytes", plan.unshared_bytes).add("steps", steps);
  }

  int64_t batch_ = 1, length_ = 0;
  bool json_ = false;
  std::filesystem::path graph_picture_, memory_picture_;
};

}  // namespace

std::unique_ptr<Command> make_inspect() { return std::make_unique<Inspect>(); }

}  // namespace weft::tools
