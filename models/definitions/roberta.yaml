# RoBERTa (arXiv 1907.11692): BERT whose positions start after the pad id, with heads of its own.
version: 1
model_type: roberta
extends: bert

config: {vocab_size: 50265, bos_token_id: 0, pad_token_id: 1, eos_token_id: 2}

defaults:
  positions: {offset: $pad_token_id + 1, skip: $pad_token_id}

heads:
  ForMaskedLM:
    masked_lm:
      - linear: lm_head.dense
      - activation: gelu
      - layer_norm: lm_head.layer_norm
      - words: {name: lm_head.decoder, bias: lm_head.bias}
  ForSequenceClassification:
    sequence_classifier:
      - pool: first
      - dropout: $classifier_dropout or $hidden_dropout_prob
      - linear: classifier.dense
      - activation: tanh
      - dropout: $classifier_dropout or $hidden_dropout_prob
      - linear: {name: classifier.out_proj, size: $num_labels}
  ForPreTraining: null

checkpoint:
  prefix: roberta

transformers: {model_type: roberta, class: Roberta}
