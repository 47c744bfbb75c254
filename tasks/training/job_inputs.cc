// The labels come from the data, the head from the labels, and the limits on length from the model.
#include "weft/tasks/training/job_inputs.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "weft/formats/ascii.h"
#include "weft/formats/checksum.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/npy.h"
#include "weft/formats/token_stream.h"
#include "weft/models/yaml.h"
#include "weft/runtime/require.h"
#include "weft/tasks/loaded_model.h"
#include "weft/tasks/training/job_graph.h"
#include "weft/tasks/training/spellings.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t default_block_size = 1024;

std::optional<Head> classifier_for(Task task) {
  if (task == Task::classification) return Head::sequence_classifier;
  if (task == Task::token_classification) return Head::token_classifier;
  if (task == Task::node_classification) return Head::node_classifier;
  return task == Task::image_classification ? std::optional(Head::image_classifier) : std::nullopt;
}

void require_usable(const TrainingJob& job, const DataSource& source) {
  const Task task = job.training.task.value();
  std::error_code ignored;
  require(task == Task::image_classification || !fs::is_directory(source.path, ignored),
          "{}: is a folder, but {} reads a file", source.path, task);
  require(!is_token_file(source.path) || is_stream(job, source), "{}: only causal-lm and masked-lm read token files",
          source.path);
  require(source.target.empty() || task == Task::seq2seq || task == Task::causal_lm || task == Task::embedding,
          "{}: {} has no use for a file of targets", source.target, task);
}

/// Those of the checkpoint's own head, if it has one for this task.
std::vector<std::string> checkpoint_labels(const TrainingJob& job) {
  if (is_definition_file(job.model) || job.model_options.random_weights) return {};
  ModelOptions options = job.model_options;
  options.device = "cpu";
  options.dtype = f32;
  options.threads = 1;
  const Facts facts = Model::load(job.model, options).facts();
  return facts.head == classifier_for(job.training.task.value()) ? facts.labels : std::vector<std::string>();
}

/// Empty to keep the checkpoint's.
std::vector<std::string> choose_labels(const TrainingJob& job, const RecordExamples& records) {
  require(std::set(job.labels.begin(), job.labels.end()).size() == job.labels.size(), "labels: one is listed twice");
  require(job.labels.empty() || job.regression == (job.labels.size() == 1),
          "labels: regression has one label, and classification at least two, not {}", job.labels.size());
  if (!job.labels.empty()) return job.labels;
  const std::vector<std::string> own = checkpoint_labels(job);
  if (job.regression) return own.size() == 1 ? own : std::vector<std::string>{"score"};
  if (records.fits(own)) return {};
  std::vector<std::string> found = records.found_labels();
  require(found.size() > 1, "{}: has {} of the two or more labels that a classifier needs", job.train_data.path,
          found.size());
  require(own.size() != 1 || !records.has_numbers(),
          "{} gives one score, and classes would replace that head: keep it with `problem_type: regression`, or list "
          "the classes in `labels`",
          job.model);
  return found;
}

/// The same for labels that are the numbers below `classes`.
std::vector<std::string> choose_labels(const TrainingJob& job, int64_t classes) {
  require(job.labels.empty() || std::ssize(job.labels) >= classes, "labels: lists {}, but the data have {} classes",
          job.labels.size(), classes);
  if (!job.labels.empty() || std::ssize(checkpoint_labels(job)) == classes) return job.labels;
  std::vector<std::string> numbers;
  for (int64_t label = 0; label < classes; ++label) numbers.push_back(std::to_string(label));
  return numbers;
}

std::string listed(const std::vector<std::string>& labels) {
  const size_t shown = std::min<size_t>(labels.size(), 12);
  return fmt::format("{}{}", fmt::join(labels.begin(), labels.begin() + shown, ", "),
                     shown < labels.size() ? ", ..." : "");
}

