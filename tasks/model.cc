// The calls of a Model that only hand on to its parts. Each task has a file of its own.
#include "weft/tasks/model.h"

#include "weft/runtime/require.h"
#include "weft/tasks/loaded_model.h"

namespace weft {

Model Model::load(const std::string& name, const ModelOptions& options) {
  return Model(std::make_shared<LoadedModel>(name, options));
}

Tokenizer Model::load_tokenizer(const std::string& name, const ModelOptions& options) {
  const Source source = Source::open_all(name, options).front();
  std::optional<Tokenizer> tokenizer = source.tokenizer();
  require(tokenizer, "{} has no tokenizer", name);
  return std::move(*tokenizer);
}

std::vector<Generation> Model::generate(const Prompts& prompts, const GenerateOptions& options) const {
  const std::shared_lock version(loaded_->weights_mutex);
  return loaded_->generator().generate(prompts, options);
}

std::vector<Score> Model::score(const Prompts& prompts, const ScoreOptions& options) const {
  const std::shared_lock version(loaded_->weights_mutex);
  return loaded_->generator().score(prompts, options);
}

const Tokenizer& Model::tokenizer() const { return loaded_->tokenizer(); }
bool Model::has_tokenizer() const { return loaded_->find_tokenizer().has_value(); }
const Facts& Model::facts() const { return loaded_->facts(); }
const Context& Model::context() const { return loaded_->context(); }
DType Model::dtype() const { return loaded_->dtype(); }

Tensors Model::parameters() const {
  const std::lock_guard lock(context());
  context().wait();
  return loaded_->executor().weights().values();
}

MemoryUse Model::memory() const {
  const std::lock_guard lock(context());
  return loaded_->executor().memory();
}

}  // namespace weft
