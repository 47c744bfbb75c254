# ./run run examples/generate.yaml
command: generate
model: openai-community/gpt2
texts:
  - The capital of France is
  - Once upon a time
max_new_tokens: 20
num_beams: 4
no_repeat_ngram_size: 2
json: true
