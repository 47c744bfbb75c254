// Loads a model's networks onto one executor, and makes its other parts on demand.
#include "weft/tasks/loaded_model.h"

#include <algorithm>

#include "weft/formats/json.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/quantize/quantize.h"

namespace weft {
namespace {

Context make_context(const ModelOptions& options) {
  require(options.threads >= 0, "threads must not be negative");
  require(options.batch_tokens >= 0, "batch_tokens must not be negative");
  if (const auto dtype = options.dtype)
    require(dtype == f32 || dtype == f16 || dtype == bf16, "a model computes in f32, f16 or bf16, not {}", *dtype);
  Context context(options.device, {.threads = options.threads, .stream = options.stream, .log = options.log});
  require_support(context, options.quantize);
  return context;
}

// What was trained in bf16 may hold activations that f16 cannot.
bool needs_wide_range(const GeneratorParts::Member& member) {
  const auto says_bf16 = [&](std::string_view key) {
    const Json* type = find_field(member.network->config(), key);
    return type && *type == "bfloat16";
  };
  return member.network->facts().needs_bf16_range || says_bf16("dtype") || says_bf16("torch_dtype");
}

// By the name that transformers gives it, or by the PyTorch class that sentence-transformers names.
ScoreFunction parse_score_function(std::string_view name) {
  if (name == "none" || name.ends_with(".Identity")) return ScoreFunction::none;
  if (name == "sigmoid" || name.ends_with(".Sigmoid")) return ScoreFunction::sigmoid;
  require(name == "softmax" || name.ends_with(".Softmax"), "the score function '{}' is not implemented", name);
  return ScoreFunction::softmax;
}

ScoreFunction checkpoint_score_function(const LoadedModel& model) {
  const Json& config = model.network().config();
  std::optional<std::string> name;
  if (const auto file = model.source().find("config_sentence_transformers.json"))
    name = optional_field<std::string>(read_json(*file), "activation_fn");
  if (const Json* section = find_field(config, "sentence_transformers"); section && !name)
    name = optional_field<std::string>(*section, "activation_fn");
  for (const char* key : {"sbert_ce_default_activation_function", "function_to_apply"})
    if (!name) name = optional_field<std::string>(config, key);
  if (name) return parse_score_function(*name);

  const std::string problem = field_or<std::string>(config, "problem_type", "");
  if (problem == "regression") return ScoreFunction::none;
  const bool independent = problem == "multi_label_classification" || model.facts().labels.size() == 1;
  return independent ? ScoreFunction::sigmoid : ScoreFunction::softmax;
}

}  // namespace

LoadedModel::LoadedModel(const std::string& name, const ModelOptions& options,
                         const std::function<Network(Source&)>& make_network)
    : name_(name),
      batch_tokens_(options.batch_tokens),
      context_(make_context(options)),
      sources_(Source::open_all(name, options)),
      dtype_(options.dtype.value_or(context_.device().is_cuda() ? f16 : f32)) {
  Weights weights;
  for (Source& source : sources_) {
    const std::string scope = sources_.size() > 1 ? fmt::format("member{}", members_.size()) : "";
    members_.push_back(
        {std::make_shared<Network>(make_network ? make_network(source) : source.network(dtype_)), scope});
    const Weights own = members_.back().network->weights(scope);
    for (const auto& [path, values] : own.values()) weights.add(path, values);
  }
  weights.set_final(!context_.device().is_cuda());
  facts_ = network().facts();
  if (!options.dtype && dtype_ == f16 && std::ranges::any_of(members_, needs_wide_range))
    dtype_ = context_.gpu().capability >= 80 ? bf16 : f32;
  executor_ = std::make_shared<Executor>(
      context_, std::move(weights),
      ExecutorOptions{.memory_limit = options.memory_limit, .quantize = options.quantize, .profile = options.profile});
  context_.log(LogLevel::debug, fmt::format("{} runs on {} in {}", name, context_.device(), dtype_));
}

void LoadedModel::drop_programs() {
  batchers_.clear();
  image_batchers_.clear();
  generator_.reset();
  layerwise_.reset();
}

void LoadedModel::expect_training() {
  if (!executor_->weights().is_final()) return;
  const std::lock_guard no_requests(weights_mutex);
  const std::lock_guard lock(context_);
  drop_programs();
  executor_->weights().set_final(false);
}

void LoadedModel::adapt(const Network& adapted) {
  const std::lock_guard no_requests(weights_mutex);
  const std::lock_guard lock(context_);
  drop_programs();
  Weights& weights = executor_->weights();
  for (const Weights all = adapted.weights(); const auto& [path, values] : all.values())
    if (!weights.values().contains(path)) weights.add(path, values);
  members_.front().network = std::make_shared<Network>(adapted);
}

const std::optional<Tokenizer>& LoadedModel::find_tokenizer() {
  return tokenizer_.get([&] {
    std::optional<Tokenizer> first = source().tokenizer();
    for (const Source& other : std::span(sources_).subspan(1)) {
      const std::optional<Tokenizer> own = other.tokenizer();
      require(first && own ? first->same_vocabulary(*own) : !first && !own,
              "{} and {} have different vocabularies, and so make no ensemble", source().name(), other.name());
    }
    return first;
  });
}

const Tokenizer& LoadedModel::tokenizer() {
  const std::optional<Tokenizer>& found = find_tokenizer();
  require(found, "{} has no tokenizer: give token ids in place of text", name_);
  return *found;
}

const ImageProcessor& LoadedModel::image_processor() {
  return image_processor_.get([&] { return source().image_processor(); });
}

ScoreFunction LoadedModel::score_function() {
  return score_function_.get([&] { return within(name_, [&] { return checkpoint_score_function(*this); }); });
}

Generator& LoadedModel::generator() {
  return generator_.get([&] {
    return Generator({members_, executor_, dtype_, find_tokenizer(), source().generation_defaults()});
  });
}

LayerwisePass& LoadedModel::layerwise() {
  require(members_.size() == 1, "{}: an ensemble can only generate and score", name_);
  return layerwise_.get([&] { return LayerwisePass(network(), dtype_, executor_); });
}

Batcher LoadedModel::make_batcher(const ForwardPass::Readout& readout, Padding padding,
                                  const std::optional<ImageSize>& size) const {
  require(members_.size() == 1, "{}: an ensemble can only generate and score", name_);
  const Facts sized = with_image_size(facts(), size);
  return {ForwardPass(network(), sized, dtype_, executor_, readout, padding), sized, batch_tokens_};
}

ForwardPass::Readout LoadedModel::readout_of(ModelOutput output) const {
  if (output == ModelOutput::hidden_states)
    return [](const NetworkOutputs& outputs, const Sequences&) { return outputs.hidden; };
  require(facts().head != Head::none, "{} has no head, and so no logits", name_);
  return [](const NetworkOutputs& outputs, const Sequences&) { return cast(outputs.logits, f32); };
}

Batcher& LoadedModel::batcher(std::string_view key, const ForwardPass::Readout& readout, Padding padding) {
  std::unique_lock lock(batchers_mutex_);
  Lazy<Batcher>& batcher = batchers_[{std::string(key), padding}];
  lock.unlock();
  return batcher.get([&] {
    if (!facts().image) return make_batcher(readout, padding, std::nullopt);
    const Shape shape = image_processor().shape();
    return make_batcher(readout, padding, ImageSize{shape[0], shape[1], shape[2]});
  });
}

Batcher& LoadedModel::batcher(ModelOutput output, Padding padding) {
  return batcher(output == ModelOutput::logits ? "logits" : "hidden", readout_of(output), padding);
}

std::shared_ptr<Batcher> LoadedModel::batcher(ModelOutput output, const std::optional<ImageSize>& size) {
  if (!facts().image) return {std::shared_ptr<void>(), &batcher(output)};
  return image_batchers_.get(output, size.value_or(*facts().image),
                             [&] { return make_batcher(readout_of(output), Padding::none, size); });
}

}  // namespace weft
