# Llama (arXiv 2302.13971): a pre-norm decoder with rotary positions, grouped queries and a gated MLP.
version: 1
model_type: llama

config:
  vocab_size: 32000
  max_position_embeddings: 2048
  sliding_window: null  # Past it, transformers generates with a window but scores without. Weft stops there.
  hidden_size: 4096
  intermediate_size: 11008
  num_hidden_layers: 32
  num_attention_heads: 32
  num_key_value_heads: null
  head_dim: null
  hidden_act: silu
  rms_norm_eps: 1e-6
  rope_parameters: null  # Before transformers 5: rope_theta and rope_scaling.
  rope_theta: 10000
  rope_scaling: null
  attention_bias: false
  mlp_bias: false
  attention_dropout: 0.0
  initializer_range: 0.02
  tie_word_embeddings: false
  bos_token_id: 1
  eos_token_id: 2
  pad_token_id: null

supports: {is_causal: true, partial_rotary_factor: 1, rope_interleaved: false, original_max_position_embeddings: null}

let:
  head_dim: $head_dim or $hidden_size // $num_attention_heads
  key_heads: $num_key_value_heads or $num_attention_heads
  rope: $rope_scaling or $rope_parameters
  qkv_bias: $attention_bias

defaults:
  embedding: {init: $initializer_range}
  linear: {init: $initializer_range}
  rms_norm: {eps: $rms_norm_eps}
  rotary:
    head_size: $head_dim
    count: $max_position_embeddings
    limit: $sliding_window
    base: $rope.rope_theta or $rope_theta
    scaling: $rope

layers:
  project(heads): {linear: {size: $heads * $head_dim, bias: $qkv_bias}}

  block:
    - residual:
        - rms_norm: input_layernorm
        - attention:
            name: self_attn
            heads: $num_attention_heads
            causal: true
            dropout: $attention_dropout
            query: [project: {name: q_proj, heads: $num_attention_heads}, rotary]
            key: [project: {name: k_proj, heads: $key_heads}, rotary]
            value: [project: {name: v_proj, heads: $key_heads}]
        - linear: {name: self_attn.o_proj, size: $hidden_size, bias: $attention_bias}
    - residual:
        - rms_norm: post_attention_layernorm
        - multiply:
            - [linear: {name: mlp.gate_proj, size: $intermediate_size, bias: $mlp_bias}, activation: $hidden_act]
            - [linear: {name: mlp.up_proj, size: $intermediate_size, bias: $mlp_bias}]
        - linear: {name: mlp.down_proj, size: $hidden_size, bias: $mlp_bias}

model:
  - embedding: {name: embed_tokens, count: $vocab_size, size: $hidden_size, padding: $pad_token_id}
  - repeat: {name: layers, times: $num_hidden_layers, layers: block}
  - rms_norm: norm

heads:
  ForCausalLM:
    language_model:
      - linear: {name: lm_head, size: $vocab_size, bias: false, tied: embed_tokens if $tie_word_embeddings}

checkpoint:
  prefix: model
  unused: "*rotary_emb.inv_freq"

transformers: {model_type: llama, class: Llama}
