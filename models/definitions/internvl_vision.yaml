# InternViT (arXiv 2312.14238): a ViT with a scale for each channel of each branch. The defaults have the size of
# InternViT-300M. InternViT-6B has RMS norms, and also normalizes its queries and keys over their whole width.
version: 1
model_type: internvl_vision

config:
  image_size: [448, 448]
  patch_size: [14, 14]
  num_channels: 3
  hidden_size: 1024
  intermediate_size: 4096
  num_hidden_layers: 24
  num_attention_heads: 16
  hidden_act: gelu
  attention_bias: false
  use_qk_norm: false
  norm_type: layer_norm
  layer_norm_eps: 1e-6
  use_absolute_position_embeddings: true
  use_mean_pooling: true
  layer_scale_init_value: 0.1
  hidden_dropout_prob: 0.0
  attention_dropout: 0.0
  projection_dropout: 0.0
  initializer_range: 0.02
  num_labels: 2

supports: {norm_type: [layer_norm, rms_norm]}

let: {qk_norm_eps: 1e-6}

defaults:
  patches: {init: $initializer_range}
  class_token: {init: $initializer_range}
  positions: {init: $initializer_range}
  linear: {init: $initializer_range}
  layer_norm: {eps: $layer_norm_eps}
  rms_norm: {eps: $layer_norm_eps}
  layer_scale: {init: $layer_scale_init_value}
  dropout: {rate: $hidden_dropout_prob}

layers:
  norm:
    - layer_norm: {if: $norm_type == layer_norm}
    - rms_norm: {if: $norm_type == rms_norm}
  normalized(letter):
    - linear: {name: $letter + _proj, bias: $attention_bias}
    - rms_norm: {name: $letter + _norm, eps: $qk_norm_eps, if: $use_qk_norm}
  block:
    - residual:
        - norm: layernorm_before
        - attention:
            name: attention
            heads: $num_attention_heads
            dropout: $attention_dropout
            query: {normalized: q}
            key: {normalized: k}
            value: {linear: {name: v_proj, bias: $attention_bias}}
        - linear: attention.projection_layer
        - dropout: $projection_dropout
        - layer_scale: lambda_1
    - residual:
        - norm: layernorm_after
        - linear: {name: mlp.fc1, size: $intermediate_size}
        - activation: $hidden_act
        - linear: {name: mlp.fc2, size: $hidden_size}
        - dropout
        - layer_scale: lambda_2

model:
  - patches:
      name: embeddings.patch_embeddings.projection
      image: $image_size
      patch: $patch_size
      channels: $num_channels
      size: $hidden_size
  - class_token: embeddings.cls_token
  - positions: {name: embeddings.position_embeddings, stored: batch, if: $use_absolute_position_embeddings}
  - dropout
  - repeat: {name: encoder.layer, times: $num_hidden_layers, layers: block}
  - layer_norm: {name: layernorm, if: not $use_mean_pooling}

heads:
  ForImageClassification:  # For fine-tuning. No published checkpoint has it, and nor does transformers.
    image_classifier:
      - pool_patches
      - layer_norm: fc_norm
      - linear: {name: classifier, size: $num_labels}

checkpoint:
  prefix: internvl_vision
  unused: [embeddings.mask_token]

transformers:
  model_type: internvl_vision
  class: InternVLVision
