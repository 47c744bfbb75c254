# A small BART with heads of 64.
version: 1
extends: bart
config: {vocab_size: 1000, d_model: 256, encoder_layers: 1, decoder_layers: 2, encoder_attention_heads: 4,
         decoder_attention_heads: 4, encoder_ffn_dim: 1024, decoder_ffn_dim: 1024, init_std: 0.06}
