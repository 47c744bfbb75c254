# Numbers in words, from English to German, byte by byte.
model: model.yaml
task: seq2seq
train_data: {source: data/train.en, target: data/train.de}
eval_data: {source: data/valid.en, target: data/valid.de}
output_dir: out

batch_tokens: 1000
max_steps: 1000
learning_rate: 3.0e-3
warmup_steps: 100
adam_beta2: 0.98
label_smoothing_factor: 0.1

logging_steps: 50
eval_steps: 250
