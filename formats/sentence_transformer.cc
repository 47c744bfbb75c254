// Reads modules.json, and the config of each module that it lists.
#include "weft/formats/sentence_transformer.h"

#include <algorithm>
#include <array>

#include "weft/formats/ascii.h"
#include "weft/formats/checkpoint.h"
#include "weft/formats/json.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Pooling = SentenceTransformer::Pooling;

constexpr size_t max_modules = 100;

struct PoolingName {
  std::string_view mode, old_flag;
  std::optional<Pooling> pooling;
};
/// In the order in which the old flags join their results.
constexpr auto pooling_names = std::to_array<PoolingName>({
    {"cls", "pooling_mode_cls_token", Pooling::cls},
    {"max", "pooling_mode_max_tokens", Pooling::max},
    {"mean", "pooling_mode_mean_tokens", Pooling::mean},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::mean_sqrt_length},
    {"weightedmean", "pooling_mode_weightedmean_tokens", std::nullopt},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::last_token},
});

std::string last_word(const std::string& dotted) { return dotted.substr(dotted.rfind('.') + 1); }

/// Calls `read` on a JSON file's content, if there is such a file.
template <class Read>
bool read_config(const std::optional<fs::path>& path, const Read& read) {
  if (!path) return false;
  const Json config = read_json(*path);
  within(path->native(), [&] { read(config); });
  return true;
}

/// Refuses a setting that Weft does not implement, unless it has the value that changes nothing.
void require_usual(const Json& config, std::string_view key, const Json& usual) {
  const Json* value = find_field(config, key);
  if (value && *value != usual) fail("{}: {} is not supported", key, excerpt(*value));
}

void require_sentence_level(const Json& config) {
  require_usual(config, "module_input_name", "sentence_embedding");
  require_usual(config, "module_output_name", "sentence_embedding");
}

void read_transformer(const Repository& repository, SentenceTransformer& model) {
  const auto read = [&](const Json& config) {
    const bool scores = model.is_cross_encoder;
    require_usual(config, "transformer_task", scores ? "sequence-classification" : "feature-extraction");
    require_usual(config, "module_output_name", scores ? "scores" : "token_embeddings");
    require_usual(config, "modality_config",
                  {{"text", {{"method", "forward"}, {"method_output_name", scores ? "logits" : "last_hidden_state"}}}});
    for (const char* key : {"query_length", "document_length", "query_expansion", "tokenizer_name_or_path"})
      require_usual(config, key, nullptr);
    for (const char* key : {"processing_kwargs", "model_args", "model_kwargs", "tokenizer_args", "processor_kwargs",
                            "config_args", "config_kwargs"})
      require_usual(config, key, Json::object());
    model.max_seq_length = optional_field<int64_t>(config, "max_seq_length");
    require(model.max_seq_length.value_or(1) > 0, "max_seq_length must be positive");
    model.do_lower_case = field_or(config, "do_lower_case", false);
  };
  for (const std::string& name : transformer_config_names())
    if (read_config(repository.find(fs::path(model.subfolder) / name), read)) return;
}

void read_pooling(const Json& config, SentenceTransformer& model) {
  std::vector<std::string> modes;
  if (const Json* mode = find_field(config, "pooling_mode")) {
    modes = mode->is_string() ? std::vector{as<std::string>(*mode)}
                              : field<std::vector<std::string>>(config, "pooling_mode");
    require(!modes.empty(), "pooling_mode is empty");
    require(modes.size() <= pooling_names.size(), "pooling_mode lists more modes than there are");
  } else {
    for (const PoolingName& name : pooling_names)
      if (field_or(config, name.old_flag, false)) modes.emplace_back(name.mode);
    if (modes.empty()) modes.emplace_back("mean");
  }
  for (const auto& entry : config.items())
    require(!entry.key().starts_with("pooling_mode_") ||
                std::ranges::count(pooling_names, entry.key(), &PoolingName::old_flag),
            "the pooling flag {} is unknown", excerpt(entry.key()));
  for (const std::string& mode : modes) {
    const auto* name = std::ranges::find(pooling_names, mode, &PoolingName::mode);
    if (name == pooling_names.end() || !name->pooling) fail("the pooling mode {} is not supported", excerpt(mode));
    model.pooling.push_back(*name->pooling);
  }
  model.include_prompt = field_or(config, "include_prompt", true);
}

