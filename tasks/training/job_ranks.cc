// Every rank walks the same order of the data, so the job's batches do not depend on how many ranks there are.
#include "weft/tasks/training/job_ranks.h"

#include <numeric>
#include <thread>

#include "weft/runtime/cpu_limit.h"
#include "weft/runtime/require.h"
#include "weft/tasks/replicas.h"

namespace weft {
namespace {

std::string local_device(const std::string& wanted, const RankPlace& place) {
  if (const std::vector<std::string> listed = device_list(wanted); listed.size() > 1) {
    require(std::ssize(listed) == place.local_size,
            "{} devices need as many ranks on this machine, not {}: start the job with `mpirun -n {}`", listed.size(),
            place.local_size, listed.size());
    return listed[place.local_rank];
  }
  // A launcher may show each rank its own GPU alone.
  const bool chooses = place.local_rank > 0 && (wanted == "auto" || wanted == "cuda");
  return chooses && cuda::obstacle(Device::cuda(1)).empty() ? to_string(Device::cuda(place.local_rank)) : wanted;
}

/// The examples whose middle token lies in this rank's part of the batch.
std::vector<int64_t> share_of(const std::vector<int64_t>& batch, const std::vector<int32_t>& tokens,
                              const RankPlace& place) {
  const auto cost = [&](int64_t example) { return std::max<int64_t>(tokens[example], 1); };
  const int64_t total = std::transform_reduce(batch.begin(), batch.end(), int64_t{0}, std::plus(), cost);
  std::vector<int64_t> share;
  for (int64_t before = 0; const int64_t example : batch) {
    if ((2 * before + cost(example)) * place.size / (2 * total) == place.rank) share.push_back(example);
    before += cost(example);
  }
  return share;
}

}  // namespace

void take_place(TrainingJob& job, JobObserver& observer) {
  const RankPlace place = ranks_of(job).place();
  ModelOptions& options = job.model_options;
  options.device = local_device(options.device, place);
  if (place.local_size > 1 && options.threads == 0) {
    const double cpus = std::thread::hardware_concurrency(), shared = std::min(cpus, cpu_quota().value_or(cpus));
    options.threads = std::clamp(static_cast<int>(shared) / place.local_size, 1, usable_cpus());
  }
  if (place.rank > 0) {
    options.log = {};
    options.progress = {};
    observer = {.on_start = observer.on_start, .should_stop = observer.should_stop};
  } else if (job.training.task == Task::embedding && job.gradient_accumulation_steps % place.size && options.log) {
    options.log(LogLevel::warning, fmt::format("ranks share out whole batches for embedding, so some will wait; make "
                                               "gradient_accumulation_steps a multiple of {}",
                                               place.size));
  }
}

cuda::DeviceScope stay_on_device(const TrainingJob& job) {
  const std::string& name = job.model_options.device;
  const Device device = name == "auto" ? Device::cpu() : Device::parse(name);
  // Loading the model says what is wrong with one that cannot be used.
  return cuda::DeviceScope(device.is_cuda() && cuda::obstacle(device).empty() ? device : Device::cpu());
}

std::function<void(StepExamples&)> share_of_steps(const TrainingJob& job, const std::vector<int32_t>& tokens) {
  const bool whole = job.training.task == Task::embedding;
  return [&tokens, whole, place = ranks_of(job).place()](StepExamples& step) {
    // The turn follows from the place in the data, so that it is the same after a resume.
    int64_t turn = step.after.taken / std::max<int64_t>(1, std::ssize(step.batches.at(0)));
    for (std::vector<int64_t>& batch : step.batches) {
      if (!whole)
        batch = share_of(batch, tokens, place);
      else if (turn++ % place.size != place.rank)
        batch.clear();
    }
    std::erase(step.batches, std::vector<int64_t>());
  };
}

void require_same_job(const TrainingJob& job, const JobInputs& inputs, int64_t steps, const JobState& state) {
  const Ranks ranks = ranks_of(job);
  const auto require_same = [&](std::string_view what, const std::string& own) {
    const std::string leaders = ranks.broadcast(own);
    require(own == leaders, "rank {} has '{}' as its {}, but rank 0 has '{}'; all must see the same files and options",
            ranks.rank(), own, what, leaders);
  };
  require_same("count of settings", std::to_string(state.recipe.size()));
  for (const auto& [key, value] : state.recipe) require_same(key, value);
  require_same("step to go on from", std::to_string(state.last.step));
  // A job may resume with these changed, so the recipe lacks them. But they decide when ranks wait for each other.
  const std::optional<DataSet>& held = inputs.evaluation;
  require_same("eval_data", held ? fmt::format("{} examples, {:08x}", held->size(), held->checksum()) : "none");
  require_same("eval_batch_size", std::to_string(job.eval_batch_size));
  require_same("eval_steps", std::to_string(job.eval_steps));
  require_same("save_steps", std::to_string(job.save_steps));
  require_same("max_steps", std::to_string(steps));
  ranks.wait_for_all();
}

Evaluation combined(const Ranks& ranks, const Evaluation& own) {
  constexpr double none = -1;
  const std::vector<double> losses = ranks.gather(own.loss), labels = ranks.gather(static_cast<double>(own.labels)),
                            accuracies = ranks.gather(own.accuracy.value_or(none));
  Evaluation all;
  for (int rank = 0; rank < ranks.size(); ++rank)
    all += {losses[rank], static_cast<int64_t>(labels[rank]),
            accuracies[rank] == none ? std::nullopt : std::optional(accuracies[rank])};
  return all;
}

}  // namespace weft
