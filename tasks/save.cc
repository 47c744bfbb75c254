// Writes a model as a folder that `Model::load` reads.
#include "weft/formats/file.h"
#include "weft/models/export.h"
#include "weft/models/name_map.h"
#include "weft/models/peft.h"
#include "weft/ops/compile.h"
#include "weft/ops/ops.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/tasks/loaded_model.h"
#include "weft/tasks/model.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

/// The absolute path, with its links followed.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error == std::errc::not_enough_memory) throw_out_of_memory();
  require(!error && !path.empty(), "'{}' is no usable path", path);
  return without_final_slash(whole);
}

void require_free(const fs::path& target, const Source& source, bool overwrite) {
  std::error_code ignored;
  if (!fs::exists(target, ignored)) return;
  require(fs::is_directory(target, ignored), "is not a folder");
  if (names_in(target).empty()) return;
  require(overwrite, "exists already; use overwrite to replace it");
  for (const fs::path& used : source.paths_in_use())
    require(!stays_inside(resolved(used).lexically_relative(target)),
            "holds the checkpoint that this model is reading; save it elsewhere");
  const auto has = [&](const char* file) { return fs::exists(target / file, ignored); };
  require(has(adapter_config_file) || (has("config.json") && has("model.safetensors")),
          "holds no saved model, and so is not replaced");
}

Tensors in_f32(Tensors tensors) {
  for (auto& [name, values] : tensors)
    if (values.dtype != f32) values = Tensor::copy_of(values, f32);
  return tensors;
}

void merge_adapters(const Network& network, const Context& context, Tensors& weights) {
  for (const std::string& layer : network.adapters().layers) {
    Graph graph;
    const auto values = [&](const char* name) { return graph.constant(weights.at(join_names(layer, name)), f32); };
    const auto oriented = [&](Variable x) { return network.linear_layers().at(layer) ? transpose(x) : x; };
    const Variable weight = oriented(values("weight")), down = values(Adapters::down), up = values(Adapters::up);
    graph.output("merged", oriented(network.adapters().merge(weight, down, up)));
    weights[join_names(layer, "weight")] = compile(graph, context).run({}).at("merged");
  }
}

void write_whole(const StagedFolder& staged, const fs::path& below, const LoadedModel& model, const Tensors& weights) {
  const Source& source = model.source();
  staged.write(source.files(), below);
  Export(model.network().with_adapters({})).write(staged.subfolder(below / source.subfolder()), weights);
}

}  // namespace

void Model::save(const fs::path& folder, const SaveOptions& options) const try {
  const LoadedModel& model = *loaded();
  require(!model.is_ensemble(), "{}: an ensemble cannot be saved; save its members", model.name());
  const fs::path target = resolved(folder);
  within(folder.native(), [&] { require_free(target, model.source(), options.overwrite); });

  const std::shared_lock version(loaded()->weights_mutex);
  Tensors weights;
  {
    const std::lock_guard lock(context());
    context().wait();
    weights = model.executor().weights().values();
  }
  const Network& network = model.network();
  StagedFolder staged(target.parent_path());
  if (network.adapters().layers.empty() || options.merge_adapters) {
    merge_adapters(network, context(), weights);
    write_whole(staged, {}, model, in_f32(weights));
  } else {
    // A folder may not send Weft to another on this machine, so a base that the hub does not have goes with it.
    const std::optional<AdapterBase> origin = model.base_was_trained ? std::nullopt : model.source().origin();
    if (!origin || fs::path(origin->name).is_absolute()) write_whole(staged, Source::base_subfolder, model, weights);
    write_adapter(staged.path(), network, weights, origin.value_or(AdapterBase{Source::base_subfolder}));
  }
  staged.commit(target, options.overwrite);
} catch (...) {
  rethrow_translated();
}

}  // namespace weft
