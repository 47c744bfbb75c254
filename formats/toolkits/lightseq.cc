// LightSeq's fused layers keep all their parameters in one flat tensor, `para`.
#include "weft/formats/toolkits/readers.h"

namespace weft::toolkits {
namespace {

/// Since version 3, the clipping ranges of quantization lie among the parameters, whether or not it is used.
constexpr int64_t encoder_clips = 12, decoder_clips = 24;

int64_t size_setting(const Json& settings, const std::string& key) {
  constexpr int32_t largest = 1 << 20;  // No product of three sizes overflows.
  const auto size = field<int32_t>(settings, key);
  require(size > 0 && size <= largest, "{} is {}, which is out of range", key, size);
  return size;
}

/// Replaces one flat tensor with views of its parts, from front to back.
class Cutter {
 public:
  Cutter(Tensors& tensors, std::string scope)
      : tensors_(tensors), scope_(std::move(scope)), flat_(tensor_named(tensors, scope_ + ".para", 1)) {
    tensors.erase(scope_ + ".para");
  }

  int64_t left() const { return flat_.elements() - taken_; }

  Tensor take(const Shape& shape) {
    require(shape.elements() <= left(), "the tensor '{}.para' is too short for the model's sizes", scope_);
    taken_ += shape.elements();
    return flat_.slice(0, taken_ - shape.elements(), taken_).reshape(shape);
  }

  /// The weight and the bias of a linear layer, or of a norm.
  void layer(std::string_view name, const Shape& weight) {
    tensors_[fmt::format("{}.{}.weight", scope_, name)] = take(weight);
    tensors_[fmt::format("{}.{}.bias", scope_, name)] = take({weight[0]});
  }

  void finish(int64_t clips) const {
    require(left() == 0 || left() == clips, "the tensor '{}.para' is too long for the model's sizes", scope_);
  }

 private:
  Tensors& tensors_;
  std::string scope_;
  Tensor flat_;
  int64_t taken_ = 0;
};

void unpack_embedding(Tensors& tensors, const Json& settings, const std::string& side, const char* positions_key) {
  const std::string scope = side + ".embed_tokens";
  if (!tensors.contains(scope + ".para")) return;  // Version 2 has a plain table.
  const int64_t width = size_setting(settings, "encoder_embed_dim");
  const bool learned =
      field_or(settings, "encoder_learned_pos", false) || field_or(settings, "decoder_learned_pos", false);
  const int64_t positions = learned ? size_setting(settings, positions_key) : 0;
  Cutter cutter(tensors, scope);
  tensors[scope + ".weight"] = cutter.take({std::max<int64_t>(cutter.left() / width - positions, 1), width});
  if (learned) tensors[side + ".embed_positions.weight"] = cutter.take({positions, width});
  cutter.finish(1);
}

/// The first layer of the decoder holds every layer's projections of the source: all weights, and then all biases.
void unpack_source_projections(Tensors& tensors, Cutter& cutter, int64_t layers, int64_t width) {
  for (const bool is_bias : {false, true})
    for (int64_t index = 0; index < layers; ++index)
      for (const char* projection : {"k_proj", "v_proj"})
        tensors[fmt::format("decoder.layers.{}.encoder_attn.{}.{}", index, projection, is_bias ? "bias" : "weight")] =
            cutter.take(is_bias ? Shape{width} : Shape{width, width});
}

void unpack_layers(Tensors& tensors, const Json& settings, const std::string& side) {
  const int64_t width = size_setting(settings, "encoder_embed_dim"), layers = size_setting(settings, side + "_layers");
  const int64_t inner = size_setting(settings, side + "_ffn_embed_dim");
  require(layers <= std::ssize(tensors), "{}_layers is {}, but there are fewer tensors", side, layers);
  const bool is_decoder = side == "decoder";
  for (int64_t index = 0; index < layers; ++index) {
    Cutter cutter(tensors, fmt::format("{}.layers.{}", side, index));
    cutter.layer("self_attn.qkv_proj", {3 * width, width});
    cutter.layer("self_attn.out_proj", {width, width});
    cutter.layer("self_attn_layer_norm", {width});
    if (is_decoder) {
      cutter.layer("encoder_attn.q_proj", {width, width});
      cutter.layer("encoder_attn.out_proj", {width, width});
      cutter.layer("encoder_attn_layer_norm", {width});
    }
    cutter.layer("fc1", {inner, width});
    cutter.layer("fc2", {width, inner});
    cutter.layer("final_layer_norm", {width});
    if (is_decoder && index == 0) {
      if (cutter.left() - decoder_clips == 2 * layers * (width + 1) * width) cutter.take({decoder_clips});
      unpack_source_projections(tensors, cutter, layers, width);
    }
    cutter.finish(is_decoder ? decoder_clips : encoder_clips);
  }
}

}  // namespace

Tensors unpack_lightseq(Tensors packed, const Json& settings) {
  for (const std::string side : {"encoder", "decoder"}) {
    if (auto table = packed.extract(side + ".embed_tokens.embeddings"))
      packed[side + ".embed_tokens.weight"] = table.mapped();
    unpack_embedding(packed, settings, side, side == "encoder" ? "max_source_positions" : "max_target_positions");
    unpack_layers(packed, settings, side);
  }
  return packed;
}

}  // namespace weft::toolkits
