version: 1
model_type: convolutional
config: {num_labels: 5}

layers:
  norm(groups): [group_norm: {groups: $groups}, activation: silu]

model:
  - pixels: {image: 12}
  - multiply: [[], constant: {values: [[[1.0]], [[0.5]], [[-2.0]]]}]
  - conv2d: {name: stem, size: 12, kernel: [3, 5], stride: [1, 2], padding: [1, 2]}
  - residual:
      - norm: {name: first_norm, groups: 4}
      - conv2d: {name: dilated, kernel: 3, padding: 2, dilation: 2, groups: 3, bias: false}
  - concat: [norm: {name: last_norm, groups: 1}, conv2d: {name: point, size: 4, kernel: 1}]
  - flatten

heads:
  ForImageClassification:
    image_classifier: [pool: mean, linear: {name: classifier, size: $num_labels}]
