# BERT (arXiv 1810.04805): a post-norm encoder with learned positions.
version: 1
model_type: bert

config:
  vocab_size: 30522
  type_vocab_size: 2
  max_position_embeddings: 512
  hidden_size: 768
  intermediate_size: 3072
  num_hidden_layers: 12
  num_attention_heads: 12
  hidden_act: gelu
  layer_norm_eps: 1e-12
  hidden_dropout_prob: 0.1
  attention_probs_dropout_prob: 0.1
  classifier_dropout: null
  initializer_range: 0.02
  tie_word_embeddings: true
  num_labels: 2
  use_crf: false  # Over a token classifier. transformers has none.
  pad_token_id: 0

supports: {position_embedding_type: absolute, is_decoder: false, is_causal: false, add_cross_attention: false}

defaults:
  embedding: {size: $hidden_size, init: $initializer_range}
  positions: {count: $max_position_embeddings, init: $initializer_range}
  linear: {init: $initializer_range}
  layer_norm: {eps: $layer_norm_eps}
  dropout: {rate: $hidden_dropout_prob}

layers:
  embeddings:
    - embedding: {name: word_embeddings, count: $vocab_size, padding: $pad_token_id}
    - embedding: {name: token_type_embeddings, count: $type_vocab_size, of: type_ids}
    - positions: position_embeddings
    - layer_norm: LayerNorm
    - dropout

  block:
    - residual:
        - attention:
            name: attention.self
            heads: $num_attention_heads
            dropout: $attention_probs_dropout_prob
            query: {linear: query}
            key: {linear: key}
            value: {linear: value}
        - linear: attention.output.dense
        - dropout
    - layer_norm: attention.output.LayerNorm
    - residual:
        - linear: {name: intermediate.dense, size: $intermediate_size}
        - activation: $hidden_act
        - linear: {name: output.dense, size: $hidden_size}
        - dropout
    - layer_norm: output.LayerNorm

  words(bias):
    - linear: {size: $vocab_size, tied: embeddings.word_embeddings if $tie_word_embeddings, tied_bias: $bias}

  classifier:
    - dropout: $classifier_dropout or $hidden_dropout_prob
    - linear: {name: classifier, size: $num_labels}

model:
  - embeddings: embeddings
  - repeat: {name: encoder.layer, times: $num_hidden_layers, layers: block}

heads:
  ForMaskedLM, ForPreTraining:
    masked_lm:
      - linear: cls.predictions.transform.dense
      - activation: $hidden_act
      - layer_norm: cls.predictions.transform.LayerNorm
      - words: {name: cls.predictions.decoder, bias: cls.predictions.bias}
  ForSequenceClassification:
    sequence_classifier:
      - pool: first
      - linear: pooler.dense
      - activation: tanh
      - classifier
  ForTokenClassification:
    token_classifier: [classifier, crf: {name: crf, if: $use_crf}]

checkpoint:
  prefix: bert
  rename: {LayerNorm.gamma: LayerNorm.weight, LayerNorm.beta: LayerNorm.bias}
  unused: [pooler.*, cls.seq_relationship.*, embeddings.position_ids, embeddings.token_type_ids]

transformers: {model_type: bert, class: Bert, in_body: pooler, fixed: use_crf}
