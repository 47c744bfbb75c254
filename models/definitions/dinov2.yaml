# DINOv2 (arXiv 2304.07193): a ViT with a scale for each channel of each branch. The giant has a gated MLP.
version: 1
model_type: dinov2

config:
  image_size: 224
  patch_size: 14
  num_channels: 3
  hidden_size: 768
  mlp_ratio: 4
  num_hidden_layers: 12
  num_attention_heads: 12
  hidden_act: gelu
  use_swiglu_ffn: false
  qkv_bias: true
  layer_norm_eps: 1e-6
  layerscale_value: 1.0
  hidden_dropout_prob: 0.0
  attention_probs_dropout_prob: 0.0
  initializer_range: 0.02
  num_labels: 2

defaults:
  patches: {init: $initializer_range}
  class_token: {init: $initializer_range}
  positions: {init: $initializer_range}
  linear: {init: $initializer_range}
  layer_norm: {eps: $layer_norm_eps}
  layer_scale: {init: $layerscale_value}
  dropout: {rate: $hidden_dropout_prob}

layers:
  mlp:
    - linear: {name: fc1, size: $hidden_size * $mlp_ratio}
    - activation: $hidden_act
    - linear: {name: fc2, size: $hidden_size}
  gated_mlp:
    - linear: {name: weights_in, size: 2 * (2 * $hidden_size * $mlp_ratio // 3)}
    - multiply:
        - [chunk: {part: 0, of: 2}, activation: silu]
        - chunk: {part: 1, of: 2}
    - linear: {name: weights_out, size: $hidden_size}
  block:
    - residual:
        - layer_norm: norm1
        - attention:
            name: attention.attention
            heads: $num_attention_heads
            dropout: $attention_probs_dropout_prob
            query: {linear: {name: query, bias: $qkv_bias}}
            key: {linear: {name: key, bias: $qkv_bias}}
            value: {linear: {name: value, bias: $qkv_bias}}
        - linear: attention.output.dense
        - dropout
        - layer_scale: layer_scale1.lambda1
    - residual:
        - layer_norm: norm2
        - mlp: {name: mlp, if: not $use_swiglu_ffn}
        - gated_mlp: {name: mlp, if: $use_swiglu_ffn}
        - layer_scale: layer_scale2.lambda1

model:
  - patches:
      name: embeddings.patch_embeddings.projection
      image: $image_size
      patch: $patch_size
      channels: $num_channels
      size: $hidden_size
  - class_token: embeddings.cls_token
  - positions: {name: embeddings.position_embeddings, stored: batch}
  - dropout
  - repeat: {name: encoder.layer, times: $num_hidden_layers, layers: block}
  - layer_norm: layernorm

heads:
  ForImageClassification:
    image_classifier:
      - concat: [pool: first, pool_patches]
      - linear: {name: classifier, size: $num_labels}

checkpoint:
  prefix: dinov2
  unused: [embeddings.mask_token]

transformers:
  model_type: dinov2
  class: Dinov2
