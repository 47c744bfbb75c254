// The arguments and the gradient of a conditional random field.
#include "weft/ops/crf/crf.h"

#include "weft/graph/stored_op.h"
#include "weft/ops/crf/op.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/reduce/op.h"
#include "weft/ops/sequence/checks.h"

namespace weft {
namespace {

constexpr std::string_view op = "crf";
constexpr int64_t max_labels = 4096;

Variable checked_scores(const Crf& crf) {
  require(crf.start && crf.end && crf.transitions, "crf: it needs start, end and transition scores");
  require_floats(op, crf.transitions);
  const int64_t labels = crf.transitions.width();
  require_type(op, "the tensor of transitions", crf.transitions, {crf.transitions.dtype(), {labels, labels}});
  for (const Variable scores : {crf.start, crf.end})
    require_type(op, "a tensor of start or end scores", scores, {crf.transitions.dtype(), {labels}});
  return cast(concat({crf.transitions, reshape(crf.start, {1, labels}), reshape(crf.end, {1, labels})}, 0), f32);
}

template <class T>
Variable add_checked(Variable logits, Variable scores, const Sequences& sequences, Variable labels = {}) {
  require(labels || !std::is_same_v<T, CrfLoss>, "crf: the loss needs labels");
  require_floats(op, logits);
  require_rows_of(op, "the tensor of logits", logits, sequences);
  const int64_t count = logits.width();
  require(count <= max_labels, "crf: there may be at most {} labels, not {}", max_labels, count);
  require(scores.type() == Type{f32, {count + 2, count}}, "crf: the logits are for {} labels, but the scores for {}",
          count, scores.width());
  require_type(op, "the tensor of labels", labels, {i32, {logits.shape()[0]}});
  return logits.graph().add<T>({cast(logits, f32), scores, sequences.spans, labels, {}});
}

template <class T>
Variable add_stored(const StoredNode& node) {
  return add_checked<T>(node[T::logits], node[T::scores], packed_with(node[T::spans]), node[T::labels]);
}

const StoredOp& stored_decode = StoredOp::define<CrfDecode>("crf_decode", add_stored<CrfDecode>);
const StoredOp& stored_loss = StoredOp::define<CrfLoss>("crf_loss", add_stored<CrfLoss>);
const StoredOp& stored_marginals = StoredOp::define<CrfExpectations>("crf_marginals", add_stored<CrfExpectations>);

}  // namespace

// What all paths use, less what those through the labels do.
std::vector<Variable> CrfLoss::gradient(const Backward& backward) const {
  const auto& in = backward.inputs;
  const auto expected = [&](Variable through, Variable weights) {
    return weights.graph().add(std::make_shared<CrfExpectations>(),
                               {in[logits], in[scores], in[spans], through, weights});
  };
  const auto all = expected({}, backward.gradients[0]), wanted = expected(in[labels], scale(backward.gradients[0], -1));
  return {all[0] + wanted[0], reshape(sum_rows(all[1] + wanted[1], f32), in[scores].shape())};
}

Variable crf_decode(Variable logits, const Crf& crf, const Sequences& sequences) {
  return add_checked<CrfDecode>(logits, checked_scores(crf), sequences);
}

Variable crf_marginals(Variable logits, const Crf& crf, const Sequences& sequences) {
  return add_checked<CrfExpectations>(logits, checked_scores(crf), sequences);
}

Variable crf_loss(Variable logits, const Crf& crf, const Sequences& sequences, Variable labels) {
  return add_checked<CrfLoss>(logits, checked_scores(crf), sequences, labels);
}

}  // namespace weft
