// What a checkpoint may vary, what it may not, and where random weights come from.
#include <numeric>

#include "tests/models/forward.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/checkpoint.h"
#include "weft/formats/json.h"

namespace weft::testing {
namespace {

/// A tiny checkpoint to tamper with.
struct Edited {
  explicit Edited(const std::string& name)
      : config(read_json(tiny_models / name / "config.json")),
        tensors(read_checkpoint(tiny_models / name)),
        batch(expectations(name)) {}

  void rename(const std::string& from, const std::string& to) {
    Tensors renamed;
    for (const auto& [old_name, values] : tensors) {
      std::string name = old_name;
      if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
      renamed[name] = values;
    }
    tensors = renamed;
  }

  Network load(const NetworkOptions& options = {}) const {
    scratch.write("config.json", config.dump());
    write_safetensors(scratch.path() / "model.safetensors", tensors, {}, true);
    return Network::load(Repository(scratch.path()), options);
  }
  auto loading() const {
    return [this] { load(); };
  }
  double error() const { return relative_error(forward(load(), batch), batch.at("output").values<float>()); }

  Json config;
  Tensors tensors, batch;
  Scratch scratch;
};

Tensor times(const Tensor& tensor, float factor) {
  std::vector<float> values = tensor.values<float>();
  for (float& value : values) value *= factor;
  return Tensor::from(values, tensor.shape);
}

TEST(Loading, TakesOldNormNamesBuffersAndEitherPrefix) {
  Edited bert("bert");
  bert.rename("LayerNorm.weight", "LayerNorm.gamma");
  bert.rename("LayerNorm.bias", "LayerNorm.beta");
  bert.tensors["embeddings.position_ids"] = Tensor::from(std::vector<int64_t>(66));
  bert.rename("", "bert.");
  EXPECT_LE(bert.error(), 1e-4);

  Edited gpt2("gpt2");
  gpt2.rename("transformer.", "");
  gpt2.tensors["h.1.attn.bias"] = Tensor::from(std::vector<float>(4));
  EXPECT_LE(gpt2.error(), 1e-4);
}

TEST(Loading, TiedHeadIsHeldOnceUnderWhicheverNamesItIsStored) {
  Edited gpt2("gpt2");
  gpt2.tensors["lm_head.weight"] = gpt2.tensors.at("transformer.wte.weight");
  EXPECT_LE(gpt2.error(), 1e-4);
  EXPECT_FALSE(gpt2.load().weights().values().contains("lm_head.weight"));
  gpt2.tensors.erase("transformer.wte.weight");
  EXPECT_LE(gpt2.error(), 1e-4);
}

TEST(Loading, StoredHeadThatDiffersIsUntied) {
  Edited gpt2("gpt2");
  gpt2.tensors["lm_head.weight"] = times(gpt2.tensors.at("transformer.wte.weight"), 2);
  gpt2.batch["output"] = times(gpt2.batch.at("output"), 2);
  EXPECT_LE(gpt2.error(), 1e-4);
}

TEST(Loading, ReadsTheConfigsOfTransformers4) {
  Edited llama("llama");
  Json scaling = llama.config["rope_parameters"];
  llama.config["rope_theta"] = scaling["rope_theta"];
  scaling.erase("rope_theta");
  llama.config["rope_scaling"] = scaling;
  llama.config.erase("rope_parameters");
  EXPECT_LE(llama.error(), 1e-4);

  Edited flan("t5-odd-flan");
  for (const char* key : {"scale_decoder_outputs", "dense_act_fn", "is_gated_act"}) flan.config.erase(key);
  flan.config["tie_word_embeddings"] = false;
  EXPECT_LE(flan.error(), 1e-4);
}

TEST(Loading, NamesAMissingMisshapenOrUnexpectedTensor) {
  Edited missing("llama-odd"), misspelt("gpt2"), misshapen("gpt2"), deeper("bert-token"), integral("gpt2"),
      twice("gpt2");
  missing.tensors.erase("lm_head.weight");
  EXPECT_THAT(missing.loading(), fails_with(missing.scratch.path().string(), "lacks the tensor 'lm_head.weight'"));
  misspelt.rename("ln_f", "ln_g");
  EXPECT_THAT(misspelt.loading(), fails_with("'ln_f.weight' and 1 more; did you mean 'ln_g.weight'?"));
  Edited foreign("gpt2");
  foreign.rename("mlp", "feed");
  EXPECT_THAT(foreign.loading(), fails_with("left over are h.0.feed.c_fc.weight, h.0.feed.c_proj.weight"));
  misshapen.config["n_inner"] = 90;
  EXPECT_THAT(misshapen.loading(), fails_with("'transformer.h.0.mlp.c_fc.weight' has shape", "96", "90"));
  deeper.config["num_hidden_layers"] = 0;
  EXPECT_THAT(deeper.loading(), fails_with("no place for the tensor 'bert.encoder.layer.0.", "and 15 more"));
  integral.tensors["transformer.ln_f.bias"] = Tensor::from(std::vector<int32_t>(64));
  EXPECT_THAT(integral.loading(), fails_with("'transformer.ln_f.bias' holds i32"));
  twice.tensors["wpe.weight"] = twice.tensors.at("transformer.wpe.weight");
  EXPECT_THAT(twice.loading(), fails_with("both stand for 'wpe.weight'"));
}

TEST(Loading, RefusesSettingsThatAreNotImplemented) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"bert", R"({"position_embedding_type": "relative_key"})", "position_embedding_type is \"relative_key\""},
      {"bert", R"({"is_decoder": true})", "is_decoder is true"},
      {"bert", R"({"is_causal": true})", "is_causal is true"},
      {"llama", R"({"is_causal": false})", "is_causal is false"},
      {"gpt2", R"({"is_causal": false})", "is_causal is false"},
      {"bert", R"({"hidden_act": "mish"})", "($hidden_act) is \"mish\", which is not implemented"},
      {"bert", R"({"hidden_size": 100, "num_attention_heads": 8})", "a width of 100 cannot be cut into 8 heads"},
      {"bert", R"({"num_hidden_layers": "two"})", "($num_hidden_layers): expected an integer"},
      {"bert", R"({"num_hidden_layers": 1000000})", "at most 1000 times"},
      {"bert", R"({"vocab_size": -1})", "($vocab_size) must be from 1"},
      {"bert", R"({"model_type": "robrta"})", "did you mean 'roberta'?"},
      {"bert", R"({"quantization_config": {"bits": 4}})", "quantized"},
      {"bert-token", R"({"id2label": {"0": "a", "7": "b"}})", "id2label"},
      {"gpt2", R"({"n_embd": 100, "n_head": 8})", "a width of 100 cannot be cut into 8 heads"},
      {"llama", R"({"hidden_size": 100, "num_attention_heads": 8, "head_dim": null})", "100 is not a multiple of 8"},
      {"llama", R"({"rope_parameters": {"rope_type": "longrope"}})", "rope_type \"longrope\" is not implemented"},
      {"qwen2-yarn", R"({"rope_parameters": {"mscale": 2}})", "\"mscale\" is not implemented"},
      {"qwen2", R"({"layer_types": ["full_attention", "sliding_attention"]})", "\"sliding_attention\""},
  };
  for (const auto& [name, patch, message] : cases) {
    Edited edited(name);
    edited.config.merge_patch(parse_json(patch));
    EXPECT_THAT(edited.loading(), fails_with(message)) << patch;
  }
}

