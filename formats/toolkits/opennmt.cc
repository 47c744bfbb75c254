// OpenNMT-py's checkpoints: `model`, `generator`, `opt`, and a `vocab` of lists, or before version 3 of torchtext's
// fields.
#include <algorithm>

#include "weft/formats/toolkits/readers.h"

namespace weft::toolkits {
namespace {

using Tokens = std::vector<std::string>;

std::optional<int32_t> id_of(const Tokens& tokens, std::string_view token) {
  const auto found = std::ranges::find(tokens, token);
  return found == tokens.end() ? std::nullopt : std::optional<int32_t>(found - tokens.begin());
}

Tokens read_tokens(const Json& side) {
  if (side.is_array()) return as<Tokens>(side);
  // Pairs of a name and a field. The words come first, and any others are features.
  const Json& fields = field(side, "fields");
  require(fields.is_array() && fields.size() == 1 && fields[0].size() == 2, "word features are not implemented");
  return field<Tokens>(field(fields[0].back(), "vocab"), "itos");
}

Dictionary read_dictionary(const Json& vocabulary, const std::string& side) {
  const Tokens tokens = within("vocab." + side, [&] { return read_tokens(field(vocabulary, side)); });
  return {.tokens = tokens,
          .special = {.bos = id_of(tokens, "<s>"),
                      .eos = id_of(tokens, "</s>"),
                      .pad = id_of(tokens, "<blank>"),
                      .unk = id_of(tokens, "<unk>")},
          .append_eos = side == "tgt"};
}

/// The defaults of the translator, which changed with version 3.
Json read_generation_config(const Json& vocabulary, const Dictionary& target) {
  const auto needed = [&](const std::string& token) {
    const std::optional<int32_t> id = id_of(std::get<Tokens>(target.tokens), token);
    if (!id) fail("the target vocabulary lacks {}", excerpt(token));
    return *id;
  };
  Json config = {{"rules", "opennmt"},
                 {"num_beams", 5},
                 {"decoder_start_token_id", needed(field_or<std::string>(vocabulary, "decoder_start_token", "<s>"))},
                 {"eos_token_id", needed("</s>")}};
  if (target.special.unk) config["unk_token_id"] = *target.special.unk;
  config.update(field(vocabulary, "tgt").is_array()
                    ? Json{{"max_new_tokens", 250}, {"max_len_a", 1.25}, {"max_len_b", 5}}
                    : Json{{"max_new_tokens", 100}, {"length_penalty", 0}});
  return config;
}

RecordedSegmentation read_segmentation(const Json& settings) {
  const Tokens transforms = field_or(settings, "_all_transform", Tokens());
  RecordedSegmentation recorded{.source_file = field_or<std::string>(settings, "src_subword_model", ""),
                                .target_file = field_or<std::string>(settings, "tgt_subword_model", "")};
  if (id_of(transforms, "bpe")) recorded.method = "subword_nmt";
  if (id_of(transforms, "sentencepiece")) recorded.method = "sentencepiece";
  // These too shape the text that the model expects.
  for (const char* lacking : {"onmt_tokenize", "prefix", "suffix"})
    if (id_of(transforms, lacking)) recorded.method = lacking;
  if (field_or(settings, "src_vocab_threshold", 0) > 0 &&
      !field_or<std::string>(settings, "src_subword_vocab", "").empty())
    recorded.method = "src_subword_vocab";
  return recorded;
}

}  // namespace

ToolkitCheckpoint read_opennmt(const TorchFile& file) {
  require(file.contains({"model"}) && file.contains({"generator"}),
          "holds no whole weights: OpenNMT-py's LoRA and safetensors checkpoints are not implemented");
  ToolkitCheckpoint checkpoint{
      .format = "opennmt", .settings = read_plain(file, {"opt"}), .tensors = file.tensors({"model"})};
  Json& settings = checkpoint.settings;
  Tensors& tensors = checkpoint.tensors;
  checkpoint.segmentation = read_segmentation(settings);
  for (const auto& [name, values] : file.tensors({"generator"})) tensors["generator." + name] = values;

  const auto table = [&](const std::string& side) {
    return tensor_named(tensors, side + ".embeddings.make_embedding.emb_luts.0.weight", 2).shape;
  };
  settings["source_size"] = table("encoder")[0];
  settings["target_size"] = table("decoder")[0];
  settings["width"] = table("decoder")[1];
  // The options for these came later than the change of their defaults.
  settings["has_attention_bias"] = tensors.contains("encoder.transformer.0.self_attn.linear_query.bias");
  settings["has_ffn_bias"] = tensors.contains("encoder.transformer.0.feed_forward.w_1.bias");

  const Json vocabulary = read_plain(file, {"vocab"});
  checkpoint.dictionaries = {read_dictionary(vocabulary, "src"), read_dictionary(vocabulary, "tgt")};
  checkpoint.generation_config = read_generation_config(vocabulary, checkpoint.dictionaries->target);
  // Training needs these in the model's config too.
  for (const char* key : {"eos_token_id", "decoder_start_token_id"}) settings[key] = checkpoint.generation_config[key];
  if (const auto pad = checkpoint.dictionaries->target.special.pad) settings["pad_token_id"] = *pad;
  return checkpoint;
}

}  // namespace weft::toolkits
