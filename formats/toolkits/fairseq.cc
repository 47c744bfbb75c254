// fairseq's checkpoints: `model`, with `args` up to version 0.10 and `cfg` since.
#include "weft/formats/toolkits/readers.h"

namespace weft::toolkits {
namespace {

/// Adds the options of one group of `cfg` under the names that `args` gives them.
void add_group(Json& settings, const Json& cfg, const char* group, const char* name_key) {
  const Json* options = find_field(cfg, group);
  if (!options) return;
  require(options->is_object(), "cfg.{} holds {}, not options", group, excerpt(*options));
  for (const auto& [key, value] : options->items()) {
    if (value.is_object() && (key == "encoder" || key == "decoder")) {
      for (const auto& [inner, own] : value.items()) settings[fmt::format("{}_{}", key, inner)] = own;
    } else if (!value.is_null()) {
      settings[key] = value;
    }
  }
  if (const Json* name = find_field(*options, "_name")) settings[name_key] = *name;
}

Json read_settings(const TorchFile& file) {
  if (file.contains({"args"})) return read_plain(file, {"args"});
  const Json cfg = read_plain(file, {"cfg"});
  Json settings = Json::object();
  add_group(settings, cfg, "bpe", "bpe");
  add_group(settings, cfg, "task", "task");
  // The task has limits of the same names as the model's, which say nothing of its position tables.
  for (const char* key : {"max_source_positions", "max_target_positions"}) settings.erase(key);
  add_group(settings, cfg, "model", "arch");
  return settings;
}

RecordedSegmentation read_segmentation(const Json& settings) {
  const auto method = field_or<std::string>(settings, "bpe", "");
  const auto file =
      field_or<std::string>(settings, method == "sentencepiece" ? "sentencepiece_model" : "bpe_codes", "");
  return {method, file, file};
}

}  // namespace

ToolkitCheckpoint read_fairseq(const TorchFile& file) {
  ToolkitCheckpoint checkpoint{
      .format = "fairseq", .settings = read_settings(file), .tensors = file.tensors({"model"})};
  Json& settings = checkpoint.settings;
  Tensors& tensors = checkpoint.tensors;

  // Users register sizes under names of their own, so the tensors have the last word.
  const auto architecture = field<std::string>(settings, "arch");
  require(architecture.find("transformer") != std::string::npos && !architecture.starts_with("transformer_lm"),
          "the architecture is {}, but of fairseq's models only the translating Transformer is implemented",
          excerpt(architecture));
  if (tensors.contains("encoder.layers.0.para")) {
    checkpoint.format = "lightseq";
    tensors = unpack_lightseq(std::move(tensors), settings);
  }
  require(checkpoint.format == "lightseq" || !architecture.starts_with("ls_"),
          "LightSeq's models with use_torch_layer are not implemented");

  settings["source_size"] = tensor_named(tensors, "encoder.embed_tokens.weight", 2).shape[0];
  settings["target_size"] = tensor_named(tensors, "decoder.embed_tokens.weight", 2).shape[0];
  // Whether a stack ends in a norm has changed with the versions of both fairseq and LightSeq.
  settings["has_encoder_norm"] = tensors.contains("encoder.layer_norm.weight");
  settings["has_decoder_norm"] = tensors.contains("decoder.layer_norm.weight");

  checkpoint.segmentation = read_segmentation(settings);
  checkpoint.generation_config = {{"rules", "fairseq"}, {"num_beams", 5},    {"bos_token_id", 0},
                                  {"pad_token_id", 1},  {"eos_token_id", 2}, {"decoder_start_token_id", 2},
                                  {"unk_token_id", 3}};
  return checkpoint;
}

}  // namespace weft::toolkits
