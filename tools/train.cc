// `weft train`: the keys of a job file, each of which is an option of the command too.
#include "weft/tasks/training/job_inputs.h"
#include "weft/tools/console.h"
#include "weft/tools/model_command.h"
#include "weft/tools/stop_signal.h"
#include "weft/tools/train_display.h"

namespace weft::tools {
namespace {

constexpr double unbounded = 1e15;

class Training : public ModelCommand {
 public:
  Training() : ModelCommand("train", "", "") {
    add("--resume", job_.resume, "Go on from the last checkpoint in output_dir");
    add("--overwrite,--overwrite-output-dir", job_.overwrite, "Replace what an earlier job wrote in output_dir");
    add("--json", json_, "Print one JSON object for each logged step");
    add_subject();
    add_data();
    add_graph();
    add_batches();
    add_optimizer();
    add_output();
    add_model_options();
    // A job has these under other keys or with another meaning, or cannot have them.
    std::erase_if(options, [](const Option& o) {
      return o.group == "Model" && (o.name == "--batch-tokens" || o.name == "--seed" || o.name == "--quantize");
    });
    std::ranges::find(options, "--dtype", &Option::name)->help =
        "By default f32 on the CPU, and bf16 on the GPU; not f16";
  }

  int run() override {
    const std::initializer_list<std::pair<std::string_view, bool>> needed{{"model", !job_.model.empty()},
                                                                          {"task", job_.training.task.has_value()},
                                                                          {"train_data", !job_.train_data.path.empty()},
                                                                          {"output_dir", !job_.output_dir.empty()}};
    for (const auto& [key, is_set] : needed) require_usage(is_set, "the job has no '{}'", key);
    for (const std::string key : {"train_data", "eval_data"})
      require_usage(sides_[key + ".source"] == sides_[key + ".target"], "{} needs both a source and a target", key);
    require_usage(!job_.resume || !job_.overwrite, "give --resume or --overwrite, not both");
    require_usage(!(job_.batch_size && batch_size_each_) && !(job_.eval_batch_size && eval_batch_size_each_),
                  "set the size of a batch in all or per device, not both");
    overwrite_ = job_.overwrite;
    job_.model_options = model_options();
    if (!starts_from_type(job_)) job_.model = located_model_;
    // Ranks end MPI only if they go out of scope with no error, so they must not outlast this call.
    TrainingJob job = job_;
    job.training.ranks = Ranks::launched();
    const Ranks ranks = job.training.ranks.value_or(Ranks());
    job.batch_size += int64_t{batch_size_each_} * ranks.size();
    job.eval_batch_size += int64_t{eval_batch_size_each_} * ranks.size();

    TrainDisplay display(json_);
    const bool finished = train(job, {.on_activity = show_status,
                                      .on_start = catch_stop_signals,
                                      .on_step = [&](const JobProgress& progress) { display.show_step(progress); },
                                      .on_log = [&](const StepLog& entry) { display.show_log(entry); },
                                      .should_stop = [] { return stop_signal() != 0; }});
    const int signal = static_cast<int>(ranks.max(stop_signal()));  // Also waits until the leader has saved.
    return finished ? 0 : 128 + signal;                             // As a shell reports a signal.
  }

  /// Unsets the key that would take the place of `option`, or contradict it.
  void make_way_for(std::string_view option) {
    if (option == "--num-train-epochs") job_.training.max_steps = 0;
    if (option == "--warmup-ratio") job_.training.warmup_steps = 0;
    if (option == "--warmup-steps") job_.warmup_ratio = 0;
    if (option == "--batch-size") batch_size_each_ = 0;
    if (option == "--per-device-train-batch-size") job_.batch_size = 0;
    if (option == "--eval-batch-size") eval_batch_size_each_ = 0;
    if (option == "--per-device-eval-batch-size") job_.eval_batch_size = 0;
    if (option.starts_with("--eval-data")) job_.validation_split_percentage = 0;
    if (option == "--resume") job_.overwrite = false;
    if (option.starts_with("--overwrite")) job_.resume = false;
  }

 private:
  /// `target` gives the place of the number, once there is one to put there.
  template <class Target>
  void add_through(std::string names, Target target, double least, double most, std::string help) {
    using T = std::remove_reference_t<decltype(target())>;
    add(std::move(names), Value<T>::name(), std::move(help), [=](std::string_view text) {
      Value<T>::read(text, target());
      if (most == unbounded) require(target() >= least, "expected {} or more, but found {}", least, text);
      require(target() >= least && target() <= most, "expected {} to {}, but found {}", least, most, text);
    });
  }

  template <class T>
  void add_number(std::string names, T& target, std::string help, double least = 0, double most = unbounded) {
    add_through(
        std::move(names), [&target]() -> T& { return target; }, least, most, std::move(help));
  }

  void add_counts(std::string names, std::vector<int>& target, std::string help) {
    add(std::move(names), "N,...", std::move(help), [&target](std::string_view text) {
      target.clear();
      Value<std::vector<int>>::read(text, target);
    });
  }

  LoraOptions& lora() { return job_.training.lora ? *job_.training.lora : job_.training.lora.emplace(); }

