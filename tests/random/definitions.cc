// Draws a model's sizes and habits once, and writes its layers from them.
#include "tests/random/definitions.h"

#include "weft/runtime/require.h"

namespace weft::testing {
namespace {

using fmt::format;
using Layers = std::vector<std::string>;

std::string list(const Layers& layers) { return format("[{}]", fmt::join(layers, ", ")); }

class Writer {
 public:
  Writer(Dice& dice, Scale scale) : dice_(dice), is_large_(scale == Scale::large) {}

  std::string definition() {
    switch (dice_.below(7)) {
      case 0:
      case 1: {
        const std::string model = stack("body", words("body"), false, false);
        return text("model: " + model, dice_.percent(50) ? classifier("sequence_classifier") : vocabulary("masked_lm"));
      }
      case 2: {
        const std::string model = stack("body", image(), false, false);
        return text("model: " + model, classifier("image_classifier"));
      }
      case 3: {
        const std::string encoder = stack("encoder", words("encoder"), false, false);
        const std::string decoder = stack("body", words("body"), true, true);
        return text(format("encoder: {}\ndecoder: {}", encoder, decoder), vocabulary("language_model"));
      }
      default: {
        const std::string model = stack("body", words("body"), true, false);
        return text("model: " + model, vocabulary("language_model"));
      }
    }
  }

 private:
  enum class Positions { learned, sinusoids, rotary, distances };
  enum class Block { pre_norm, post_norm, parallel };

  std::string text(const std::string& body, const std::string& head) const {
    return format(
        "version: 1\nconfig: {{vocab_size: {}, decoder_start_token_id: 0}}\n{}\nheads:\n  ForRandom:\n    {}\n",
        vocabulary_size_, body, head);
  }

  int64_t size(int64_t most, std::initializer_list<int> large) {
    const int64_t aligned = is_large_ ? dice_.one_of(large) : 8 * dice_.between(1, most / 8);
    return dice_.percent(is_aligned_ ? 95 : 20) ? aligned : aligned + dice_.between(-4, 3);
  }

  std::string activation() {
    return format("{{activation: {}}}", dice_.one_of({"relu", "gelu", "gelu", "gelu_new", "quick_gelu", "silu", "silu",
                                                      "tanh", "sigmoid", "elu"}));
  }

  std::string linear(const std::string& name, int64_t features) {
    const bool has_bias = has_biases_ != dice_.percent(5);
    return format("{{linear: {{name: {}, size: {}, bias: {}, stored: {}}}}}", name, features, has_bias, order_);
  }

  std::string norm(const std::string& name) const {
    return centres_ ? format("{{layer_norm: {{name: {}, bias: {}}}}}", name, has_biases_)
                    : format("{{rms_norm: {}}}", name);
  }

  Layers words(const std::string& stack) {
    Layers layers{format("{{embedding: {{name: words, count: $vocab_size, size: {}}}}}", width_)};
    if (dice_.percent(50)) layers.push_back(format("{{scale: {}}}", std::sqrt(width_)));
    if (positions_ == Positions::learned) layers.emplace_back("{positions: {name: places, count: 402, offset: 2}}");
    if (positions_ == Positions::sinusoids)
      layers.push_back(format("{{sinusoids: {{count: 400, interleaved: {}}}}}", dice_.percent(50)));
    if (dice_.percent(30)) layers.push_back(norm(stack + "_norm"));
    return layers;
  }

  Layers image() {
    const int64_t patch = dice_.between(1, 4), channels = dice_.one_of({1, 3});
    const int64_t height = patch * dice_.between(1, is_large_ ? 14 : 4),
                  width = patch * dice_.between(1, is_large_ ? 14 : 4);
    const std::string shape = format("image: [{}, {}], channels: {}", height, width, channels);
    positions_ = Positions::learned;
    if (!is_large_ && dice_.percent(30))
      return {format("{{pixels: {{{}}}}}", shape),
              format("{{conv2d: {{name: stem, size: {}, kernel: 3, padding: 1, stride: {}}}}}", width_, patch),
              format("{{group_norm: {{name: groups, groups: {}}}}}", width_ % 4 ? 1 : 2), activation(), "flatten"};
    Layers layers{format("{{patches: {{name: patches, {}, patch: {}, size: {}}}}}", shape, patch, width_)};
    if (dice_.percent(70)) layers.push_back(format("{{class_token: {{name: token, count: {}}}}}", dice_.between(1, 2)));
    layers.emplace_back("{positions: {name: places}}");
    return layers;
  }

