# A small GPT-2. The job's tokenizer sets the size of its vocabulary.
version: 1
model_type: gpt2
extends: gpt2

config:
  n_positions: 128
  n_embd: 96
  n_layer: 3
  n_head: 3
  embd_pdrop: 0.0
  attn_pdrop: 0.0
  resid_pdrop: 0.0
