# DistilBERT (arXiv 1910.01108): a shallower BERT with no token types.
version: 1
model_type: distilbert

config:
  vocab_size: 30522
  max_position_embeddings: 512
  dim: 768
  hidden_dim: 3072
  n_layers: 6
  n_heads: 12
  num_attention_heads: null  # transformers' other name for it.
  activation: gelu
  dropout: 0.1
  attention_dropout: 0.1
  seq_classif_dropout: 0.2
  initializer_range: 0.02
  tie_word_embeddings: true
  num_labels: 2
  use_crf: false  # Over a token classifier. transformers has none.
  pad_token_id: 0

supports: {is_causal: false}

defaults:
  embedding: {init: $initializer_range}
  positions: {init: $initializer_range}
  linear: {init: $initializer_range}
  layer_norm: {eps: 1e-12}
  dropout: {rate: $dropout}

layers:
  block:
    - residual:
        - attention:
            name: attention
            heads: $num_attention_heads or $n_heads
            dropout: $attention_dropout
            query: {linear: q_lin}
            key: {linear: k_lin}
            value: {linear: v_lin}
        - linear: attention.out_lin
    - layer_norm: sa_layer_norm
    - residual:
        - linear: {name: ffn.lin1, size: $hidden_dim}
        - activation: $activation
        - linear: {name: ffn.lin2, size: $dim}
        - dropout
    - layer_norm: output_layer_norm

model:
  - embedding: {name: embeddings.word_embeddings, count: $vocab_size, size: $dim, padding: $pad_token_id}
  # A checkpoint stores this table even if `sinusoidal_pos_embds` filled it.
  - positions: {name: embeddings.position_embeddings, count: $max_position_embeddings}
  - layer_norm: embeddings.LayerNorm
  - dropout
  - repeat: {name: transformer.layer, times: $n_layers, layers: block}

heads:
  ForMaskedLM:
    masked_lm:
      - linear: vocab_transform
      - activation: $activation
      - layer_norm: vocab_layer_norm
      - linear: {name: vocab_projector, size: $vocab_size, tied: embeddings.word_embeddings if $tie_word_embeddings}
  ForSequenceClassification:
    sequence_classifier:
      - pool: first
      - linear: pre_classifier
      - activation: relu
      - dropout: $seq_classif_dropout
      - linear: {name: classifier, size: $num_labels}
  ForTokenClassification:
    token_classifier:
      - dropout
      - linear: {name: classifier, size: $num_labels}
      - crf: {name: crf, if: $use_crf}

checkpoint:
  prefix: distilbert
  rename: {LayerNorm.gamma: LayerNorm.weight, LayerNorm.beta: LayerNorm.bias}
  unused: embeddings.position_ids

transformers: {model_type: distilbert, class: DistilBert, fixed: use_crf}
