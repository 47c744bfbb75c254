// The load comes in rounds. While one runs, models are loaded afresh to check the samples of the one before. Memory is
// measured in between.
#include "tests/soak/soak.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <utility>

#include "tests/soak/comparison.h"
#include "tests/soak/memory_log.h"
#include "weft/runtime/require.h"
#include "weft/runtime/split_mix.h"
#include "weft/tasks/loaded_model.h"

namespace weft::soak {
namespace {

/// Before about so many, the models are still filling their caches of plans.
constexpr int64_t periods_to_level_off = 25;
/// These make ten rounds, and so two baselines.
constexpr int64_t fewest_to_judge = 50'000;

struct Sample {
  Request request;
  std::vector<Answer> answers;
};

struct Counts {
  int64_t requests = 0, streamed = 0, thrown = 0, inputs = 0, failed = 0, cancelled = 0;
};

class Soak {
 public:
  explicit Soak(const Options& options) : options_(options) {}

  void run() {
    const int64_t rounds = std::clamp<int64_t>(options_.requests / 5000, 1, 20);
    memory_.add(0, models_);
    for (int64_t round = 0; round < rounds; ++round) {
      const int64_t end = options_.requests * (round + 1) / rounds;
      // A surge before the first baseline grows the buffers, and one after it fills the caches of plans. Ordinary
      // requests would do both only very slowly.
      const bool has_baseline = round == rounds / 10 - 1,
                 surges = rounds >= 10 && (has_baseline || round == rounds / 10);
      run_round(options_.requests * round / rounds, end, surges);
      memory_.add(end, models_);
      if (has_baseline || round == rounds - 1) take_baseline();
    }
    print_counts();
    comparison_.conclude();
    if (const int64_t enough = std::max(fewest_to_judge, periods_to_level_off * options_.period);
        options_.requests >= enough)
      memory_.require_level();
    else
      fmt::print("Memory is not judged in fewer than {} requests.\n", enough);
  }

 private:
  std::vector<Model> load() const {
    ModelOptions options{.device = options_.device, .threads = options_.threads};
    if (!options_.dtype.empty()) options.dtype = parse_dtype(options_.dtype);
    std::vector<Model> models;
    for (const std::string& name : options_.models) {
      options.random_weights = name.ends_with(".yaml");
      models.push_back(Model::load(name, options));
    }
    return models;
  }

  std::string describe(const Request& request) const {
    return fmt::format("request {} ({} on {})", request.number, kind_names[static_cast<int>(request.kind)],
                       options_.models[request.model]);
  }

  /// Threads keep meeting in new batches, whose plans would hide a small leak. So this swaps all plans for those of a
  /// fixed set of requests.
  void take_baseline() {
    compare(std::exchange(samples_, {}));
    // On a GPU the heap stays near its peak when plans are dropped, so a test of Batching shows that they leak nothing.
    // Of replicas, only the first is within reach.
    if (models_.front().context().device().is_cuda() || models_.front().replicas() > 1) return;
    for (const Model& model : models_) {
      const std::lock_guard lock(model.context());
      Executor& executor = model.loaded()->executor();
      executor.reserve("soak", executor.reserved("soak") + 1);  // Any growth of state outdates every plan.
    }
    for (int64_t number = 0; number < 1000; ++number) {
      const Request request(models_, options_.seed, number, options_.period);
      call_alone(models_[request.model], request, 0);
    }
    memory_.add_baseline(models_);
  }

  void run_round(int64_t begin, int64_t end, bool surge) {
    const std::vector<Sample> earlier = std::exchange(samples_, {});
    std::atomic<int64_t> next = begin;
    std::vector<std::future<void>> callers;
    callers.reserve(options_.callers);
    for (int caller = 0; caller < options_.callers; ++caller)
      callers.push_back(std::async(std::launch::async, [&] {
        for (int64_t number = next++; number < end; number = next++)
          serve({models_, options_.seed, number, options_.period, surge});
      }));
    compare(earlier);
    for (std::future<void>& caller : callers) caller.get();
  }

  void serve(Request request) {
    const Model& model = models_[request.model];
    std::vector<Answer> answers = within(describe(request), [&] { return call(model, request, canceller_); });

    const std::lock_guard lock(mutex_);
    Counts& counts = counts_[{model.facts().structure == Structure::encoder_decoder, request.kind}];
    ++counts.requests, counts.streamed += request.streams, counts.thrown += answers.empty();
    counts.inputs += std::ssize(request.prompts);
    for (const Answer& answer : answers) counts.failed += !answer.error.empty(), counts.cancelled += answer.cancelled;
    if (split_mix(0, request.number) % options_.requests < options_.samples)
      samples_.push_back({std::move(request), std::move(answers)});
  }

  void compare(std::span<const Sample> samples) {
    const std::vector<Model> fresh = load();
    for (const Sample& sample : samples)
      for (size_t i = 0; i < sample.answers.size(); ++i)
        within(fmt::format("{}, input {}", describe(sample.request), i),
               [&] { comparison_.add(fresh[sample.request.model], sample.request, i, sample.answers[i]); });
  }

  void print_counts() const {
    constexpr std::string_view row = "{:<17} {:>9} {:>9} {:>7} {:>9} {:>7} {:>10}\n";
    fmt::print("\n");
    fmt::print(row, "", "requests", "streamed", "thrown", "inputs", "failed", "cancelled");
    for (const auto& [key, counts] : counts_)
      fmt::print(row, fmt::format("{}{}", key.first ? "seq2seq " : "", kind_names[static_cast<int>(key.second)]),
                 counts.requests, counts.streamed, counts.thrown, counts.inputs, counts.failed, counts.cancelled);
  }

  const Options& options_;
  const std::vector<Model> models_ = load();
  Canceller canceller_;
  Comparison comparison_;
  MemoryLog memory_;

  std::mutex mutex_;
  std::map<std::pair<bool, Kind>, Counts> counts_;  // By whether the model has an encoder and a decoder.
  std::vector<Sample> samples_;                     // Of the latest round.
};

}  // namespace

void run(const Options& options) { Soak(options).run(); }

}  // namespace weft::soak