SentenceTransformer::Dense read_dense(const Json& config, const Tensors& tensors) {
  require_sentence_level(config);
  require_usual(config, "use_residual", false);
  const auto tensor = [&](const std::string& name, const Shape& shape) {
    require(tensors.contains(name), "the weights beside it lack {}", name);
    require(tensors.at(name).shape == shape, "{} has shape {}, not {}", name, tensors.at(name).shape, shape);
    return tensors.at(name);
  };
  const auto inputs = field<int64_t>(config, "in_features"), outputs = field<int64_t>(config, "out_features");
  SentenceTransformer::Dense dense{tensor("linear.weight", {outputs, inputs})};
  if (field_or(config, "bias", true)) dense.bias = tensor("linear.bias", {outputs});

  const auto function = field_or<std::string>(config, "activation_function", "torch.nn.Tanh");
  dense.activation = ascii_lower(last_word(function));
  constexpr std::array activations = {"identity", "tanh", "relu", "gelu", "silu", "sigmoid"};
  require(function.starts_with("torch.") && std::ranges::count(activations, dense.activation),
          "the activation {} is not supported", excerpt(function));
  return dense;
}

void read_module(const Repository& repository, const std::string& type, const fs::path& folder, bool is_first,
                 SentenceTransformer& model) {
  const std::string kind = type.starts_with("sentence_transformers.") ? last_word(type) : "";
  const bool pooled = !model.pooling.empty();
  if (kind == "Transformer" && is_first) {
    model.subfolder = folder;
    read_transformer(repository, model);
  } else if (kind == "Pooling" && !is_first && !pooled) {
    read_config(repository.file(folder / "config.json"), [&](const Json& config) { read_pooling(config, model); });
  } else if (kind == "Dense" && pooled && !model.normalize) {
    const Tensors tensors = read_checkpoint(repository, folder);
    read_config(repository.file(folder / "config.json"),
                [&](const Json& config) { model.dense.push_back(read_dense(config, tensors)); });
  } else if (kind == "Normalize" && pooled) {
    if (!folder.empty()) read_config(repository.find(folder / "config.json"), require_sentence_level);
    model.normalize = true;
  } else if (kind != "Dropout" || is_first) {
    fail("{}: the module {} is not supported here; the order is Transformer, Pooling, any Dense, Normalize",
         repository.file("modules.json"), type);
  }
}

void read_prompts(const Json& config, SentenceTransformer& model) {
  if (const Json* prompts = find_field(config, "prompts")) {
    require(prompts->is_object(), "prompts must be an object");
    for (const auto& entry : prompts->items())
      model.prompts[entry.key()] = field_or<std::string>(*prompts, entry.key(), "");
  }
  if (const auto name = optional_field<std::string>(config, "default_prompt_name")) {
    require(model.prompts.contains(*name), "default_prompt_name {} is not among the prompts", excerpt(*name));
    model.default_prompt = model.prompts.at(*name);
  }
}

}  // namespace

std::vector<std::string> transformer_config_names() {
  std::vector<std::string> names;
  // Early versions named the file after the architecture.
  for (const char* name : {"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"})
    names.push_back(fmt::format("sentence_{}_config.json", name));
  return names;
}

std::optional<SentenceTransformer> read_sentence_transformer(const Repository& repository) {
  std::vector<std::pair<std::string, std::string>> modules;
  const auto read_list = [&](const Json& list) {
    require(list.is_array(), "expected a list of modules");
    require(list.size() <= max_modules, "lists more than {} modules", max_modules);
    for (const Json& module : list)
      modules.emplace_back(field<std::string>(module, "type"), field<std::string>(module, "path"));
  };
  if (!read_config(repository.find("modules.json"), read_list)) return std::nullopt;

  SentenceTransformer model;
  read_config(repository.find("config_sentence_transformers.json"), [&](const Json& config) {
    model.is_cross_encoder = field_or<std::string>(config, "model_type", "") == "CrossEncoder" && modules.size() == 1;
    read_prompts(config, model);
    model.truncate_dim = optional_field<int64_t>(config, "truncate_dim");
    require(model.truncate_dim.value_or(1) > 0, "truncate_dim must be positive");
  });

  for (size_t i = 0; i < modules.size(); ++i)
    read_module(repository, modules[i].first, modules[i].second, i == 0, model);
  require(model.is_cross_encoder || !model.pooling.empty(), "{}: lists no Pooling module",
          repository.file("modules.json"));
  return model;
}

}  // namespace weft
