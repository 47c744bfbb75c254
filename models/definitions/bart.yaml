# BART (arXiv 1910.13461): a big Transformer with learned positions and a norm after its embeddings.
version: 1
model_type: bart
extends: transformer-big

config:
  vocab_size: 50265
  encoder_layers: 12
  decoder_layers: 12
  activation_function: gelu
  layernorm_embedding: true
  scale_embedding: false
  learned_positions: true
  position_offset: 2
  dropout: 0.1
  classifier_dropout: 0.0
  init_std: 0.02
  num_labels: 3
  bos_token_id: 0
  forced_eos_token_id: 2

supports: {normalize_before: false, add_final_layer_norm: false, static_position_embeddings: false}

let: {layer_norm_eps: 1e-5}  # Whatever the config says.

heads:
  ForConditionalGeneration:
    shifted_source_start: $decoder_start_token_id
    language_model:
      - words: lm_head
      - bias: {name: final_logits_bias, stored: row, optional: true, learns: false}
  ForSequenceClassification:
    shifted_source_start: $decoder_start_token_id
    closing_id: $eos_token_id
    sequence_classifier:
      - pool: last
      - dropout: $classifier_dropout
      - linear: classification_head.dense
      - activation: tanh
      - dropout: $classifier_dropout
      - linear: {name: classification_head.out_proj, size: $num_labels}
  Model:
    shifted_source_start: $decoder_start_token_id

checkpoint:
  unused: [encoder.version, decoder.version]

transformers:
  model_type: bart
  class: Bart
  fixed: [decoder_normalize_before, decoder_learned_positions, encoder_final_norm, decoder_final_norm, final_norm_eps,
          attention_bias, ffn_bias, max_target_positions, normalize_before, layernorm_embedding, learned_positions,
          position_offset, position_skips_padding, sinusoid_interleaved, sinusoid_endpoint, decoder_vocab_size,
          share_encoder_decoder_embeddings]
