# GPT-2: a pre-norm decoder with learned positions.
version: 1
model_type: gpt2

config:
  vocab_size: 50257
  n_positions: 1024
  n_embd: 768
  n_inner: null
  n_layer: 12
  n_head: 12
  num_attention_heads: null  # transformers' other name for it.
  activation_function: gelu_new
  layer_norm_epsilon: 1e-5
  scale_attn_weights: true
  scale_attn_by_inverse_layer_idx: false
  embd_pdrop: 0.1
  attn_pdrop: 0.1
  resid_pdrop: 0.1
  initializer_range: 0.02
  tie_word_embeddings: true
  bos_token_id: 50256
  eos_token_id: 50256

supports: {add_cross_attention: false, is_causal: true}

let:
  n_head: $num_attention_heads or $n_head
  score_scale: ($n_embd / $n_head) ** -0.5 if $scale_attn_weights else 1

defaults:
  embedding: {init: $initializer_range}
  positions: {init: $initializer_range}
  linear: {stored: in_out, init: $initializer_range}
  layer_norm: {eps: $layer_norm_epsilon}

layers:
  output:
    - linear: {size: $n_embd, init: $initializer_range / (2 * $n_layer) ** 0.5}
    - dropout: $resid_pdrop

  block:
    - residual:
        - layer_norm: ln_1
        - linear: {name: attn.c_attn, size: 3 * $n_embd}
        - attention:
            heads: $n_head
            causal: true
            scale: $score_scale / ($index + 1 if $scale_attn_by_inverse_layer_idx else 1)
            dropout: $attn_pdrop
        - output: attn.c_proj
    - residual:
        - layer_norm: ln_2
        - linear: {name: mlp.c_fc, size: $n_inner or 4 * $n_embd}
        - activation: $activation_function
        - output: mlp.c_proj

model:
  - embedding: {name: wte, count: $vocab_size, size: $n_embd}
  - positions: {name: wpe, count: $n_positions}
  - dropout: $embd_pdrop
  - repeat: {name: h, times: $n_layer, layers: block}
  - layer_norm: ln_f

heads:
  LMHeadModel, DoubleHeadsModel:
    language_model:
      - linear: {name: lm_head, size: $vocab_size, bias: false, stored: out_in, tied: wte if $tie_word_embeddings}

checkpoint:
  prefix: transformer
  unused: [h.*.attn.bias, h.*.attn.masked_bias]

transformers: {model_type: gpt2, class: GPT2}
