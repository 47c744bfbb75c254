# The vision tower of a whole InternVL checkpoint in transformers' layout. The projector and the language model are
# passed over.
version: 1
model_type: internvl
extends: internvl_vision

checkpoint:
  config: vision_config
  prefix: vision_tower
  rename:  # The names that transformers has in memory, and writes on request.
    model.vision_tower.embeddings: embeddings
    model.vision_tower.encoder: encoder
    model.vision_tower.layernorm: layernorm
  unused: [embeddings.mask_token, model.language_model.*, model.multi_modal_projector.*, lm_head.*]
