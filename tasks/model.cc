// The calls of a Model that only hand on to its parts. Each task has a file of its own.
#include "weft/tasks/model.h"

#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/tasks/loaded_engine.h"
#include "weft/tasks/loaded_model.h"
#include "weft/tasks/replicas.h"

namespace weft {
namespace {

Executor& executor_of(const Model& model) {
  return model.engine() ? model.engine()->program().executor() : model.loaded()->executor();
}

}  // namespace

Model Model::load(const std::string& name, const ModelOptions& options) try {
  if (is_engine_file(name)) {
    Model model(nullptr);
    model.engine_ = std::make_shared<LoadedEngine>(name, options);
    return model;
  }
  if (device_list(options.device).size() == 1) return Model(std::make_shared<LoadedModel>(name, options));
  auto replicas = std::make_shared<Replicas>(name, options);
  Model model = replicas->models().front();
  model.replicas_ = std::move(replicas);
  return model;
} catch (...) {
  rethrow_translated();
}

const std::shared_ptr<LoadedModel>& Model::loaded() const {
  require(loaded_, "an engine is a graph with no task: it has only `forward`");
  return loaded_;
}

Tokenizer Model::load_tokenizer(const std::string& name, const ModelOptions& options) try {
  const Source source = Source::open_all(name, options).front();
  std::optional<Tokenizer> tokenizer = source.tokenizer();
  require(tokenizer, "{} has no tokenizer", name);
  return std::move(*tokenizer);
} catch (...) {
  rethrow_translated();
}

std::vector<Generation> Model::generate(const Prompts& prompts, const GenerateOptions& options) const try {
  // Pieces are promised on the caller's thread.
  if (replicas_ && options.on_piece)
    return replicas_->on_one([&](const Model& one) { return one.generate(prompts, options); });
  if (replicas_)
    return replicas_->share(prompts,
                            [&](const Model& one, const Prompts& some) { return one.generate(some, options); });
  const std::shared_lock version(loaded()->weights_mutex);
  return loaded()->generator().generate(prompts, options);
} catch (...) {
  rethrow_translated();
}

std::vector<Score> Model::score(const Prompts& prompts, const ScoreOptions& options) const try {
  if (replicas_)
    return replicas_->share(prompts, [&](const Model& one, const Prompts& some) { return one.score(some, options); });
  const std::shared_lock version(loaded()->weights_mutex);
  return loaded()->generator().score(prompts, options);
} catch (...) {
  rethrow_translated();
}

const Tokenizer& Model::tokenizer() const try { return loaded()->tokenizer(); } catch (...) {
  rethrow_translated();
}

bool Model::has_tokenizer() const try { return !engine_ && loaded()->find_tokenizer().has_value(); } catch (...) {
  rethrow_translated();
}

const Facts& Model::facts() const { return loaded()->facts(); }
const Context& Model::context() const { return executor_of(*this).context(); }
DType Model::dtype() const { return engine_ ? engine_->dtype() : loaded()->dtype(); }
int Model::replicas() const { return replicas_ ? static_cast<int>(replicas_->models().size()) : 1; }

Tensors Model::parameters() const try {
  const std::lock_guard lock(context());
  context().wait();
  return executor_of(*this).weights().values();
} catch (...) {
  rethrow_translated();
}

MemoryUse Model::memory() const {
  const std::lock_guard lock(context());
  return executor_of(*this).memory();
}

}  // namespace weft
