// The models that are served, and which of them does what.
#pragma once

#include <ctime>

#include "weft/tools/serve/call.h"

namespace weft::serve {

struct Task {
  std::string_view path;
  std::string_view needs;  ///< In words, what `can` asks of a model.
  bool (*can)(const Facts&);
  bool (*is_purpose_of)(const Facts&);  ///< Decides among several models, for a request that names none.
  Response (*run)(const Call&);
};

/// Null if no task has this path.
const Task* find_task(std::string_view path);

struct ServedModel {
  std::string name;
  Model model;
};

/// A request's `model` is only ever looked up here.
class Catalog {
 public:
  /// Runs the model once, so that no request waits for it to be compiled, or makes it read a file.
  void add(const std::string& name, const Model& model);

  const ServedModel& find(std::string_view name) const;
  const ServedModel& choose(const Task& task, const std::optional<std::string>& name) const;

  /// As OpenAI's /v1/models does: one model, or all.
  std::string describe(std::optional<std::string_view> name) const;
  /// Throws a Refusal if a GPU has failed, from which a process does not recover.
  void require_health() const;

 private:
  /// Of all models, or of those that can do `task`.
  std::string names(const Task* task = nullptr) const;

  std::vector<ServedModel> models_;
  std::time_t created_ = std::time(nullptr);
};

}  // namespace weft::serve
