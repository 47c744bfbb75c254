// Everything is made under a hidden name and then renamed, and is renamed away before it is removed.
#include "weft/tasks/training/job_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "weft/formats/confinement.h"
#include "weft/formats/folder.h"
#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/tasks/training/job_curve.h"
#include "weft/tasks/training/job_inputs.h"
#include "weft/tasks/training/job_ranks.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int format_version = 1;
// The manifest marks a folder as a job's, and lists the files of its final model.
constexpr std::string_view manifest_name = "weft_job.json", metrics_name = "metrics.jsonl", curve_name = "loss.svg";
constexpr std::string_view state_name = "job_state.json", trainer_name = "trainer_state.safetensors";
constexpr std::string_view checkpoint_prefix = "checkpoint-", temporary_prefix = ".weft-";

std::vector<std::string> names_if_any(const fs::path& folder) {
  return fs::exists(folder) ? names_in(folder) : std::vector<std::string>();
}

/// A folder is a model once it has this file.
bool is_config(const std::string& name) { return name == "config.json" || name == "adapter_config.json"; }

Json read_versioned(const fs::path& file) {
  Json json = read_json(file);
  within(file.native(), [&] {
    const int version = field<int>(json, "version");
    require(version == format_version, "has version {}, but this Weft reads version {}", version, format_version);
  });
  return json;
}

void sync(const fs::path& folder) {
  const File file(folder, O_RDONLY | O_DIRECTORY);
  file.check(fsync(file.descriptor()) == 0 || errno == EINVAL, "write");
}

}  // namespace

JobFolder::JobFolder(const TrainingJob& job)
    : job_(job), ranks_(ranks_of(job)), path_(without_final_slash(job.output_dir)) {
  if (ranks_.leads()) require_permission();
}

void JobFolder::require_permission() {
  require(!fs::exists(path_) || fs::is_directory(path_), "{}: is not a folder", path_);
  const std::vector<std::string> names = names_if_any(path_);
  require(names.empty() || job_.overwrite || job_.resume,
          "{}: exists already; go on with `weft train --resume`, or start anew with --overwrite", path_);
  const bool is_ours = fs::exists(path_ / manifest_name);
  if (is_ours) {
    const Json manifest = read_versioned(path_ / manifest_name);
    within((path_ / manifest_name).native(), [&] {
      published_ = field<std::vector<std::string>>(manifest, "model_files");
      for (const fs::path name : published_)
        require(stays_inside(name) && name == name.filename() && name != ".",
                "'{}' is no name of a file in this folder", name);
    });
  }
  require_inputs_elsewhere();
  for (const std::string& name : names) {
    bool is_in_the_way = (is_config(name) || name == "model.safetensors") && !std::ranges::count(published_, name);
    is_in_the_way |= !is_ours && (name == metrics_name || name == curve_name || name.starts_with(checkpoint_prefix));
    require(!is_in_the_way,
            "{}: no training job wrote this, so none replaces it; move it, or choose another output_dir", path_ / name);
  }
}

void JobFolder::require_inputs_elsewhere() const {
  std::vector<fs::path> replaced{path_ / metrics_name};
  for (const std::string& name : published_) replaced.push_back(path_ / name);
  for (const auto& [step, checkpoint] : checkpoints()) replaced.push_back(checkpoint);
  for (const fs::path& input : {fs::path(starts_from_type(job_) ? "" : job_.model), fs::path(job_.tokenizer),
                                fs::path(job_.model_options.base_model), job_.model_options.definition,
                                job_.train_data.path, job_.train_data.target, job_.eval_data.path,
                                job_.eval_data.target, job_.graph, job_.features, job_.node_labels}) {
    if (std::error_code ignored; !fs::exists(input, ignored) || fs::is_other(input)) continue;
    const bool is_at_risk =
        std::ranges::any_of(replaced, [&](const fs::path& entry) { return leads_into(input, entry); });
    require(!is_at_risk && !(fs::exists(path_) && fs::equivalent(input, path_)),
            "{}: the job reads this, and would replace it; choose another output_dir", input);
  }
}

std::map<int64_t, fs::path> JobFolder::checkpoints() const {
  std::map<int64_t, fs::path> found;
  for (const std::string& name : names_if_any(path_)) {
    if (!name.starts_with(checkpoint_prefix)) continue;
    int64_t step = 0;
    std::from_chars(name.data() + checkpoint_prefix.size(), name.data() + name.size(), step);
    // A user's copy, such as checkpoint-500-best, is not ours.
    if (name == fmt::format("{}{}", checkpoint_prefix, step) && fs::exists(path_ / name / state_name))
      found[step] = path_ / name;
  }
  return found;
}

