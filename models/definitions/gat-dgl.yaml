# A stack of DGL's GATConv. It adds no self-loops, its residual is the identity where the widths allow, and the last
# layer's heads are averaged after their own residuals and biases.
version: 1
model_type: gat-dgl
extends: gat

config: {add_self_loops: false, input_residual: false}

let: {residual_kind: identity}

heads:
  ForNodeClassification:
    node_classifier:
      - group:
          name: convs
          layers:
            - conv: {name: $num_layers - 1, depth: $num_layers - 1, count: $output_heads, size: $num_labels}
      - average_heads: $output_heads

checkpoint:
  rename:
    layers: convs
    gat_layers: convs
    conv1: convs.0
    conv2: convs.1
    conv3: convs.2
    conv4: convs.3
    fc: lin
    fc_src: lin
    fc_dst: lin_dst
    attn_l: att_src
    attn_r: att_dst
    res_fc.bias: bias
    res_fc: res
