# A new head on a pretrained encoder, which learns what part of the Bible a verse is from.
model: sentence-transformers/all-MiniLM-L6-v2
task: classification
train_data: data/train.csv
eval_data: data/valid.csv
output_dir: out

batch_size: 16
num_train_epochs: 1
learning_rate: 2.0e-4
warmup_ratio: 0.1
freeze: [embeddings]

logging_steps: 5
eval_steps: 25
