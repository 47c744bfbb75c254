// The loop of a job: step, log, evaluate, save.
#include "weft/tasks/training/job.h"

#include <chrono>
#include <cmath>

#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/tasks/training/input_watch.h"
#include "weft/tasks/training/job_folder.h"
#include "weft/tasks/training/job_graph.h"
#include "weft/tasks/training/job_ranks.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t default_batch_size = 8;
constexpr double max_epochs = 1e6;

void require_valid(const TrainingJob& job) {
  require(job.training.task, "task is not set");
  require(!job.train_data.path.empty(), "train_data is not set");
  require(!job.output_dir.empty(), "output_dir is not set");
  require_graph_keys(job);
  require(!job.resume || !job.overwrite, "a job can resume or overwrite, not both");
  require(job.eval_data.path.empty() || job.validation_split_percentage == 0,
          "set eval_data or validation_split_percentage, not both");
  require(!job.eval_steps || !job.eval_data.path.empty() || job.validation_split_percentage > 0,
          "eval_steps needs eval_data or validation_split_percentage");
  require(!job.batch_tokens || job.training.task != Task::image_classification,
          "images are batched by batch_size, not batch_tokens");
  require(job.images_within.empty() || job.training.task == Task::image_classification,
          "images_within is for the task image-classification");
  require(job.gradient_accumulation_steps > 0, "gradient_accumulation_steps must be 1 or more");
  require(job.num_train_epochs > 0 && job.num_train_epochs <= max_epochs,
          "num_train_epochs must be above 0, and at most {}", max_epochs);
  require(job.warmup_ratio >= 0 && job.warmup_ratio <= 1, "warmup_ratio must be from 0 to 1");
  require(
      std::min({job.training.max_steps, job.block_size, job.batch_size, job.batch_tokens, job.eval_batch_size,
                job.max_eval_samples, job.logging_steps, job.eval_steps, job.save_steps, job.save_total_limit}) >= 0,
      "a count of steps, examples or tokens is negative");
}

OrderOptions training_order(const TrainingJob& job) {
  return {.batch_size = job.batch_size || job.batch_tokens ? job.batch_size : default_batch_size,
          .batch_tokens = job.batch_tokens,
          .batches_per_step = job.gradient_accumulation_steps,
          .shuffle = job.shuffle,
          .drop_last = job.dataloader_drop_last,
          .seed = job.training.seed};
}

TrainOptions with_schedule(const TrainingJob& job, DataOrder& order) {
  TrainOptions options = job.training;
  if (!options.max_steps) options.max_steps = order.steps_in(job.num_train_epochs);
  if (!options.warmup_steps) options.warmup_steps = std::ceil(options.max_steps * job.warmup_ratio);
  return options;
}

bool is_multiple(int64_t step, int64_t period) { return period > 0 && step % period == 0; }

class Run {
 public:
  Run(const TrainingJob& job, const JobObserver& observer)
      : job_(job),
        observer_(observer),
        ranks_(ranks_of(job)),
        folder_(job),
        pool_(job.model_options.threads),
        inputs_(open_inputs(job, pool_, observer)),
        order_(inputs_.training.tokens(), training_order(job)),
        options_(with_schedule(job, order_)),
        state_{recipe_of(job, options_, training_order(job), inputs_)},
        trainer_(inputs_.model, options_) {}

  bool run() {
    folder_.begin(trainer_, state_);
    require_same_job(job_, inputs_, steps(), state_);
    require(step() <= steps(), "cannot resume: the checkpoint is of step {}, but the job ends at step {}", step(),
            steps());
    inform(fmt::format("training on {} for {} steps, with {} examples", inputs_.model.context().device(), steps(),
                       inputs_.training.size()));
    if (ranks_.size() > 1) inform(fmt::format("{} ranks share each batch", ranks_.size()));
    observer_.on_start();
    if (state_.unlogged > 0 && logs_at(step())) report();  // A stop has cut this step's evaluation short.
    if (!take_steps()) return false;
    save();
    folder_.publish(inputs_.model);
    folder_.prune();
    inform(fmt::format("saved the model in {}", job_.output_dir));
    return true;
  }

