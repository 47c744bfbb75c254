# The Transformer (arXiv 1706.03762): an encoder and a decoder, by default of the base size.
version: 1
model_type: transformer

config:
  vocab_size: 37000
  decoder_vocab_size: null  # If the target has a vocabulary of its own.
  max_position_embeddings: 1024
  max_target_positions: null
  d_model: 512
  encoder_layers: 6
  decoder_layers: 6
  encoder_attention_heads: 8
  decoder_attention_heads: 8
  encoder_ffn_dim: 2048
  decoder_ffn_dim: 2048
  activation_function: relu
  normalize_before: false  # Pre-norm, with one more norm after each stack.
  layernorm_embedding: false
  layer_norm_eps: 1e-5
  scale_embedding: true
  learned_positions: false
  position_offset: 0
  position_skips_padding: false  # In the source.
  sinusoid_interleaved: true
  sinusoid_endpoint: false
  share_encoder_decoder_embeddings: true
  tie_word_embeddings: true
  dropout: 0.1
  attention_dropout: 0.0
  activation_dropout: 0.0
  init_std: null  # Null for Xavier's rule.
  pad_token_id: 1
  eos_token_id: 2
  decoder_start_token_id: 2

let:
  target_size: $vocab_size if $share_encoder_decoder_embeddings else $decoder_vocab_size or $vocab_size
  shared_table: shared if $share_encoder_decoder_embeddings
  output_table: ($shared_table or decoder.embed_tokens) if $tie_word_embeddings

defaults:
  embedding: {size: $d_model, init: $init_std}
  positions: {offset: $position_offset, init: $init_std}
  sinusoids: {offset: $position_offset, interleaved: $sinusoid_interleaved, endpoint: $sinusoid_endpoint}
  linear: {init: $init_std}
  layer_norm: {eps: $layer_norm_eps}
  dropout: {rate: $dropout}

layers:
  embed(words, places, skip=null):
    - embedding: {name: embed_tokens, count: $words, tied: $shared_table}
    - scale: {by: $d_model ** 0.5, if: $scale_embedding}
    - positions: {name: embed_positions, count: $places + $position_offset, skip: $skip, if: $learned_positions}
    - sinusoids: {count: $places + $position_offset, skip: $skip, if: not $learned_positions}
    - layer_norm: {name: layernorm_embedding, if: $layernorm_embedding}
    - dropout

  pre_norm: {layer_norm: {if: $normalize_before}}
  post_norm: {layer_norm: {if: not $normalize_before}}

  attend(to, heads, causal=false):
    - residual:
        - pre_norm: $to + _layer_norm
        - attention:
            name: $to
            heads: $heads
            causal: $causal
            cross: $to == encoder_attn
            dropout: $attention_dropout
            query: {linear: q_proj}
            key: {linear: k_proj}
            value: {linear: v_proj}
        - linear: $to + .out_proj
        - dropout
    - post_norm: $to + _layer_norm

  feed_forward(size):
    - residual:
        - pre_norm: final_layer_norm
        - linear: {name: fc1, size: $size}
        - activation: $activation_function
        - dropout: $activation_dropout
        - linear: {name: fc2, size: $d_model}
        - dropout
    - post_norm: final_layer_norm

  words: {linear: {size: $target_size, bias: false, tied: $output_table}}

encoder:
  - embed:
      name: encoder
      words: $vocab_size
      places: $max_position_embeddings
      skip: $pad_token_id if $position_skips_padding
  - repeat:
      name: encoder.layers
      times: $encoder_layers
      layers:
        - attend: {to: self_attn, heads: $encoder_attention_heads}
        - feed_forward: $encoder_ffn_dim
  - pre_norm: encoder.layer_norm

decoder:
  - embed: {name: decoder, words: $target_size, places: $max_target_positions or $max_position_embeddings}
  - repeat:
      name: decoder.layers
      times: $decoder_layers
      layers:
        - attend: {to: self_attn, heads: $decoder_attention_heads, causal: true}
        - attend: {to: encoder_attn, heads: $decoder_attention_heads}
        - feed_forward: $decoder_ffn_dim
  - pre_norm: decoder.layer_norm

heads:
  ForConditionalGeneration:
    language_model:
      - words: decoder.output_projection
      - bias: {name: decoder.output_projection.bias, optional: true}

checkpoint:
  prefix: model
