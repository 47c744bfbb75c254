# The Vision Transformer (arXiv 2010.11929): a pre-norm encoder over the patches of an image.
version: 1
model_type: vit

config:
  image_size: 224
  patch_size: 16
  num_channels: 3
  hidden_size: 768
  intermediate_size: 3072
  num_hidden_layers: 12
  num_attention_heads: 12
  hidden_act: gelu
  qkv_bias: true
  layer_norm_eps: 1e-12
  hidden_dropout_prob: 0.0
  attention_probs_dropout_prob: 0.0
  initializer_range: 0.02
  num_labels: 2

supports: {is_causal: false}

defaults:
  patches: {init: $initializer_range}
  class_token: {init: $initializer_range}
  positions: {init: $initializer_range}
  linear: {init: $initializer_range}
  layer_norm: {eps: $layer_norm_eps}
  dropout: {rate: $hidden_dropout_prob}

layers:
  block:
    - residual:
        - layer_norm: layernorm_before
        - attention:
            name: attention.attention
            heads: $num_attention_heads
            dropout: $attention_probs_dropout_prob
            query: {linear: {name: query, bias: $qkv_bias}}
            key: {linear: {name: key, bias: $qkv_bias}}
            value: {linear: {name: value, bias: $qkv_bias}}
        - linear: attention.output.dense
        - dropout
    - residual:
        - layer_norm: layernorm_after
        - linear: {name: intermediate.dense, size: $intermediate_size}
        - activation: $hidden_act
        - linear: {name: output.dense, size: $hidden_size}
        - dropout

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
      - pool: first
      - linear: {name: classifier, size: $num_labels}

checkpoint:
  prefix: vit
  rename:  # The names that transformers 5 uses in memory, and writes on request.
    layers: encoder.layer
    q_proj: attention.query
    k_proj: attention.key
    v_proj: attention.value
    o_proj: output.dense
    mlp.fc1: intermediate.dense
    mlp.fc2: output.dense
  unused: [pooler.*, embeddings.mask_token]

transformers:
  model_type: vit
  class: ViT
  rename:
    encoder.layer: layers
    attention.query: q_proj
    attention.key: k_proj
    attention.value: v_proj
    attention.output.dense: attention.o_proj
    intermediate.dense: mlp.fc1
    output.dense: mlp.fc2
