# FSMT (arXiv 1907.06616): fairseq's Transformer, as transformers stores it.
version: 1
model_type: fsmt
extends: transformer-big

config:
  src_vocab_size: 42024
  tgt_vocab_size: 42024
  encoder_layers: 12
  decoder_layers: 12
  position_skips_padding: true
  sinusoid_interleaved: false
  sinusoid_endpoint: true
  tie_word_embeddings: false
  dropout: 0.1
  init_std: 0.02
  bos_token_id: 0
  forced_eos_token_id: 2

supports: {normalize_before: false}

let:
  layer_norm_eps: 1e-5  # Whatever the config says.
  vocab_size: $src_vocab_size
  target_size: $tgt_vocab_size
  shared_table: decoder.embed_tokens if $tie_word_embeddings
  position_offset: $pad_token_id + 1

defaults:
  sinusoids: {stored: true}  # transformers saves them, and lets them learn.

checkpoint:
  unused: ["*.embed_positions.*", encoder.version, decoder.version]

transformers:
  model_type: fsmt
  class: FSMT
  fixed: [decoder_normalize_before, decoder_learned_positions, encoder_final_norm, decoder_final_norm, final_norm_eps,
          attention_bias, ffn_bias, max_target_positions, normalize_before, layernorm_embedding, learned_positions,
          position_offset, position_skips_padding, sinusoid_interleaved, sinusoid_endpoint, vocab_size,
          decoder_vocab_size, share_encoder_decoder_embeddings]
