// Answers requests: checks the key, bounds the queue, runs the task, and counts.
#pragma once

#include <atomic>

#include "weft/tools/serve/catalog.h"

namespace weft::serve {

struct ServiceOptions {
  std::string api_key;              ///< Empty for none.
  int max_requests = 512;           ///< That wait for a model or run on one.
  size_t request_memory = 1 << 30;  ///< Of all that are in progress.
  Limits limits;
};

/// It has no queue of its own. Each request calls its model on its connection's thread, and the model batches them.
class Service {
 public:
  Service(Catalog catalog, ServiceOptions options) : catalog_(std::move(catalog)), options_(std::move(options)) {}

  Response answer(const Request& request);

 private:
  class Visit;

  Response route(const Request& request, Visit& visit);
  Response run(const Task& task, const Request& request, Visit& visit);

  Catalog catalog_;
  ServiceOptions options_;
  MemoryBudget memory_{options_.request_memory};
  Metrics metrics_;
  std::atomic<int> in_progress_ = 0;
};

}  // namespace weft::serve
