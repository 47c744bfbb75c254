# A small Llama with heads of 128, in groups.
version: 1
extends: llama
config: {vocab_size: 1000, hidden_size: 512, intermediate_size: 1024, num_hidden_layers: 1, num_attention_heads: 4,
         num_key_value_heads: 2, initializer_range: 0.04}