TEST(Loading, TakesTheOtherNameForTheNumberOfHeads) {
  for (const auto& [name, key] : {std::pair("gpt2", "n_head"), std::pair("distilbert-token", "n_heads"),
                                  std::pair("bart", "encoder_attention_heads")}) {
    Edited edited(name);
    edited.config["num_attention_heads"] = std::exchange(edited.config[key], 8);
    EXPECT_LE(edited.error(), 1e-4) << name;
  }
}

TEST(Loading, StoredSinusoidsOfFsmtReplaceTheComputedOnes) {
  Edited fsmt("fsmt");
  const Tensor table = Tensor::from(std::vector<float>(66 * 32, 0.5F), {66, 32});
  fsmt.tensors["model.decoder.embed_positions.weight"] = table;
  EXPECT_EQ(fsmt.load().weights().values().at("decoder.embed_positions.weight").values<float>(), table.values<float>());
  EXPECT_GT(fsmt.error(), 1e-2);
}

TEST(Loading, SetsAsideHeadsThatAreNotAskedFor) {
  EXPECT_EQ(tiny_network("bert-token", {.architecture = "BertModel"}).facts().head, Head::none);
  Edited squad("bert-token");
  squad.config["architectures"] = {"BertForQuestionAnswering"};
  squad.rename("classifier", "qa_outputs");
  EXPECT_EQ(squad.load().facts().head, Head::none);
  EXPECT_THAT([&] { squad.load({.architecture = "BertForQuestionAnswering"}); }, fails_with("has no head"));
}

TEST(Loading, EncoderMayHaveLostItsMaskedHead) {
  Edited bert("bert");
  bert.config["architectures"] = {"BertForMaskedLM"};
  EXPECT_LE(bert.error(), 1e-4);
  EXPECT_THAT([&] { bert.load({.architecture = "BertForMaskedLM"}); }, fails_with("lacks the tensor 'cls.predictions"));
}

