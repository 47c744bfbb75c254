# A small Vision Transformer, which sees an image as 16 patches.
version: 1
model_type: vit
extends: vit

config:
  image_size: 28
  patch_size: 7
  hidden_size: 64
  intermediate_size: 128
  num_hidden_layers: 4
  num_attention_heads: 2
