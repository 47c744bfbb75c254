// What goes into a network's part of a graph, and what comes out.
#pragma once

#include <functional>

#include "weft/ops/attention/method.h"
#include "weft/ops/crf/crf.h"

namespace weft {

/// A packed batch of tokens. Ids and positions are i32 [tokens].
struct Stream {
  Variable ids;
  Variable type_ids;    ///< If absent, every token is of type 0.
  Variable positions;   ///< From 0. If absent, those of `sequences`.
  Sequences sequences;  ///< May be absent in a decoding step, where the attention hook does not need them.
  Variable features;    ///< Floats [tokens, count], for a model that reads them in place of `ids`.
};

enum class AttentionKind {
  encoder,  ///< Within a stream, in both directions.
  decoder,  ///< Within a stream, causal.
  cross,    ///< From the target to the encoded source.
};

/// The operands of one attention layer, after its projections and rotary positions.
struct AttentionCall {
  AttentionKind kind = AttentionKind::encoder;
  Variable queries, keys, values;
  AttentionOptions options;
  Sequences sequences;      ///< Of the queries.
  Sequences key_sequences;  ///< Of the keys and values: the same, except in cross-attention.
  AttentionMethod method;
};

/// Returns the attended values. It is called in a graph scope that no other attention layer has, and that is the same
/// in every graph, so it can keep a cache in `Graph::state`.
using AttentionHook = std::function<Variable(const AttentionCall&)>;

/// Attention with no cache.
Variable packed_attention(const AttentionCall& call);

struct NodeInputs;

struct NetworkInputs {
  Stream source;    ///< The only stream of an encoder or a decoder.
  Stream target;    ///< Of an encoder-decoder.
  Variable pixels;  ///< f32 [images, channels, height, width], in place of `source`.
  AttentionHook attend = packed_attention;
  Variable head_rows;  ///< i32. If given, a head that works row by row reads only these rows of the hidden states.

  const NodeInputs* nodes = nullptr;  ///< Of a graph network, in place of `source`.

  bool training = false;         ///< Dropout is on.
  std::optional<float> dropout;  ///< In training, in place of each rate of the definition's.

  float dropout_rate(double own) const { return training ? dropout.value_or(own) : 0; }
};

/// In the compute type. What the caller makes no output of costs nothing.
struct NetworkOutputs {
  Variable hidden;  ///< [tokens, width]: transformers' `last_hidden_state`, so an encoder-decoder's is the target's.
  Sequences sequences;     ///< Of `hidden`.
  Variable encoded;        ///< An encoder-decoder's hidden states of the source.
  Variable logits;         ///< Absent if there is no head.
  std::optional<Crf> crf;  ///< Over the logits, if the head has one.
};

}  // namespace weft