DataSet check_data(const TrainingJob& job, const DataSource& source, std::unique_ptr<RecordExamples> records,
                   const std::optional<JobGraph>& graph, const Model& model, ThreadPool& pool,
                   const JobObserver& observer) {
  CollatorOptions collating = job.collating;
  std::shared_ptr<const Examples> examples;
  if (records) records->use_labels(model.facts().labels);
  if (graph) {
    examples = graph->examples(source, std::move(records), model);
  } else if (records) {
    if (!collating.max_length) collating.max_length = job.block_size;
    examples = std::move(records);
  } else {
    const std::optional<int64_t> positions = model.facts().max_positions;
    if (job.block_size) collating.max_length = job.block_size;
    if (!collating.max_length)
      collating.max_length = std::min(default_block_size, positions.value_or(default_block_size));
    require(!positions || collating.max_length <= *positions, "block_size is {}, but the model has {} positions",
            collating.max_length, positions.value_or(0));
    examples = open_stream(job, source.path, model, collating.max_length, pool, observer);
  }
  return {source.path, std::move(examples), model, collating, job, pool, observer};
}

/// The first row of each parameter tells checkpoints apart, without reading gigabytes.
uint32_t checksum_of_model(const TrainingJob& job, const Model& model) {
  uint32_t sum = 0;
  for (const auto& [name, tensor] : model.parameters()) {
    const Tensor row = tensor.shape.size() > 1 ? tensor.slice(0, 0, std::min<int64_t>(1, tensor.shape[0])) : tensor;
    const std::vector<float> values = row.values<float>();
    sum = checksum_of(std::as_bytes(std::span(values)), sum);
  }
  const fs::path name = job.model;
  const fs::path description = starts_from_type(job)      ? fs::path()
                               : is_definition_file(name) ? name
                                                          : name / "config.json";
  for (const fs::path& file : {description, job.model_options.definition})
    if (std::error_code ignored; fs::is_regular_file(file, ignored))
      sum = checksum_of(std::as_bytes(std::span(MappedFile(file).bytes())), sum);
  return sum;
}

}  // namespace

bool starts_from_type(const TrainingJob& job) {
  return job.model_options.random_weights && std::ranges::count(built_in_definitions(), job.model);
}

JobInputs open_inputs(const TrainingJob& job, ThreadPool& pool, const JobObserver& observer) {
  std::optional<JobGraph> graph;
  if (job.training.task == Task::node_classification) graph.emplace(job, observer);
  const auto read_records = [&](const DataSource& source) -> std::unique_ptr<RecordExamples> {
    if (source.path.empty() || (graph && is_array_file(source.path))) return nullptr;
    require_usable(job, source);
    return is_stream(job, source) ? nullptr : std::make_unique<RecordExamples>(job, source, observer);
  };
  auto training = read_records(job.train_data), evaluation = read_records(job.eval_data);
  require(!training || training->size() > 0, "{}: holds no example to learn from", job.train_data.path);

  StartOptions start{.task = job.training.task.value(), .tokenizer = job.tokenizer};
  const bool classifies = classifier_for(start.task).has_value();
  require(classifies || job.labels.empty(), "labels: {} has none", start.task);
  require(!job.regression || start.task == Task::classification,
          "problem_type: regression needs the task classification");
  if (classifies)
    start.labels = training ? choose_labels(job, *training) : choose_labels(job, graph ? graph->classes() : 0);
  if (graph) start.node_features = graph->feature_count();
  const Model model = starting_model(job.model, start, job.model_options);
  require(!job.merge_adapters || job.training.lora || !model.loaded()->network().adapters().layers.empty(),
          "merge_adapters needs lora, or a model that has adapters");
  if (const auto& labels = model.facts().labels; classifies && !job.regression)
    job.model_options.log(LogLevel::info, fmt::format("{} labels: {}", labels.size(), listed(labels)));

  if (graph) graph->place_features(model);
  JobInputs inputs{model, check_data(job, job.train_data, std::move(training), graph, model, pool, observer)};
  if (graph) inputs.of_graph = graph->recipe();
  require(
      job.batch_size != 1 || inputs.training.batch(std::array{int64_t{0}}, 0, pool).group != 2,
      "with a batch_size of 1 and no `negative`, an anchor has only its positive to choose, and nothing is learned");
  if (!job.eval_data.path.empty()) {
    inputs.evaluation = check_data(job, job.eval_data, std::move(evaluation), graph, model, pool, observer);
  } else if (job.validation_split_percentage > 0) {
    const int64_t all = inputs.training.size(), count = std::ceil(all * job.validation_split_percentage / 100);
    require(count < all, "validation_split_percentage leaves none of the {} examples to learn from", all);
    inputs.evaluation = inputs.training.take(count, is_stream(job, job.train_data));
  }
  if (inputs.evaluation && job.max_eval_samples && job.max_eval_samples < inputs.evaluation->size())
    inputs.evaluation = inputs.evaluation->take(job.max_eval_samples, false);
  return inputs;
}

