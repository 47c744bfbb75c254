# A small BERT classifier with heads of 64.
version: 1
extends: bert
config: {architectures: [BertForSequenceClassification], vocab_size: 1000, hidden_size: 256, intermediate_size: 1024,
         num_hidden_layers: 2, num_attention_heads: 4, initializer_range: 0.06}