TEST(Loading, PrefersTheFoldersOwnDefinition) {
  Edited gpt2("gpt2");
  gpt2.scratch.write("definition.yaml", "extends: gpt2\nlet: {activation_function: relu}");
  EXPECT_GT(gpt2.error(), 1e-2);
  const auto plain = gpt2.scratch.write("plain.yaml", "extends: gpt2");
  EXPECT_EQ(forward(gpt2.load({.definition = plain}), gpt2.batch), forward(tiny_network("gpt2"), gpt2.batch));
}

TEST(Loading, T5PastTheRangeOfF16IsRightInBf16) {
  Edited t5("t5");
  Tensor& weight = t5.tensors.at("encoder.block.0.layer.1.DenseReluDense.wo.weight");
  weight = times(weight, 1 << 16);
  const Network network = t5.load();
  const auto exact = forward(network, t5.batch);
  EXPECT_FALSE(std::isfinite(relative_error(forward(network, t5.batch, {.dtype = f16}), exact)));
  EXPECT_LE(relative_error(forward(network, t5.batch, {.dtype = bf16}), exact),
            1.5 * t5.batch.at("error_bf16").values<float>()[0]);
}

TEST(Loading, TranslatesTheNamesAndConfigOfAnotherFormat) {
  Edited other("llama-wide-head");
  const auto definition = other.scratch.write("other.yaml", R"(
extends: llama
formats:
  other:
    config: {vocab_size: $words, hidden_size: $sizes.width, intermediate_size: 3 * $sizes.width, head_dim: 256,
             num_attention_heads: 1, num_hidden_layers: 1, rope_theta: $absent}
    supports: {flavour: plain}
    prefix: net
    rename:
      blocks.*.before: blocks.*.input_layernorm
      blocks: layers
      qkv: [q_proj, k_proj, v_proj]
)");
  std::vector<float> stacked;
  for (const std::string part : {"q", "k", "v"})
    std::ranges::copy(other.tensors.extract("layers.0.self_attn." + part + "_proj.weight").mapped().values<float>(),
                      std::back_inserter(stacked));
  other.tensors["layers.0.self_attn.qkv.weight"] = Tensor::from(stacked, {768, 16});
  other.rename("input_layernorm", "before");
  other.rename("layers", "blocks");
  other.rename("", "net.");
  Json config = {{"words", 211}, {"sizes", {{"width", 16}}}, {"flavour", "plain"}};
  const auto translate = [&] {
    return Network::translate("llama", "other", config, other.tensors, {.definition = definition});
  };
  EXPECT_LE(relative_error(forward(translate(), other.batch), other.batch.at("output").values<float>()), 1e-4);
  config["flavour"] = "spicy";
  EXPECT_THAT(translate, fails_with("flavour is \"spicy\""));
}

const NetworkOptions small_gpt2 = {.config = {{"n_embd", "96"}, {"n_layer", "2"}, {"vocab_size", "1000"}}};

std::vector<float> drawn(const std::string& name, const RandomWeights& weights = {}) {
  return Network::random("gpt2", small_gpt2, weights).weights().at(name).values<float>();
}

double moment(const std::vector<float>& values, int power) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [&](double sum, float x) { return sum + std::pow(x, power); }) /
         values.size();
}

TEST(RandomWeights, DependOnTheSeedAndTheNameAlone) {
  EXPECT_EQ(drawn("wte.weight", {.threads = 1}), drawn("wte.weight", {.threads = 3}));
  EXPECT_NE(drawn("wte.weight"), drawn("wte.weight", {.seed = 1}));
  EXPECT_NE(drawn("h.0.mlp.c_fc.weight"), drawn("h.1.mlp.c_fc.weight"));
}

TEST(RandomWeights, FollowTheirInitializers) {
  const std::vector<float> table = drawn("wte.weight", {.dtype = f16});
  EXPECT_NEAR(moment(table, 1), 0, 3e-4);
  EXPECT_NEAR(std::sqrt(moment(table, 2)), 0.02, 2e-4);
  EXPECT_NEAR(moment(table, 4) / std::pow(moment(table, 2), 2), 3, 0.1);
  EXPECT_NEAR(std::sqrt(moment(drawn("h.1.mlp.c_proj.weight"), 2)), 0.01, 2e-4);
  EXPECT_THAT(drawn("ln_f.weight"), ::testing::Each(1));
  EXPECT_THAT(drawn("h.0.attn.c_attn.bias"), ::testing::Each(0));
}

TEST(RandomWeights, RefuseUnknownKeysAndImpossibleSizes) {
  EXPECT_THAT([] { Network::random("gpt2", {.config = {{"n_layers", "2"}}}); }, fails_with("did you mean 'n_layer'?"));
  EXPECT_THROW(Network::random("gpt2", {.config = {{"vocab_size", "2000000000"}, {"n_embd", "76800"}}}), OutOfMemory);
}

}  // namespace
}  // namespace weft::testing
