// Lists the tasks, and finds a model for each request.
#include "weft/tools/serve/catalog.h"

#include <algorithm>

#include "weft/tools/json_line.h"

namespace weft::serve {
namespace {

using tools::JsonLine;

bool generates(const Facts& facts) { return facts.head == Head::language_model; }
bool classifies(const Facts& facts) { return facts.head == Head::sequence_classifier; }
bool ranks(const Facts& facts) { return classifies(facts) && facts.labels.size() == 1; }

constexpr std::array<Task, 4> tasks{{
    {"/v1/embeddings", "a model of text", [](const Facts&) { return true; },
     [](const Facts& facts) { return !generates(facts) && !classifies(facts); }, embed},
    {"/v1/completions", "a language model", generates, generates, complete},
    {"/rerank", "a sequence classifier with one label", ranks, ranks, rerank},
    {"/predict", "a sequence classifier", classifies,
     [](const Facts& facts) { return classifies(facts) && !ranks(facts); }, predict},
}};

void warm_up(const Model& model) {
  // Each replica takes one input.
  const std::vector<int32_t> ids = model.has_tokenizer() ? model.tokenize("a") : std::vector<int32_t>{0};
  const Inputs inputs(std::vector(model.replicas(), model.has_tokenizer() ? Input{"a"} : Input{.ids = ids}));
  if (generates(model.facts()))
    model.generate(std::vector(model.replicas(), Prompt{.ids = ids}), {.max_new_tokens = 1});
  else if (classifies(model.facts()))
    model.classify(inputs);
  else
    model.embed(inputs);
}

}  // namespace

const Task* find_task(std::string_view path) {
  const auto* const found = std::ranges::find(tasks, path, &Task::path);
  return found == tasks.end() ? nullptr : found;
}

void Catalog::add(const std::string& name, const Model& model) {
  const Facts& facts = model.facts();
  require(!facts.image && !facts.graph && !facts.feature_count && facts.vocabulary_size > 0,
          "{} cannot be served: it does not read text", name);
  require(facts.head != Head::token_classifier, "{} cannot be served: /predict has no form for labels of tokens", name);
  within(name, [&] { warm_up(model); });
  models_.push_back({name, model});
}

std::string Catalog::names(const Task* task) const {
  std::string list;
  for (const ServedModel& served : models_)
    if (!task || task->can(served.model.facts())) list += (list.empty() ? "" : ", ") + served.name;
  return list;
}

const ServedModel& Catalog::find(std::string_view name) const {
  const auto found = std::ranges::find(models_, name, &ServedModel::name);
  if (found != models_.end()) return *found;
  throw Refusal(not_found, fmt::format("there is no model {} here, only: {}", excerpt(name), names()));
}

const ServedModel& Catalog::choose(const Task& task, const std::optional<std::string>& name) const {
  const ServedModel* chosen = name ? &find(*name) : &models_.front();
  if (!name && models_.size() > 1) {
    const auto is_meant = [&](const ServedModel& served) { return task.is_purpose_of(served.model.facts()); };
    if (std::ranges::count_if(models_, is_meant) != 1) {
      const std::string able = names(&task);
      require(!able.empty(), "{} needs {}, and there is none here", task.path, task.needs);
      fail("'model' is missing, and must be one of: {}", able);
    }
    chosen = &*std::ranges::find_if(models_, is_meant);
  }
  require(task.can(chosen->model.facts()), "{} needs {}, and {} is none", task.path, task.needs, chosen->name);
  return *chosen;
}

std::string Catalog::describe(std::optional<std::string_view> name) const {
  const auto entry = [&](const ServedModel& served) {
    return JsonLine().add("id", served.name).add("object", "model").add("created", created_).add("owned_by", "weft");
  };
  if (name) return entry(find(*name)).text();
  std::vector<JsonLine> data(models_.size());
  std::ranges::transform(models_, data.begin(), entry);
  return JsonLine().add("object", "list").add("data", data).text();
}

void Catalog::require_health() const try {
  for (const ServedModel& served : models_) {
    if (!served.model.context().device().is_cuda()) continue;
    const std::lock_guard lock(served.model.context());
    served.model.wait();
  }
} catch (const Error& error) {
  throw Refusal(unavailable, fmt::format("the GPU has failed: {}", error.what()));
}

}  // namespace weft::serve
