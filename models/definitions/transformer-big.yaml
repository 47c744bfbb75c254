# The Transformer of arXiv 1706.03762 at its big size.
version: 1
model_type: transformer-big
extends: transformer

config:
  d_model: 1024
  encoder_attention_heads: 16
  decoder_attention_heads: 16
  encoder_ffn_dim: 4096
  decoder_ffn_dim: 4096
  dropout: 0.3
