# A GPT-2 that is small, but has the shapes of a real one, and so takes the GPU's tuned kernels.
version: 1
extends: gpt2
config: {vocab_size: 1000, n_positions: 512, n_embd: 256, n_layer: 2, n_head: 4, bos_token_id: 0, eos_token_id: 0,
         initializer_range: 0.06}
