# XLM-R (arXiv 1911.02116): RoBERTa, trained on a hundred languages.
version: 1
model_type: xlm-roberta
extends: roberta

config: {vocab_size: 30522}

transformers: {model_type: xlm-roberta, class: XLMRoberta}
