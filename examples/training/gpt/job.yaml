# A GPT from scratch, on the bytes of one text file.
model: model.yaml
task: causal-lm
train_data: data/bible.txt
validation_split_percentage: 1
output_dir: out

block_size: 128
batch_size: 8
max_steps: 2000
learning_rate: 3.0e-3
lr_scheduler_type: cosine
warmup_steps: 50
adam_beta2: 0.95
weight_decay: 0.1

logging_steps: 50
eval_steps: 500