Recipe recipe_of(const TrainingJob& job, const TrainOptions& options, const OrderOptions& order,
                 const JobInputs& inputs) {
  Recipe recipe = inputs.of_graph;
  const auto note = [&](const std::string& key, auto value) { recipe[key] = fmt::format("{}", std::move(value)); };
  note("task", options.task.value());
  note("model", fmt::format("{:08x}", checksum_of_model(job, inputs.model)));
  for (const auto& [key, value] : job.model_options.config)
    note("config." + key, trim(Yaml::parse(value, key).to_text()));
  note("dtype", job.model_options.dtype.value_or(inputs.model.context().device().is_cuda() ? bf16 : f32));
  note("seed", options.seed);
  note("labels", fmt::join(inputs.model.facts().labels, ", "));

  note("train_data", fmt::format("{} examples, {:08x}", inputs.training.size(), inputs.training.checksum()));
  note("block_size", job.block_size);
  note("max_length", job.collating.max_length);
  note("max_target_length", job.collating.max_target_length);
  note("mlm_probability", job.collating.mlm_probability);
  note("batch_size", order.batch_size);
  note("batch_tokens", order.batch_tokens);
  note("gradient_accumulation_steps", order.batches_per_step);
  note("shuffle", order.shuffle);
  note("dataloader_drop_last", order.drop_last);

  note("learning_rate", options.learning_rate);
  note("lr_scheduler_type", schedule_names.at(static_cast<size_t>(options.lr_scheduler_type)));
  note("warmup_steps", options.warmup_steps);
  // The other schedules do not depend on the end, so their jobs can be made longer.
  if (options.lr_scheduler_type == Schedule::linear || options.lr_scheduler_type == Schedule::cosine)
    note("max_steps", options.max_steps);
  note("optim", optim_names.at(static_cast<size_t>(options.optim)));
  note("adam_beta1", options.adam_beta1);
  note("adam_beta2", options.adam_beta2);
  note("adam_epsilon", options.adam_epsilon);
  note("momentum", options.momentum);
  note("weight_decay", options.weight_decay);
  note("max_grad_norm", options.max_grad_norm);
  note("label_smoothing_factor", options.label_smoothing_factor);
  note("similarity_scale", options.similarity_scale);
  if (options.dropout) note("dropout", *options.dropout);
  note("freeze", fmt::join(options.freeze, ", "));
  if (const auto& lora = options.lora) {
    note("lora.r", lora->r);
    note("lora.lora_alpha", lora->lora_alpha);
    note("lora.lora_dropout", lora->lora_dropout);
    note("lora.target_modules", fmt::join(lora->target_modules, ", "));
  }
  return recipe;
}

void require_same_recipe(const Recipe& saved, const Recipe& current) {
  const auto shown = [](const Recipe& recipe, const std::string& key) {
    return recipe.contains(key) && !recipe.at(key).empty() ? recipe.at(key) : "not set";
  };
  Recipe both = saved;
  both.insert(current.begin(), current.end());
  std::vector<std::string> changes;
  for (const auto& [key, value] : both)
    if (shown(saved, key) != shown(current, key))
      changes.push_back(fmt::format("{} has changed from '{}' to '{}'", key, shown(saved, key), shown(current, key)));
  require(changes.empty(), "cannot resume: {}", fmt::join(changes, "; "));
}

}  // namespace weft
