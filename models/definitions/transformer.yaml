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
  num_attention_heads: null  # transformers' other name for it.
  decoder_attention_heads: 8
  encoder_ffn_dim: 2048
  decoder_ffn_dim: 2048
  activation_function: relu
  normalize_before: false  # Pre-norm, with one more norm after each stack.
  decoder_normalize_before: null  # If it differs from the encoder's; likewise below.
  encoder_final_norm: null  # If it does not follow from those two.
  decoder_final_norm: null
  layernorm_embedding: false
  layer_norm_eps: 1e-5
  final_norm_eps: null
  attention_bias: true
  ffn_bias: true
  scale_embedding: true
  learned_positions: false
  decoder_learned_positions: null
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
  decoder_normalize_before: $normalize_before if $decoder_normalize_before == null else $decoder_normalize_before
  decoder_learned_positions: $learned_positions if $decoder_learned_positions == null else $decoder_learned_positions
  encoder_final_norm: $normalize_before if $encoder_final_norm == null else $encoder_final_norm
  decoder_final_norm: $decoder_normalize_before if $decoder_final_norm == null else $decoder_final_norm

defaults:
  embedding: {size: $d_model, init: $init_std}
  positions: {offset: $position_offset, init: $init_std}
  sinusoids: {offset: $position_offset, interleaved: $sinusoid_interleaved, endpoint: $sinusoid_endpoint}
  linear: {init: $init_std}
  layer_norm: {eps: $layer_norm_eps}
  dropout: {rate: $dropout}

layers:
  embed(words, places, learned, skip=null):
    - embedding: {name: embed_tokens, count: $words, padding: $pad_token_id, tied: $shared_table}
    - scale: {by: $d_model ** 0.5, if: $scale_embedding}
    - positions: {name: embed_positions, count: $places + $position_offset, skip: $skip, if: $learned}
    - sinusoids: {name: embed_positions, count: $places + $position_offset, skip: $skip, if: not $learned}
    - layer_norm: {name: layernorm_embedding, if: $layernorm_embedding}
    - dropout

  attend(to, heads, norm_first, causal=false):
    - residual:
        - layer_norm: {name: $to + _layer_norm, if: $norm_first}
        - attention:
            name: $to
            heads: $heads
            causal: $causal
            cross: $to == encoder_attn
            dropout: $attention_dropout
            query: {linear: {name: q_proj, bias: $attention_bias}}
            key: {linear: {name: k_proj, bias: $attention_bias}}
            value: {linear: {name: v_proj, bias: $attention_bias}}
        - linear: {name: $to + .out_proj, bias: $attention_bias}
        - dropout
    - layer_norm: {name: $to + _layer_norm, if: not $norm_first}

  feed_forward(size, norm_first):
    - residual:
        - layer_norm: {name: final_layer_norm, if: $norm_first}
        - linear: {name: fc1, size: $size, bias: $ffn_bias}
        - activation: $activation_function
        - dropout: $activation_dropout
        - linear: {name: fc2, size: $d_model, bias: $ffn_bias}
        - dropout
    - layer_norm: {name: final_layer_norm, if: not $norm_first}

  final_norm: {layer_norm: {eps: $final_norm_eps or $layer_norm_eps}}

  words: {linear: {size: $target_size, bias: false, tied: $output_table}}

encoder:
  - embed:
      name: encoder
      words: $vocab_size
      places: $max_position_embeddings
      learned: $learned_positions
      skip: $pad_token_id if $position_skips_padding
  - repeat:
      name: encoder.layers
      times: $encoder_layers
      layers:
        - attend: {to: self_attn, heads: $num_attention_heads or $encoder_attention_heads, norm_first: $normalize_before}
        - feed_forward: {size: $encoder_ffn_dim, norm_first: $normalize_before}
  - final_norm: {name: encoder.layer_norm, if: $encoder_final_norm}

decoder:
  - embed:
      name: decoder
      words: $target_size
      places: $max_target_positions or $max_position_embeddings
      learned: $decoder_learned_positions
  - repeat:
      name: decoder.layers
      times: $decoder_layers
      layers:
        - attend: {to: self_attn, heads: $decoder_attention_heads, norm_first: $decoder_normalize_before, causal: true}
        - attend: {to: encoder_attn, heads: $decoder_attention_heads, norm_first: $decoder_normalize_before}
        - feed_forward: {size: $decoder_ffn_dim, norm_first: $decoder_normalize_before}
  - final_norm: {name: decoder.layer_norm, if: $decoder_final_norm}

heads:
  ForConditionalGeneration:
    language_model:
      - words: decoder.output_projection
      - bias: {name: decoder.output_projection.bias, optional: true}

checkpoint:
  prefix: model

