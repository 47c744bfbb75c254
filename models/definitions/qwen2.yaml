# Qwen2 (arXiv 2407.10671): Llama with biases on its queries, keys and values.
version: 1
model_type: qwen2
extends: llama

config:
  vocab_size: 151936
  max_position_embeddings: 32768
  intermediate_size: 22016
  num_key_value_heads: 32
  bos_token_id: null
  eos_token_id: null

supports: {use_sliding_window: false, layer_types: full_attention}

let: {qkv_bias: true, attention_bias: false, mlp_bias: false, sliding_window: null}

transformers: {model_type: qwen2, class: Qwen2}
