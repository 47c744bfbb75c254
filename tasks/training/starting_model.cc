// Puts a head on a checkpoint, or gives a bare definition its tokenizer, special ids and image processor.
#include "weft/tasks/training/starting_model.h"

#include "weft/formats/json.h"
#include "weft/formats/tokenizer/files.h"
#include "weft/models/adapters.h"
#include "weft/tasks/loaded_model.h"
#include "weft/tasks/training/objective.h"

namespace weft {
namespace {

using Vocabulary = std::map<std::string, std::optional<int64_t>>;

Files choose_tokenizer(const StartOptions& start, const ModelOptions& options) {
  if (start.tokenizer.empty() || start.tokenizer == "bytes") {
    const bool is_generated = head_for(start.task) == Head::language_model;
    return byte_tokenizer_files({.bos = !is_generated, .eos = start.task != Task::causal_lm});
  }
  const ModelOptions finding{.local_files_only = options.local_files_only,
                             .refresh = options.refresh,
                             .follow_links = options.follow_links,
                             .log = options.log,
                             .progress = options.progress};
  Files files = Source(start.tokenizer, finding).tokenizer_files();
  require(!files.empty(), "{} has no tokenizer", start.tokenizer);
  return files;
}

Vocabulary vocabulary_of(const Tokenizer& tokenizer) {
  const SpecialIds& special = tokenizer.special_ids();
  const int64_t source = tokenizer.source_size(), target = tokenizer.size();
  return {{"vocab_size", std::max(source, target)},
          {"src_vocab_size", source},
          {"tgt_vocab_size", target},
          {"bos_token_id", special.bos},
          {"eos_token_id", special.eos},
          {"pad_token_id", special.pad},
          {"forced_eos_token_id", special.eos},
          {"decoder_start_token_id", special.bos ? special.bos : special.eos}};
}

/// Stretches to the model's size, and maps each channel to the range from -1 to 1.
Json image_settings(const ImageSize& size) {
  return {{"image_processor_type", "ViTImageProcessor"},
          {"size", {{"height", size.height}, {"width", size.width}}},
          {"image_mean", {0.5, 0.5, 0.5}},
          {"image_std", {0.5, 0.5, 0.5}}};
}

Json generation_settings(const Network& network) {
  Json settings = Json::object();
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"})
    if (const Json* id = find_field(network.config(), key)) settings[key] = *id;
  return settings;
}

Network start_from_scratch(Source& source, const StartOptions& start, const ModelOptions& options,
                           NetworkOptions choices) {
  if (start.task == Task::node_classification) {
    require(start.tokenizer.empty(), "a graph network has no tokenizer");
    if (start.node_features) choices.vocabulary = {{"in_channels", start.node_features}};
    return source.network(f32, choices);
  }
  if (start.tokenizer.empty() && (source.find("preprocessor_config.json") || !source.tokenizer_files().empty()))
    return source.network(f32, choices);
  Files tokenizer;
  if (start.task != Task::image_classification) {
    Source with_tokenizer = source;
    with_tokenizer.add_files(tokenizer = choose_tokenizer(start, options));
    choices.vocabulary = vocabulary_of(with_tokenizer.tokenizer().value());
  }
  Network network = source.network(f32, choices);
  const Facts& facts = network.facts();
  if (facts.image) {
    require(start.tokenizer.empty(), "a model of images has no tokenizer");
    source.add_files({{"preprocessor_config.json", image_settings(*facts.image).dump(2)}});
    return network;
  }
  if (facts.feature_count && facts.structure != Structure::encoder_decoder) {
    require(start.tokenizer.empty(), "a model of features has no tokenizer");
    return network;
  }
  source.add_files(tokenizer);
  const int64_t source_size = facts.feature_count ? 0 : choices.vocabulary["src_vocab_size"].value_or(0);
  const int64_t target_size = facts.target_vocabulary_size ? choices.vocabulary["tgt_vocab_size"].value_or(0) : 0;
  require(
      facts.vocabulary_size >= source_size && facts.target_vocabulary_size >= target_size,
      "{}: has room for {} ids, but the tokenizer has {}; size its embedding by $vocab_size, which the tokenizer sets",
      source.name(), facts.vocabulary_size, std::max(source_size, target_size));
  if (facts.head == Head::language_model)
    source.add_files({{"generation_config.json", generation_settings(network).dump(2)}});
  return network;
}

}  // namespace

Model starting_model(const std::string& name, const StartOptions& start, const ModelOptions& given) {
  require(given.dtype != f16, "training in f16 is not implemented; use bf16, which is as fast, or f32");
  ModelOptions options = given;
  options.random_weights |= is_definition_file(name);
  require(options.random_weights || start.tokenizer.empty(), "{} has its own tokenizer; choose one only from scratch",
          name);
  const NetworkOptions choices{.head = NewHead{head_for(start.task), start.labels, options.seed}};
  Model model(std::make_shared<LoadedModel>(name, options, [&](Source& source) {
    return options.random_weights ? start_from_scratch(source, start, options, choices) : source.network(f32, choices);
  }));

  within(name, [&] {
    require_fit(start.task, model.facts());
    require(start.labels.empty() || start.labels == model.facts().labels,
            "{} labels were given, but the head has {}; a classifier's size must be $num_labels", start.labels.size(),
            model.facts().labels.size());
  });
  const Network& network = model.loaded()->network();
  if (!network.new_parameters().empty() && network.adapters().layers.empty())
    model.context().log(LogLevel::info,
                        fmt::format("newly initialized: {}", fmt::join(network.new_parameters(), ", ")));
  return model;
}

}  // namespace weft
