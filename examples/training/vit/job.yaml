# A ViT from scratch, on a folder of Fashion-MNIST images for each of ten garments.
model: model.yaml
task: image-classification
train_data: data/train
eval_data: data/valid
output_dir: out

batch_size: 50
num_train_epochs: 6
learning_rate: 2.0e-3
lr_scheduler_type: cosine
warmup_ratio: 0.1
weight_decay: 0.05

logging_steps: 50
eval_steps: 200