 private:
  struct Queued {
    DataPosition after;
    int64_t work = 0;  ///< Tokens or images.
  };

  int64_t step() const { return state_.last.step; }
  int64_t steps() const { return options_.max_steps; }
  bool saves_at(int64_t step) const { return step == steps() || is_multiple(step, job_.save_steps); }
  bool evaluates_at(int64_t step) const {
    return inputs_.evaluation && (step == steps() || is_multiple(step, job_.eval_steps));
  }
  bool logs_at(int64_t step) const {
    return step == steps() || evaluates_at(step) || is_multiple(step, job_.logging_steps) ||
           (step == 1 && job_.logging_first_step);
  }
  bool stopping() { return stopping_ = stopping_ || ranks_.max(observer_.should_stop()) > 0; }
  void inform(const std::string& message) const { job_.model_options.log(LogLevel::info, message); }

  /// Returns whether all are taken and logged.
  bool take_steps() {
    Prefetcher feed(inputs_.training, order_, pool_, options_.seed, share_of_steps(job_, inputs_.training.tokens()),
                    state_.position);
    // A GPU gets its next step before the last one is waited for.
    const int64_t ahead = inputs_.model.context().device().is_cuda() ? 1 : 0;
    started_ = Clock::now();
    while (trainer_.steps() < steps() && !stopping()) {
      const Clock::time_point asked = Clock::now();
      const PreparedStep prepared = feed.next();
      const Clock::duration waited = Clock::now() - asked;
      Queued& queued = queued_.emplace_back(Queued{prepared.after});
      for (const Batch& batch : prepared.batches)
        queued.work += batch.pixels.data ? batch.pixels.shape[0] : batch.tokens();
      queued.work = std::llround(ranks_.sum(static_cast<double>(queued.work)));
      trainer_.queue(prepared.batches);
      const int64_t newest = trainer_.steps();
      collect_down_to(saves_at(newest) || evaluates_at(newest) ? 0 : ahead);
      if (const auto share = input_watch_.add(Clock::now() - asked, waited))
        job_.model_options.log(LogLevel::warning,
                               fmt::format("the input is the limit: the job waits for its batches {:.0f}% of the time; "
                                           "give it more CPU threads, a faster disk, or smaller images or fanouts",
                                           100 * *share));
      if (saves_at(newest)) save();
    }
    collect_down_to(0);
    if (step() == steps() && state_.unlogged == 0) return true;
    if (step() > 0) save();
    folder_.prune();
    inform(fmt::format("stopped after step {}; go on with --resume", step()));
    return false;
  }

  void collect_down_to(int64_t count) {
    while (trainer_.queued() > count) {
      try {
        state_.last = trainer_.collect();
      } catch (const Error& error) {
        give_up(error);
      }
      // Only now is the newest checkpoint known to give a finite loss.
      if (std::exchange(just_saved_, false)) folder_.prune();
      state_.position = queued_.front().after;
      state_.loss_sum += state_.last.loss;
      ++state_.unlogged;
      show_progress(queued_.front().work);
      queued_.pop_front();
      if (logs_at(step())) report();
    }
  }

  void show_progress(int64_t work) {
    const double seconds = std::chrono::duration<double>(Clock::now() - started_).count();
    work_ += work;
    ++timed_steps_;
    const Facts& facts = inputs_.model.facts();
    const std::string_view unit = facts.image ? "images" : facts.graph ? "nodes" : "tokens";
    observer_.on_step(
        {step(), steps(), state_.last.loss, unit, work_ / seconds, seconds / timed_steps_ * (steps() - step())});
    if (std::exchange(is_warm_, true)) return;
    // The first step also plans and loads, which says nothing about the others.
    started_ = Clock::now();
    work_ = timed_steps_ = 0;
  }

  void report() {
    StepLog entry{step(), static_cast<float>(state_.loss_sum / state_.unlogged), state_.last.learning_rate,
                  state_.last.grad_norm, state_.position.epoch + 1.0 * state_.position.taken / inputs_.training.size()};
    if (evaluates_at(step())) {
      entry.evaluation = evaluate(inputs_.evaluation.value());
      if (!entry.evaluation) return;
      const Head head = inputs_.model.facts().head;
      if (options_.task != Task::embedding && (head == Head::language_model || head == Head::masked_lm))
        entry.perplexity = std::exp(entry.evaluation->loss);
    }
    state_.loss_sum = 0;
    state_.unlogged = 0;
    folder_.log(entry);
    observer_.on_log(entry);
  }

