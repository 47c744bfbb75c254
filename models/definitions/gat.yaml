# A graph attention network (arXiv 1710.10903), as torch_geometric.nn.models.GAT has it.
version: 1
model_type: gat

config:
  in_channels: 602
  hidden_channels: 256  # Of all heads together.
  num_layers: 3
  num_labels: 41
  heads: 1
  output_heads: null  # Of the last layer, which averages them; by default `heads`.
  act: relu
  negative_slope: 0.2
  add_self_loops: true
  bias: true
  residual: false
  input_residual: null  # Of the first layer; by default `residual`.
  dropout: 0.0  # Between the layers.
  attention_dropout: null  # By default `dropout`.
  input_dropout: 0.0

supports: {v2: false, concat: true, norm: null, jk: null, act_kwargs: {}, edge_dim: null, aggr: [add, sum], flow: source_to_target}

let:
  input_residual: $residual if $input_residual == null else $input_residual
  output_heads: $output_heads or $heads
  residual_kind: linear

defaults:
  graph_attention:
    negative_slope: $negative_slope
    self_loops: $add_self_loops
    bias: $bias
    dropout: $attention_dropout or $dropout

layers:
  conv(depth, count, size, concat=true):
    - graph_attention:
        heads: $count
        size: $size
        concat: $concat
        residual: $residual_kind if ($residual if $depth > 0 else $input_residual)

model:
  - node_features: $in_channels
  - dropout: $input_dropout
  - repeat:
      name: convs
      times: $num_layers - 1
      layers:
        - conv: {depth: $index, count: $heads, size: $hidden_channels // $heads}
        - activation: $act
        - dropout: $dropout

heads:
  ForNodeClassification:
    node_classifier:
      - group:
          name: convs
          layers:
            - conv: {name: $num_layers - 1, depth: $num_layers - 1, count: $output_heads, size: $num_labels, concat: false}

checkpoint:
  rename:
    lin_src: lin  # Before version 2.5, and for two kinds of nodes.
    conv1: convs.0
    conv2: convs.1
    conv3: convs.2
    conv4: convs.3
