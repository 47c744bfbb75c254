# InternViT as OpenGVLab publishes it. Every size has this model type; the defaults are those of the first 6B.
version: 1
model_type: intern_vit_6b
extends: internvl_vision

config:
  image_size: 224
  hidden_size: 3200
  intermediate_size: 12800
  num_hidden_layers: 48
  num_attention_heads: 25
  qkv_bias: false
  qk_normalization: true
  norm_type: rms_norm
  initializer_factor: 0.1
  dropout: 0.0

let:
  attention_bias: $qkv_bias
  use_qk_norm: $qk_normalization
  qk_norm_eps: $layer_norm_eps
  layer_scale_init_value: $initializer_factor
  projection_dropout: $dropout

checkpoint:
  prefix: vision_model
  rename:
    class_embedding: cls_token
    patch_embedding: patch_embeddings.projection
    position_embedding: position_embeddings
    encoder.layers: encoder.layer
    attn.qkv: [attention.q_proj, attention.k_proj, attention.v_proj]
    attn.proj: attention.projection_layer
    attn: attention
    norm1: layernorm_before
    norm2: layernorm_after
    ls1: lambda_1
    ls2: lambda_2
