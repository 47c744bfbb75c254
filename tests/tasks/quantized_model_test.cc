// Whole models with `ModelOptions::quantize`. Their accuracy is measured on real checkpoints, in tests/real/.
#include <cmath>

#include "tests/tasks/tiny_models.h"

namespace weft::testing {
namespace {

double relative_error(const std::vector<float>& found, const std::vector<float>& exact) {
  double error = 0, squares = 0;
  for (size_t i = 0; i < exact.size(); ++i)
    error += std::pow(found.at(i) - exact[i], 2), squares += exact[i] * exact[i];
  return std::sqrt(error / squares);
}

class QuantizedModels : public TinyModels {
 protected:
  Model random(const std::string& definition, const std::string& architecture, Quantization kind) const {
    const std::map<std::string, std::string> small{{"vocab_size", "200"},
                                                   {"hidden_size", "128"},
                                                   {"intermediate_size", "1024"},
                                                   {"num_hidden_layers", "5"},
                                                   {"num_attention_heads", "2"}};
    return Model::load(definition, {.device = device(),
                                    .dtype = f16,
                                    .quantize = kind,
                                    .architecture = architecture,
                                    .config = small,
                                    .random_weights = true});
  }

  std::vector<Quantization> kinds() const {
    if (on_gpu() && Context(device()).gpu().capability != 90) {
      EXPECT_THAT([&] { load("bert", {.quantize = Quantization::fp8}); }, fails_with("fp8 needs a Hopper GPU"));
      return {Quantization::int8};
    }
    return {Quantization::int8, Quantization::fp8};
  }

  const std::vector<int32_t> ids{5, 17, 3, 120, 44, 9, 61, 180, 2};
};

TEST_P(QuantizedModels, EncodersStayNearAndShrink) {
  const Tensors inputs{{"input_ids", Tensor::from(ids, {1, std::ssize(ids)})}};
  const Model plain = random("bert", "BertModel", Quantization::none);
  const auto exact = plain.forward(inputs).at("last_hidden_state").values<float>();
  for (const Quantization kind : kinds()) {
    const Model model = random("bert", "BertModel", kind);
    const double error = relative_error(model.forward(inputs).at("last_hidden_state").values<float>(), exact);
    EXPECT_GT(error, 0);
    EXPECT_LT(error, kind == Quantization::fp8 ? 0.04 : 0.005);
    EXPECT_LT(model.memory().weights, 0.65 * plain.memory().weights);
  }
}

TEST_P(QuantizedModels, GeneratingAndScoringShareTheirWeights) {
  for (const Quantization kind : kinds()) {
    const Model model = random("llama", "LlamaForCausalLM", kind);
    const Prompt prompt{.ids = ids};
    const Score score = model.score({prompt}).at(0);
    const size_t scoring_bytes = model.memory().weights;
    const Generation generated = model.generate({prompt}, {.max_new_tokens = 4}).at(0);
    ASSERT_EQ(generated.error, "");
    // A prompt's last layer needs no queries, so its keys and values have a matrix of their own.
    EXPECT_LE(model.memory().weights - scoring_bytes, 2 * 128 * 128 * size_of(f16));

    Prompt whole = prompt;
    whole.ids->insert(whole.ids->end(), generated.ids.begin(), generated.ids.end());
    EXPECT_NEAR(model.score({whole}).at(0).logprob - score.logprob, generated.score, 0.03);
  }
}

TEST_P(QuantizedModels, CannotBeTrained) {
  const Model model = load("gpt2", {.quantize = Quantization::int8});
  EXPECT_THAT([&] { const Trainer trainer(model, {}); }, fails_with("a quantized model cannot be trained"));
}

WEFT_ON_EACH_DEVICE(QuantizedModels);

}  // namespace
}  // namespace weft::testing
