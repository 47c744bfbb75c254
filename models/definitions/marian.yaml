# Marian (arXiv 1804.00344), the Transformer of the OPUS-MT models: all sines come before all cosines.
version: 1
model_type: marian
extends: transformer-big

config:
  vocab_size: 58101
  encoder_layers: 12
  decoder_layers: 12
  activation_function: gelu
  scale_embedding: false
  sinusoid_interleaved: false
  dropout: 0.1
  init_std: 0.02
  pad_token_id: 58100
  eos_token_id: 0
  decoder_start_token_id: 58100
  forced_eos_token_id: 0

supports:
  {normalize_before: false, normalize_embedding: false, add_final_layer_norm: false, static_position_embeddings: true}

let: {layer_norm_eps: 1e-5}  # Whatever the config says.

heads:
  MTModel:
    language_model:
      - words: lm_head
      - bias: {name: final_logits_bias, stored: row, optional: true, learns: false}
  ForConditionalGeneration: null

checkpoint:
  unused: "*.embed_positions.weight"

transformers:
  model_type: marian
  class: Marian
  fixed: [decoder_normalize_before, decoder_learned_positions, encoder_final_norm, decoder_final_norm, final_norm_eps,
          attention_bias, ffn_bias, max_target_positions, normalize_before, layernorm_embedding, learned_positions,
          position_offset, position_skips_padding, sinusoid_interleaved, sinusoid_endpoint]
