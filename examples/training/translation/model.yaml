# A small Transformer, in the form of the OPUS-MT models.
version: 1
model_type: marian
extends: marian

config:
  d_model: 64
  encoder_layers: 2
  decoder_layers: 2
  encoder_attention_heads: 4
  decoder_attention_heads: 4
  encoder_ffn_dim: 256
  decoder_ffn_dim: 256
  max_position_embeddings: 128
  activation_function: relu
  scale_embedding: true
  init_std: 0.08
  dropout: 0.0
