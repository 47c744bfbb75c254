// Keeps models under load from many threads, and throws at the first fault.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft::soak {

struct Options {
  /// Checkpoints of text, or definitions, which get random weights.
  std::vector<std::string> models = {
      "tests/data/tasks/embedder", "tests/data/tasks/classifier", "tests/data/tasks/tagger", "tests/data/tasks/ranker",
      "tests/data/tasks/gpt2",     "tests/data/tasks/bart",       "tests/data/models/llama", "tests/data/models/t5"};
  std::string device = "auto", dtype;
  int64_t requests = 1'000'000;
  int64_t samples = 10'000;  ///< About how many requests are compared with a fresh model's.
  /// After how many requests their sizes repeat. Each new size adds a plan to a cache, and with no end of rare ones
  /// those caches would take many millions of requests to fill.
  int64_t period = 20'000;
  uint64_t seed = 0;
  int callers = 8;
  int threads = 2;  ///< Of each model's pool.
};

void run(const Options& options);

}  // namespace weft::soak
