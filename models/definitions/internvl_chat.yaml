# The vision tower of a whole InternVL checkpoint as OpenGVLab publishes it. The projector and the language model are
# passed over.
version: 1
model_type: internvl_chat
extends: intern_vit_6b

checkpoint: {config: vision_config}