# formats/toolkits/ adds to each toolkit's own options what only the tensors tell: sizes, and the keys `has_*`.
formats:
  fairseq:
    config:
      vocab_size: $source_size
      decoder_vocab_size: $target_size
      max_position_embeddings: $max_source_positions or $max_positions
      max_target_positions: $max_target_positions or $max_positions or 1024
      d_model: $encoder_embed_dim
      encoder_layers: $encoder_layers
      decoder_layers: $decoder_layers
      encoder_attention_heads: $encoder_attention_heads
      decoder_attention_heads: $decoder_attention_heads
      encoder_ffn_dim: $encoder_ffn_embed_dim
      decoder_ffn_dim: $decoder_ffn_embed_dim
      activation_function: gelu_new if $activation_fn == gelu_accurate or $activation_fn == gelu_fast else $activation_fn
      normalize_before: $encoder_normalize_before
      decoder_normalize_before: $decoder_normalize_before == true
      encoder_final_norm: $has_encoder_norm
      decoder_final_norm: $has_decoder_norm
      layernorm_embedding: $layernorm_embedding
      scale_embedding: not $no_scale_embedding
      learned_positions: $encoder_learned_pos
      decoder_learned_positions: $decoder_learned_pos == true
      position_offset: 2
      position_skips_padding: true
      sinusoid_interleaved: false
      sinusoid_endpoint: true
      share_encoder_decoder_embeddings: $share_all_embeddings == true
      tie_word_embeddings: $share_all_embeddings == true or $share_decoder_input_output_embed == true
      dropout: $dropout
      attention_dropout: $attention_dropout
      activation_dropout: $relu_dropout if ($activation_dropout or 0) == 0 else $activation_dropout
    supports:
      task: [translation, ls_translation]
      activation_fn: [relu, gelu, gelu_accurate, gelu_fast, tanh, linear]
      no_token_positional_embeddings: false
      no_cross_attention: false
      cross_self_attention: false
      layer_wise_attention: false
      adaptive_input: false
      adaptive_softmax_cutoff: null
      encoder_layers_to_keep: null
      decoder_layers_to_keep: null
      encoder_xformers_att_config: null
      decoder_xformers_att_config: null
    rename:
      embed_out: output_projection.weight
      self_attn.in_proj_weight: [self_attn.q_proj.weight, self_attn.k_proj.weight, self_attn.v_proj.weight]
      self_attn.in_proj_bias: [self_attn.q_proj.bias, self_attn.k_proj.bias, self_attn.v_proj.bias]
      encoder_attn.in_proj_weight: [encoder_attn.q_proj.weight, encoder_attn.k_proj.weight, encoder_attn.v_proj.weight]
      encoder_attn.in_proj_bias: [encoder_attn.q_proj.bias, encoder_attn.k_proj.bias, encoder_attn.v_proj.bias]
      encoder.layers.*.layer_norms.1: encoder.layers.*.final_layer_norm
      layer_norms.0: self_attn_layer_norm
      layer_norms.1: encoder_attn_layer_norm
      layer_norms.2: final_layer_norm
    unused:
      - "*.version"
      - "*.embed_positions._float_tensor"
      - "*.embed_positions.weights"
      - encoder.layers.*_weight  # Version 0.12.2 saves room for a fused layer, and fills it on loading.
      - encoder.layers.*_bias

  # Its fused layers have their own positions, epsilon and GELU, and always tie the output.
  lightseq:
    extends: fairseq
    config:
      activation_function: gelu_new if $activation_fn == gelu else $activation_fn
      layer_norm_eps: 1e-8
      final_norm_eps: 1e-5
      learned_positions: $encoder_learned_pos == true or $decoder_learned_pos == true
      decoder_learned_positions: null
      position_offset: 0
      position_skips_padding: false
      tie_word_embeddings: true
    supports: {enable_quant: false, no_scale_embedding: false, layernorm_embedding: false}
    rename:
      qkv_proj: [q_proj, k_proj, v_proj]
    unused: decoder.output_projection.clip_max

  opennmt:
    config:
      vocab_size: $source_size
      decoder_vocab_size: $target_size
      max_position_embeddings: 5000
      d_model: $width
      encoder_layers: $enc_layers
      decoder_layers: $dec_layers
      encoder_attention_heads: $heads
      decoder_attention_heads: $heads
      encoder_ffn_dim: $transformer_ff
      decoder_ffn_dim: $transformer_ff
      activation_function: $pos_ffn_activation_fn
      normalize_before: true
      layer_norm_eps: $norm_eps or 1e-6
      attention_bias: $has_attention_bias
      ffn_bias: $has_ffn_bias
      sinusoid_interleaved: $position_encoding_type != SinusoidalConcat
      sinusoid_endpoint: $position_encoding_type == SinusoidalConcat
      share_encoder_decoder_embeddings: $share_embeddings == true
      tie_word_embeddings: $share_decoder_embeddings == true
      dropout: $dropout[0]
      attention_dropout: $attention_dropout[0]
      activation_dropout: $dropout[0]
      pad_token_id: $pad_token_id
      eos_token_id: $eos_token_id
      decoder_start_token_id: $decoder_start_token_id
    supports:
      encoder_type: transformer
      decoder_type: transformer
      self_attn_type: [scaled-dot, scaled-dot-flash]
      max_relative_positions: 0
      position_encoding: true
      position_encoding_type: [SinusoidalInterleaved, SinusoidalConcat]
      pos_ffn_activation_fn: [relu, gelu]
      layer_norm: standard
      parallel_residual: false
      sliding_window: 0
      num_kv: 0
      num_experts: 0
      n_src_feats: 0
      copy_attn: false
      generator_function: softmax
    rename:
      embeddings.make_embedding.emb_luts.0: embed_tokens
      transformer: layers
      transformer_layers: layers
      encoder.layers.*.layer_norm: encoder.layers.*.self_attn_layer_norm
      layer_norm_1: self_attn_layer_norm
      layer_norm_2: encoder_attn_layer_norm
      feed_forward.layer_norm: final_layer_norm
      feed_forward.w_1: fc1
      feed_forward.w_2: fc2
      context_attn: encoder_attn
      linear_query: q_proj
      linear_keys: k_proj
      linear_values: v_proj
      final_linear: out_proj
      generator.0: generator
      generator: decoder.output_projection
    unused: "*.make_embedding.pe.pe"