  void add_subject() {
    group("What is trained");
    add("--model", "MODEL", "A checkpoint, or a YAML definition to start from scratch",
        [this](std::string_view text) { located_model_ = locate(job_.model = text); });
    add("--task", "TASK",
        "causal-lm, masked-lm, seq2seq, classification, token-classification, image-classification, embedding or "
        "node-classification",
        [this](std::string_view text) { job_.training.task = parse_task(text); });
    add("--tokenizer", "bytes|MODEL", "From scratch: whose tokenizer; by default bytes",
        [this](std::string_view text) { job_.tokenizer = locate(std::string(text)); });
    add("--labels", job_.labels, "A classifier's labels, in order; by default those of the data");
    add("--problem-type", "TYPE", "single_label_classification or regression", [this](std::string_view text) {
      job_.regression = choose<bool>(text, {{"single_label_classification", false}, {"regression", true}});
    });
    add("--freeze", job_.training.freeze, "Layers that do not learn, such as 'encoder.layer.[0-5]'");
    add_through(
        "--lora.r", [this]() -> int64_t& { return lora().r; }, 1, unbounded,
        "The rank of LoRA adapters, which then alone learn");
    add_through(
        "--lora.lora-alpha", [this]() -> float& { return lora().lora_alpha; }, 0, unbounded,
        "They are scaled by this over r; by default 8");
    add_through(
        "--lora.lora-dropout", [this]() -> float& { return lora().lora_dropout; }, 0, 1, "Dropout on their inputs");
    add("--lora.target-modules", "TEXT", "The linear layers to adapt; by default all", [this](std::string_view text) {
      lora().target_modules.emplace_back(text);
    }).kind = Option::Kind::repeated;
    add("--seed", job_.training.seed, "Of new weights, shuffling, masking and dropout; by default 42");
  }

  void add_source(const std::string& key, const std::string& flag, DataSource& source, const std::string& help) {
    Option& whole = add_file(flag, source.path, help);
    whole.set = [this, set = whole.set, key, &source](std::string_view text) {
      source = {};
      sides_[key + ".source"] = sides_[key + ".target"] = false;
      set(text);
    };
    for (const auto& [side, path] : {std::pair{".source", &source.path}, std::pair{".target", &source.target}}) {
      Option& option = add_file(flag + side, *path, "Or one of two aligned files");
      option.set = [this, set = option.set, name = key + side](std::string_view text) {
        set(text);
        sides_[name] = true;
      };
    }
  }

  void add_data() {
    group("Data");
    add_source("train_data", "--train-data", job_.train_data,
               "Text, JSON Lines, CSV, TSV, tokens, or a folder of images");
    add_source("eval_data", "--eval-data", job_.eval_data, "The same, to evaluate on");
    add_number("--validation-split-percentage", job_.validation_split_percentage, "Or hold out this much of train_data",
               0, 100);
    add_count("--max-eval-samples", job_.max_eval_samples, "Evaluate on at most so many examples");
    add("--columns", "KEY=NAME", "The data's own name for a field, such as text=review", [this](std::string_view text) {
      const size_t equals = text.find('=');
      require(equals != text.npos, "expected KEY=NAME, but found '{}'", text);
      job_.columns[std::string(text.substr(0, equals))] = text.substr(equals + 1);
    }).kind = Option::Kind::repeated;
    add_number("--block-size", job_.block_size, "Tokens in a window of a text or token file", 2);
    add("--line-by-line", job_.line_by_line, "Each line of a text file is an example");
    add("--token-dtype", "uint16|uint32", "Of a token file with no header", [this](std::string_view text) {
      job_.token_bytes = choose<int>(text, {{"uint16", 2}, {"uint32", 4}, {"int32", 4}, {"int64", 8}});
    });
    add_count("--max-length,--max-seq-length,--max-source-length", job_.collating.max_length, "Longer inputs are cut");
    add_count("--max-target-length", job_.collating.max_target_length, "Longer targets are cut");
    add_number("--mlm-probability", job_.collating.mlm_probability,
               "The share that masked-lm predicts; by default 0.15", 0, 1);
    add("--skip-bad-records", job_.skip_bad_records, "Count a bad record, in place of failing");
    add_file("--images-within", job_.images_within, "Refuse an image that lies outside this folder").value_name =
        "FOLDER";
  }

  void add_graph() {
    group("Graph, for node-classification");
    add_file("--graph", job_.graph, "Its edges, as .npy, .npz or CSV");
    add_file("--features", job_.features, "A row for each node; by default in the graph's .npz");
    add_file("--node-labels", job_.node_labels, "For splits that are arrays; by default in the features' .npz");
    add("--undirected", job_.undirected, "Each edge goes both ways");
    add_counts("--fanouts", job_.fanouts, "Neighbours to sample in each layer, from the first; -1 or by default all");
    add_counts("--eval-fanouts", job_.eval_fanouts, "By default as in training");
    add("--pin-features", job_.pin_features, "Keep them on the host, where the GPU reads them; by default if large");
  }

