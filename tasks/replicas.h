// Copies of one model on several devices, which share out its requests.
#pragma once

#include <functional>
#include <mutex>
#include <utility>

#include "weft/tasks/model.h"

namespace weft {

/// The names in a list such as `cuda:0,cuda:1`, or else the one name.
std::vector<std::string> device_list(std::string_view devices);

class Replicas {
 public:
  /// Loads the model on each device that `options` list.
  Replicas(const std::string& name, const ModelOptions& options);

  const std::vector<Model>& models() const { return models_; }

  /// Calls `work(model, part, parts)` on up to `most` of the replicas that have the fewest calls in progress, all at
  /// once. Part 0 runs on the caller's thread. A failure or an interruption there interrupts the other parts.
  void run(size_t most, const std::function<void(const Model&, size_t part, size_t parts)>& work);

  /// The results of `task(replica, some items)`, in the order of the items. These are dealt out in turn, so that
  /// each replica gets its part of the long ones.
  template <class Item, class Task>
  auto share(const ListOf<Item>& items, const Task& task) {
    std::invoke_result_t<Task, Model, ListOf<Item>> results(items.size());
    run(items.size(), [&](const Model& model, size_t part, size_t parts) {
      ListOf<Item> own;
      for (size_t i = part; i < items.size(); i += parts) own.push_back(items[i]);
      for (size_t i = part; auto& result : task(model, own)) results[std::exchange(i, i + parts)] = std::move(result);
    });
    return results;
  }

  /// The result of `task(replica)`, for a call that is not cut.
  template <class Task>
  auto on_one(const Task& task) {
    std::invoke_result_t<Task, Model> result;
    run(1, [&](const Model& model, size_t, size_t) { result = task(model); });
    return result;
  }

 private:
  std::vector<Model> models_;
  std::mutex mutex_;
  std::vector<int> calls_;  // In progress, on each.
};

}  // namespace weft
