// A linear-chain conditional random field over the labels of each sequence's tokens.
#pragma once

#include "weft/ops/sequence/sequence.h"

namespace weft {

/// What a path of labels scores beside its tokens' own logits.
struct Crf {
  Variable start, end;   ///< [labels]: for its first label, and for its last.
  Variable transitions;  ///< [labels, labels]: for each step from the row's label to the column's.
};

/// The labels of each sequence's best path (Viterbi), i32 [tokens]. `logits` is [tokens, labels].
Variable crf_decode(Variable logits, const Crf& crf, const Sequences& sequences);

/// The probability of each label at each token, over all paths: f32 [tokens, labels]. It has no gradient.
Variable crf_marginals(Variable logits, const Crf& crf, const Sequences& sequences);

/// The negative log-likelihood of `labels` (i32 [tokens]) for each sequence, f32 [sequences]. A token with a negative
/// label may have any: the likelihood is then that of all the paths that agree with the others.
Variable crf_loss(Variable logits, const Crf& crf, const Sequences& sequences, Variable labels);

}  // namespace weft
