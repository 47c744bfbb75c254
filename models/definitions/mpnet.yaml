# MPNet (arXiv 2004.09297): RoBERTa with no token types, and with T5's bias for distances.
version: 1
model_type: mpnet
extends: roberta

config: {vocab_size: 30527, relative_attention_num_buckets: 32}
supports: {relative_attention_num_buckets: 32, pad_token_id: 1}  # transformers computes with these, whatever is set.

layers:
  embeddings:
    - embedding: {name: word_embeddings, count: $vocab_size, padding: $pad_token_id}
    - positions: position_embeddings
    - layer_norm: LayerNorm
    - dropout

  block:
    - residual:
        - attention:
            name: attention.attn
            heads: $num_attention_heads
            dropout: $attention_probs_dropout_prob
            query: {linear: q}
            key: {linear: k}
            value: {linear: v}
            distance_bias: {use: distances}
        - linear: attention.attn.o
        - dropout
    - layer_norm: attention.LayerNorm
    - residual:
        - linear: {name: intermediate.dense, size: $intermediate_size}
        - activation: $hidden_act
        - linear: {name: output.dense, size: $hidden_size}
        - dropout
    - layer_norm: output.LayerNorm

model:
  - embeddings: embeddings
  - keep:
      as: distances
      layers:
        - distance_buckets:
            name: encoder.relative_attention_bias
            count: $relative_attention_num_buckets
            reach: 128
            heads: $num_attention_heads
            init: $initializer_range
  - repeat: {name: encoder.layer, times: $num_hidden_layers, layers: block}

checkpoint:
  prefix: mpnet

transformers: {model_type: mpnet, class: MPNet}
