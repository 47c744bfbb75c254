// Reads the options that say how a model is found and run.
#include "weft/tools/model_command.h"

#include <algorithm>

#include "weft/tasks/choices.h"
#include "weft/tasks/replicas.h"
#include "weft/tools/console.h"
#include "weft/tools/profile_report.h"

namespace weft::tools {
namespace {

constexpr int max_threads = 1024;

}  // namespace

size_t parse_bytes(std::string_view text) {
  const size_t unit = std::min(text.find_first_not_of("0123456789."), text.size());
  double number = 0;
  Value<double>::read(text.substr(0, unit), number);
  number *= within("the unit", [&] {
    return choose<double>(text.substr(unit), {{"MiB", 0x1p20}, {"GiB", 0x1p30}, {"MB", 1e6}, {"GB", 1e9}, {"B", 1}});
  });
  require(number >= 1 && number < 0x1p63, "{} is out of range", text);
  return static_cast<size_t>(number);
}

void ModelCommand::add_model() {
  add("model", model_,
      "A hub id, a checkpoint folder, a .pt file, an engine, a YAML definition, or A:B for an ensemble")
      .required = true;
}

void ModelCommand::add_model_options() {
  ModelOptions& target = model_options_;
  group("Model");
  add("--device", "auto|cpu|cuda[:N]",
      "Where to run, or a list such as cuda:0,cuda:1; by default a GPU if one is usable", [&](std::string_view text) {
        device_list(text);  // A wrong name is wrong usage.
        target.device = text;
      });
  add("--dtype", "f32|f16|bf16", "By default f32 on the CPU, and f16 or bf16 on the GPU", [&](std::string_view text) {
    target.dtype = choose<DType>(
        text, {{"f32", f32}, {"f16", f16}, {"bf16", bf16}, {"float32", f32}, {"float16", f16}, {"bfloat16", bf16}});
  });
  add("--quantize", "fp8|int8|int8-weights",
      "Trades a little accuracy for speed: int8 on a CPU; on a GPU, int8 for decoding and fp8 for large batches",
      [&](std::string_view text) { target.quantize = parse_quantization(text); });
  add("--threads", "N", "CPU threads; by default one per CPU", [&](std::string_view text) {
    Value<int>::read(text, target.threads);
    require(target.threads >= 0 && target.threads <= max_threads, "expected 0 to {}, but found {}", max_threads, text);
  });
  add_file("--definition", target.definition, "A YAML definition in place of the checkpoint's own");
  add("--architecture", target.architecture, "A head in place of the checkpoint's, such as BertModel");
  add("--config", "KEY=VALUE", "Overrides a value of the config; may be repeated", [&](std::string_view text) {
    const size_t equals = text.find('=');
    require(equals != text.npos, "expected KEY=VALUE, but found '{}'", text);
    target.config[std::string(text.substr(0, equals))] = text.substr(equals + 1);
  }).kind = Option::Kind::repeated;
  add("--random-weights", target.random_weights,
      "Reads no weights; MODEL may then be a YAML file, or a type like gpt2");
  add("--seed", seed_, "Seeds sampling and random weights");
  add("--base-model", target.base_model, "For LoRA adapters: the model that they go on, in place of the one they name");
  add("--revision", target.revision, "A branch, tag or commit on the hub");
  add("--local-files-only", target.local_files_only, "Never use the network");
  add("--refresh", target.refresh, "Updates a cached model to where its revision points now");
  add("--follow-links", target.follow_links, "Lets symbolic links lead out of the model's folder");
  add("--memory-limit", "SIZE", "Of weights, caches and activations, such as 4GiB",
      [&](std::string_view text) { target.memory_limit = parse_bytes(text); });
  add_count("--batch-tokens", target.batch_tokens, "The most tokens in a batch of an encoder");
  add("--log-level", "debug|info|warning", "What goes to standard error", [](std::string_view text) {
    using enum LogLevel;
    show_log_from(choose<LogLevel>(text, {{"debug", debug}, {"info", info}, {"warning", warning}}));
  });
  add_profile_options();
  add_dictionary_options();
}

void ModelCommand::add_profile_options() {
  group("Profile");
  add("--profile", prints_profile_, "Times each op alone, and prints that beside its floor on standard error");
  add_file("--trace", trace_, "Times each op alone, and writes a trace for Perfetto or chrome://tracing");
  if (std::ranges::none_of(options, [](const Option& option) { return option.name.starts_with("--overwrite"); }))
    add("--overwrite", overwrite_, "Replaces the trace if it exists");
}

void ModelCommand::add_dictionary_options() {
  DictionaryOptions& target = model_options_.dictionaries;
  group("fairseq and OpenNMT-py");
  add_file("--data", target.data, "The folder with the dictionaries; by default the checkpoint's").value_name =
      "FOLDER";
  add("--source-lang", target.source_lang, "As in dict.LANGUAGE.txt; by default the checkpoint's");
  add("--target-lang", target.target_lang, "The same for the target");
  add("--bpe", target.bpe, "subword_nmt, fastbpe, sentencepiece, or none for text that is segmented already");
  add_file("--bpe-codes", target.bpe_codes, "The codes of subword-nmt or fastBPE");
  add_file("--sentencepiece-model", target.sentencepiece_model, "The SentencePiece model");
  add_file("--target-subword-model", target.target_subword_model, "The target's codes or model, if it has its own");
}

std::string ModelCommand::locate(const std::string& model) const {
  if (folder.empty()) return model;
  std::vector<std::string> members;
  std::error_code ignored;
  for (const std::string_view member : split(model, ':'))
    members.emplace_back(exists(folder / member, ignored) ? (folder / member).native() : member);
  return fmt::to_string(fmt::join(members, ":"));
}

ModelOptions ModelCommand::model_options() const {
  ModelOptions complete = model_options_;
  complete.seed = seed_.value_or(0);
  complete.log = log;
  complete.progress = show_download;
  if (is_profiled()) complete.profile = profile_;
  require_writable(trace_);
  return complete;
}

void ModelCommand::require_writable(const std::filesystem::path& path) const {
  if (path.empty()) return;
  require_usage(path != "-", "expected a file to write, not a pipe");
  require(overwrite_ || !exists(path), "{} exists; give --overwrite to replace it", path);
  require(is_directory(absolute(path).parent_path()), "{} cannot be written: its folder does not exist", path);
}

void ModelCommand::report() const {
  if (!trace_.empty()) write_trace(*profile_, trace_, overwrite_);
  if (prints_profile_) std::fputs(describe(*profile_, model_options_).c_str(), stderr);
}

}  // namespace weft::tools
