# T5 (arXiv 1910.10683) and Flan-T5: a pre-norm encoder and decoder that know positions only by distance.
version: 1
model_type: t5
needs_bf16_range: true

config:
  vocab_size: 32128
  d_model: 512
  d_kv: 64
  d_ff: 2048
  num_layers: 6
  num_decoder_layers: null
  num_heads: 8
  relative_attention_num_buckets: 32
  relative_attention_max_distance: 128
  feed_forward_proj: relu
  dense_act_fn: null
  layer_norm_epsilon: 1e-6
  dropout_rate: 0.1
  initializer_factor: 1.0
  tie_word_embeddings: true
  scale_decoder_outputs: null
  pad_token_id: 0
  eos_token_id: 1
  decoder_start_token_id: 0

let:
  gates: {gated-gelu: gelu_new, gated-gelu_new: gelu_new, gated-relu: relu, gated-silu: silu}
  gated: $gates[$feed_forward_proj] != null
  function: $dense_act_fn or $gates[$feed_forward_proj] or $feed_forward_proj
  scale_decoder_outputs: $tie_word_embeddings if $scale_decoder_outputs == null else $scale_decoder_outputs
  inner: $num_heads * $d_kv
  deviation: $initializer_factor / $d_model ** 0.5

defaults:
  linear: {bias: false, init: $deviation}
  rms_norm: {eps: $layer_norm_epsilon}
  dropout: {rate: $dropout_rate}

layers:
  embed(causal):
    - embedding: {name: embed_tokens, count: $vocab_size, size: $d_model, tied: shared, init: $initializer_factor}
    - dropout
    - keep:
        as: distance_bias
        layers:
          - distance_buckets:
              name: block.0.layer.0.SelfAttention.relative_attention_bias
              count: $relative_attention_num_buckets
              reach: $relative_attention_max_distance
              heads: $num_heads
              causal: $causal
              init: $deviation

  attend(to, causal=false):
    - residual:
        - rms_norm: layer_norm
        - attention:
            name: $to
            heads: $num_heads
            causal: $causal
            cross: $to == EncDecAttention
            scale: 1
            dropout: $dropout_rate
            query: {linear: {name: q, size: $inner, init: $deviation / $d_kv ** 0.5}}
            key: {linear: {name: k, size: $inner}}
            value: {linear: {name: v, size: $inner}}
            distance_bias: {use: {value: distance_bias, if: $to == SelfAttention}}
        - linear: {name: $to + .o, size: $d_model, init: $initializer_factor / $inner ** 0.5}
        - dropout

  feed_forward:
    - residual:
        - rms_norm: layer_norm
        - multiply:
            - - linear: {name: DenseReluDense.wi_0 if $gated else DenseReluDense.wi, size: $d_ff}
              - activation: $function
            - linear: {name: DenseReluDense.wi_1, size: $d_ff, if: $gated}
        - dropout
        - linear: {name: DenseReluDense.wo, size: $d_model, init: $initializer_factor / $d_ff ** 0.5}
        - dropout

encoder:
  - embed: {name: encoder, causal: false}
  - repeat:
      name: encoder.block
      times: $num_layers
      layers:
        - attend: {name: layer.0, to: SelfAttention}
        - feed_forward: layer.1
  - rms_norm: encoder.final_layer_norm
  - dropout

decoder:
  - embed: {name: decoder, causal: true}
  - repeat:
      name: decoder.block
      times: $num_decoder_layers or $num_layers
      layers:
        - attend: {name: layer.0, to: SelfAttention, causal: true}
        - attend: {name: layer.1, to: EncDecAttention}
        - feed_forward: layer.2
  - rms_norm: decoder.final_layer_norm
  - dropout

heads:
  ForConditionalGeneration, WithLMHeadModel:
    language_model:
      - scale: {by: $d_model ** -0.5, if: $scale_decoder_outputs}
      - linear: {name: lm_head, size: $vocab_size, tied: shared if $tie_word_embeddings, init: $initializer_factor}
  EncoderModel:
    encoder_only: true

checkpoint:
  prefix: transformer
  unused: [lm_head.weight, decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight]

transformers: {model_type: t5, class: T5, unprefixed: true}