  /// Nothing if the job is stopped meanwhile.
  std::optional<Evaluation> evaluate(const DataSet& data) {
    const OrderOptions like = training_order(job_);
    DataOrder order(data.tokens(), job_.eval_batch_size ? OrderOptions{job_.eval_batch_size}
                                                        : OrderOptions{like.batch_size, like.batch_tokens});
    Prefetcher feed(data, order, pool_, options_.seed, share_of_steps(job_, data.tokens()));
    Evaluation total;
    for (DataPosition position; position.epoch == 0;) {
      if (stopping()) return std::nullopt;
      observer_.on_activity(fmt::format("evaluating: {} of {} examples", position.taken, data.size()));
      const PreparedStep prepared = feed.next();
      try {
        for (const Batch& batch : prepared.batches) total += trainer_.evaluate(batch);
      } catch (const Error& error) {
        give_up(error, fmt::format("evaluating after step {}: ", step()));
      }
      position = prepared.after;
    }
    return combined(ranks_, total);
  }

  [[noreturn]] void give_up(const Error& error, std::string_view place = {}) const {
    folder_.draw_curve();
    name_last_checkpoint(error, place);
  }

  [[noreturn]] void name_last_checkpoint(const Error& error, std::string_view place = {}) const {
    const std::string message = fmt::format("{}{}; {}", place, error.what(), folder_.last_checkpoint());
    if (is_out_of_memory(error)) throw OutOfMemory(message);
    throw Error(message);
  }

  void save() {
    observer_.on_activity("saving");
    try {
      folder_.save(inputs_.model, trainer_, state_);
    } catch (const Error& error) {
      name_last_checkpoint(error);
    }
    just_saved_ = true;
  }

  const TrainingJob& job_;
  const JobObserver& observer_;
  Ranks ranks_;
  JobFolder folder_;
  ThreadPool pool_;
  JobInputs inputs_;
  DataOrder order_;
  TrainOptions options_;
  JobState state_;
  Trainer trainer_;

  std::deque<Queued> queued_;
  InputWatch input_watch_;
  bool stopping_ = false, just_saved_ = false, is_warm_ = false;
  Clock::time_point started_;
  int64_t work_ = 0, timed_steps_ = 0;
};

template <class Result, class... Arguments>
void make_callable(std::function<Result(Arguments...)>& callback) {
  if (!callback) callback = [](Arguments...) { return Result(); };
}

}  // namespace

std::string StepLog::json() const {
  std::string line = fmt::format(R"({{"step": {}, "loss": {}, "learning_rate": {}, "grad_norm": {}, "epoch": {:.6g})",
                                 step, loss, learning_rate, grad_norm, epoch);
  const auto add = [&](std::string_view key, std::optional<float> value) {
    if (value) line += fmt::format(R"(, "{}": {})", key, std::isfinite(*value) ? fmt::to_string(*value) : "null");
  };
  if (evaluation) {
    add("eval_loss", evaluation->loss);
    add("eval_perplexity", perplexity);
    add("eval_accuracy", evaluation->accuracy);
  }
  return line + "}\n";
}

bool train(const TrainingJob& given, const JobObserver& watching) try {
  require_valid(given);
  TrainingJob job = given;
  job.model_options.seed = job.training.seed;
  JobObserver observer = watching;
  take_place(job, observer);
  const cuda::DeviceScope device = stay_on_device(job);
  std::apply([](auto&... callbacks) { (make_callable(callbacks), ...); },
             std::tie(job.model_options.log, observer.on_activity, observer.on_start, observer.on_step, observer.on_log,
                      observer.should_stop));
  return Run(job, observer).run();
} catch (const std::filesystem::filesystem_error& error) {
  fail("{}: {}", error.path2().empty() ? error.path1() : error.path2(), error.code().message());
} catch (...) {
  rethrow_translated();
}

}  // namespace weft