void JobFolder::begin(Trainer& trainer, JobState& state) {
  if (!ranks_.leads()) {
    ranks_.wait_for_all();  // The leader has taken the folder.
    if (const auto found = checkpoints(); job_.resume && !found.empty())
      restore(found.rbegin()->second, trainer, state);
    return;
  }
  fs::create_directories(path_);
  const bool is_taken =
      flock(lock_.emplace(path_, O_RDONLY | O_DIRECTORY).descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  require(!is_taken, "{}: another job is writing to it", path_);
  require_permission();  // Loading took a while.

  const auto found = checkpoints();
  if (job_.resume && !found.empty()) {
    restore(found.rbegin()->second, trainer, state);
  } else if (job_.resume) {
    require(published_.empty(), "{}: holds a finished model, but no checkpoint to go on from", path_);
    job_.model_options.log(LogLevel::warning, fmt::format("{}: has no checkpoint, so the job starts at step 1", path_));
  } else {
    for (const auto& [step, checkpoint] : found) remove(checkpoint);
    unpublish();
    fs::remove(path_ / curve_name);
  }
  for (const std::string& name : names_if_any(path_))
    if (name.starts_with(temporary_prefix) && name.ends_with(".tmp")) remove_whole(path_ / name);
  write_manifest();
  write_atomically(path_ / metrics_name, true, metrics_);
  metrics_file_.emplace(path_ / metrics_name, O_WRONLY | O_APPEND);
  ranks_.wait_for_all();
}

void JobFolder::restore(const fs::path& checkpoint, Trainer& trainer, JobState& state) {
  const Json saved = read_versioned(checkpoint / state_name);
  within((checkpoint / state_name).native(), [&] {
    Recipe recipe;
    for (const auto& entry : field(saved, "recipe").items()) recipe[entry.key()] = as<std::string>(entry.value());
    require_same_recipe(recipe, state.recipe);
    state.position = {field<int64_t>(saved, "epoch"), field<int64_t>(saved, "examples_taken")};
    state.last = {field<int64_t>(saved, "step"), field<float>(saved, "loss"), field<double>(saved, "learning_rate"),
                  field<float>(saved, "grad_norm")};
    state.loss_sum = field<double>(saved, "loss_sum");
    state.unlogged = field<int64_t>(saved, "unlogged_steps");
    for (const int64_t count : {state.position.epoch, state.unlogged})
      require(count >= 0 && count <= state.last.step, "its counts do not fit step {}", state.last.step);
  });
  trainer.load_state(checkpoint / trainer_name);
  require(trainer.steps() == state.last.step, "{}: its files are of different steps", checkpoint);
  metrics_ = MappedFile(checkpoint / metrics_name).bytes();
  // Only the next checkpoint would read them, and then end the job.
  if (!metrics_.empty()) within((checkpoint / metrics_name).native(), [&] { loss_curve("", metrics_); });
  job_.model_options.log(LogLevel::info, fmt::format("going on from {}", checkpoint));
}

void JobFolder::log(const StepLog& entry) {
  if (!ranks_.leads()) return;
  const std::string line = entry.json();
  metrics_file_.value().write(line);
  metrics_ += line;
}

void JobFolder::draw_curve() const {
  if (!ranks_.leads()) return;
  const std::string title =
      fmt::format("{}, {}", fs::exists(job_.model) ? fs::canonical(job_.model).filename().native() : job_.model,
                  job_.training.task.value());
  if (!metrics_.empty()) write_atomically(path_ / curve_name, true, loss_curve(title, metrics_));
}

void JobFolder::save(const Model& model, const Trainer& trainer, const JobState& state) const {
  if (!ranks_.leads() || checkpoints().contains(state.last.step)) return;
  const Json saved = {{"version", format_version},
                      {"step", state.last.step},
                      {"loss", state.last.loss},
                      {"learning_rate", state.last.learning_rate},
                      {"grad_norm", state.last.grad_norm},
                      {"epoch", state.position.epoch},
                      {"examples_taken", state.position.taken},
                      {"loss_sum", state.loss_sum},
                      {"unlogged_steps", state.unlogged},
                      {"recipe", state.recipe}};
  StagedFolder staged(path_);
  model.save(staged.path());
  trainer.save_state(staged.path() / trainer_name);
  write_atomically(staged.path() / metrics_name, false, metrics_);
  write_json(staged.path() / state_name, saved);
  staged.commit(path_ / fmt::format("{}{}", checkpoint_prefix, state.last.step), false);
  sync(path_);
  draw_curve();
}

std::string JobFolder::last_checkpoint() const {
  const auto found = checkpoints();
  return found.empty() ? "no checkpoint was saved" : "the last checkpoint is " + found.rbegin()->second.native();
}

void JobFolder::prune() const {
  if (!ranks_.leads() || job_.save_total_limit == 0) return;
  for (auto found = checkpoints(); std::ssize(found) > job_.save_total_limit; found.erase(found.begin()))
    remove(found.begin()->second);
}

void JobFolder::publish(const Model& model) {
  if (!ranks_.leads()) return;
  const StagedFolder staged(path_);
  model.save(staged.path(), {.merge_adapters = job_.merge_adapters});
  unpublish();
  std::vector<std::string> names = names_in(staged.path());
  for (const std::string& name : names)
    require(!fs::exists(fs::symlink_status(path_ / name)),
            "{}: no training job wrote this, so none replaces it; move it, and finish with --resume", path_ / name);
  std::stable_partition(names.begin(), names.end(), std::not_fn(is_config));
  published_ = names;
  write_manifest();
  for (const std::string& name : names) fs::rename(staged.path() / name, path_ / name);
  sync(path_);
  draw_curve();
}

void JobFolder::unpublish() {
  for (; !published_.empty(); published_.pop_back()) remove_whole(path_ / published_.back());
  write_manifest();
}

void JobFolder::write_manifest() const {
  write_json(path_ / manifest_name, {{"version", format_version}, {"model_files", published_}});
}

void JobFolder::remove(const fs::path& entry) const {
  const fs::path doomed = path_ / fmt::format("{}removed.tmp", temporary_prefix);
  remove_whole(doomed);
  fs::rename(entry, doomed);
  remove_whole(doomed);
}

}  // namespace weft