  Layers attention(bool causal, bool cross) {
    const int64_t wide = heads_ * head_size_, narrow = key_heads_ * head_size_;
    std::string settings = format("name: mix, heads: {}, causal: {}, cross: {}", heads_, causal, cross);
    if (is_linear_ && !cross && positions_ != Positions::distances)
      settings += ", kind: linear";
    else if (positions_ == Positions::distances && !cross)
      settings += ", distance_bias: {use: distances}";
    else if (dice_.percent(20))
      settings += ", scale: 0.11, dropout: 0.2";

    const bool turns = positions_ == Positions::rotary && !cross && head_size_ % 2 == 0;
    if (!cross && !turns && dice_.percent(50))
      return {linear("qkv", wide + 2 * narrow), format("{{attention: {{{}, key_heads: {}}}}}", settings, key_heads_),
              linear("out", width_)};
    Layers queries{linear("q", wide)}, keys{linear("k", narrow)};
    if (dice_.percent(15)) queries.push_back(norm("q_norm")), keys.push_back(norm("k_norm"));
    if (turns) {
      const int64_t turned = dice_.percent(70) ? head_size_ : 2 * dice_.between(1, head_size_ / 2);
      keys.push_back(queries.emplace_back(format("{{rotary: {{head_size: {}, size: {}, count: 400, interleaved: {}}}}}",
                                                 head_size_, turned, dice_.percent(30))));
    }
    return {format("{{attention: {{{}, query: {}, key: {}, value: {}}}}}", settings, list(queries), list(keys),
                   linear("v", narrow)),
            linear("out", width_)};
  }

  Layers feed_forward() {
    const int64_t inner = size(96, {512, 1024, 2816, 3072, 4864});
    const std::string activated = list({linear("gate", inner), activation()});
    switch (dice_.below(5)) {
      case 0:
      case 1: return {format("{{multiply: [{}, {}]}}", activated, linear("up", inner)), linear("down", width_)};
      case 2:
        return {
            linear("both", 2 * inner),
            format("{{multiply: [[{{chunk: {{part: 0, of: 2}}}}, {}], {{chunk: {{part: 1, of: 2}}}}]}}", activation()),
            linear("down", width_)};
      default: return {activated, linear("down", width_)};
    }
  }

  std::string branch(const std::string& name, Layers layers) {
    if (dice_.percent(15)) layers.emplace_back("{layer_scale: {name: gain}}");
    if (dice_.percent(40)) layers.emplace_back("{dropout: 0.2}");
    return format("{{group: {{name: {}, layers: {}}}}}", name, list(layers));
  }

  std::string stack(const std::string& name, Layers layers, bool causal, bool cross) {
    if (positions_ == Positions::distances)
      layers.push_back(
          format("{{keep: {{as: distances, layers: {{distance_buckets: {{name: far, count: 8, reach: 20, heads: {}, "
                 "causal: {}}}}}}}}}",
                 heads_, causal));
    Layers branches{branch("self", attention(causal, false))}, block;
    if (cross) branches.push_back(branch("cross", attention(false, true)));
    branches.push_back(branch("mlp", feed_forward()));
    for (size_t i = 0; i < branches.size(); ++i) {
      const std::string normalized = norm(format("norm{}", i));
      block.push_back(block_ == Block::pre_norm ? format("{{residual: [{}, {}]}}", normalized, branches[i])
                                                : format("{{residual: [{}]}}, {}", branches[i], normalized));
    }
    if (block_ == Block::parallel) block = {format("{{residual: [{}, {{add: {}}}]}}", norm("norm"), list(branches))};
    layers.push_back(format("{{repeat: {{name: blocks, times: {}, layers: {}}}}}",
                            is_large_ && width_ > 400 ? 1 : dice_.between(1, 2), list(block)));
    if (block_ != Block::post_norm) layers.push_back(norm("last_norm"));
    return format("\n  - group:\n      name: {}\n      layers:\n        - {}", name, fmt::join(layers, "\n        - "));
  }

  std::string classifier(const std::string& kind) {
    Layers layers{format("{{pool: {}}}", dice_.one_of({"first", "last", "mean", "max"}))};
    if (dice_.percent(50)) layers.insert(layers.end(), {linear("pooler", width_), activation()});
    layers.emplace_back("{linear: {name: labels, size: 2}}");
    return kind + ": " + list(layers);
  }

  std::string vocabulary(const std::string& kind) {
    Layers layers;
    if (dice_.percent(20)) layers = {linear("transform", width_), activation(), norm("head_norm")};
    layers.push_back(format("{{linear: {{name: head, size: $vocab_size, bias: false, tied: {}}}}}",
                            dice_.percent(50) ? "body.words" : "null"));
    if (dice_.percent(30)) layers.emplace_back("{bias: head_bias}");
    return kind + ": " + list(layers);
  }

  Dice& dice_;
  const bool is_large_, is_aligned_ = dice_.percent(is_large_ ? 90 : 50);
  const int64_t width_ = size(48, {128, 256, 384, 512, 768, 1024});
  const int64_t head_size_ = size(24, {32, 64, 64, 80, 128});
  const int64_t key_heads_ = dice_.between(1, 3), heads_ = key_heads_ * dice_.one_of({1, 1, 2, is_large_ ? 7 : 3});
  const int64_t vocabulary_size_ = is_large_ ? dice_.one_of({1000, 4099, 8197, 8448}) : dice_.between(5, 300);
  const bool has_biases_ = dice_.percent(60), centres_ = dice_.percent(50), is_linear_ = dice_.percent(10);
  const std::string order_ = dice_.percent(80) ? "out_in" : "in_out";
  const Block block_ = dice_.one_of({Block::pre_norm, Block::pre_norm, Block::post_norm, Block::parallel});
  Positions positions_ = static_cast<Positions>(dice_.below(4));
};

}  // namespace

std::string random_definition(Dice& dice, Scale scale) { return Writer(dice, scale).definition(); }

}  // namespace weft::testing