  void add_batches() {
    group("Batches and steps");
    add_count("--batch-size", job_.batch_size, "Examples in a batch, of all ranks together; by default 8");
    add_count("--per-device-train-batch-size", batch_size_each_, "Or so many for each rank");
    add_count("--batch-tokens", job_.batch_tokens, "The most tokens in a batch");
    add_count("--eval-batch-size", job_.eval_batch_size, "By default as in training");
    add_count("--per-device-eval-batch-size", eval_batch_size_each_, "Or so many for each rank");
    add_count("--gradient-accumulation-steps", job_.gradient_accumulation_steps, "Batches in a step");
    add("--shuffle", job_.shuffle, "Anew in each epoch; on by default");
    add("--dataloader-drop-last", job_.dataloader_drop_last, "Leave out an epoch's last batch if it is not full");
    add_number("--max-steps", job_.training.max_steps, "The length of the job", 1);
    add_number("--num-train-epochs", job_.num_train_epochs, "Or else so many epochs; by default 3");
    add("--gradient-checkpointing", job_.training.gradient_checkpointing, "Compute activations twice, to save memory");
  }

  void add_optimizer() {
    TrainOptions& target = job_.training;
    group("Optimizer and loss");
    add_number("--learning-rate", target.learning_rate, "The peak rate; by default 5e-5");
    add("--lr-scheduler-type", "NAME", "linear, constant, cosine or inverse_sqrt",
        [&](std::string_view text) { target.lr_scheduler_type = parse_schedule(text); });
    add_number("--warmup-steps", target.warmup_steps, "The rate rises from 0 over so many steps");
    add_number("--warmup-ratio", job_.warmup_ratio, "Or else over this share of all steps", 0, 1);
    add("--optim", "adamw|sgd", "By default adamw", [&](std::string_view text) { target.optim = parse_optim(text); });
    add_number("--adam-beta1", target.adam_beta1, "By default 0.9", 0, 1);
    add_number("--adam-beta2", target.adam_beta2, "By default 0.999", 0, 1);
    add_number("--adam-epsilon", target.adam_epsilon, "By default 1e-8");
    add_number("--momentum", target.momentum, "Of SGD", 0, 1);
    add_number("--weight-decay", target.weight_decay, "Not on biases and norms");
    add_number("--max-grad-norm", target.max_grad_norm, "Gradients are clipped to this; by default 1, and 0 for never");
    add_number("--label-smoothing-factor", target.label_smoothing_factor, "The share of a label that all others get", 0,
               1);
    add_number("--similarity-scale", target.similarity_scale, "For embedding: what multiplies cosines; by default 20");
    add_through(
        "--dropout", [&]() -> float& { return target.dropout ? *target.dropout : target.dropout.emplace(); }, 0, 1,
        "In place of every rate of the model's");
  }

  void add_output() {
    group("Output");
    add_file("--output-dir", job_.output_dir, "Gets checkpoints, metrics, and at last the model").value_name = "FOLDER";
    add_number("--logging-steps", job_.logging_steps, "By default 10");
    add("--logging-first-step", job_.logging_first_step, "Log step 1 too");
    add_number("--eval-steps", job_.eval_steps, "By default only at the end");
    add_number("--save-steps", job_.save_steps, "By default 500; 0 for only at the end");
    add_count("--save-total-limit", job_.save_total_limit, "Keep only so many checkpoints");
    add("--merge-adapters", job_.merge_adapters, "With LoRA, end with whole weights in place of adapters");
  }

  TrainingJob job_;
  std::string located_model_;
  std::map<std::string, bool> sides_;  // Whether each of the aligned files is named.
  int batch_size_each_ = 0, eval_batch_size_each_ = 0;
  bool json_ = false;
};

/// Holds the options of the command line back until the file is read, so that they win.
class Train : public Command {
 public:
  Train()
      : Command("train", "Trains a model, as a YAML file says",
                "  weft train job.yaml\n"
                "  weft train job.yaml --resume\n\n"
                "  # job.yaml; each option is a key, and paths start from its own folder\n"
                "  model: distilbert/distilgpt2\n"
                "  task: causal-lm\n"
                "  train_data: train.txt\n"
                "  output_dir: out\n"
                "  max_steps: 1000") {
    add_file("job", path_, "The YAML file").required = true;
    for (Option& option : training_.options)
      options.emplace_back(option).set = [this, &option, original = option](std::string_view text) {
        overrides_.emplace_back(original, text);
        // A list replaces the file's, where a map only adds its keys.
        if (option.kind == Option::Kind::repeated && !option.value_name.starts_with("KEY="))
          option.set = [](std::string_view) {};
      };
  }

  int run() override {
    read_job(path_, training_);
    training_.folder.clear();
    for (const auto& [option, text] : overrides_)
      if (text != "false") training_.make_way_for(option.name);
    for (const auto& [option, text] : overrides_) option.take(text);
    return training_.execute();
  }

 private:
  Training training_;
  std::filesystem::path path_;
  std::vector<std::pair<Option, std::string>> overrides_;
};

}  // namespace

std::unique_ptr<Command> make_train() { return std::make_unique<Train>(); }
std::unique_ptr<Command> make_training_job() { return std::make_unique<Training>(); }

}  // namespace weft::tools
