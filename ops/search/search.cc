// The arguments of the search, and the layout of its scratch.
#include "weft/ops/search/search.h"

#include "weft/ops/checks.h"
#include "weft/ops/search/op.h"
#include "weft/ops/search/token_scores.h"

namespace weft {
namespace {

using searching::Candidate;
using searching::Key;

/// Up to here, a float counts tokens exactly.
constexpr int64_t largest_vocabulary = 1 << 24;

int mark_words(const TensorView& logits) { return ceil_div(logits.width(), searching::tokens_per_word); }

}  // namespace

size_t Search::scratch_bytes(const Operands& operands) {
  const TensorView& input = operands.inputs[logits];
  return input.rows() * (max_candidates * (sizeof(Candidate) + sizeof(Key)) + mark_words(input) * sizeof(uint32_t));
}

searching::Step Search::step_of(const Operands& operands) {
  const auto& in = operands.inputs;
  const int64_t offers = in[logits].rows() * max_candidates;
  auto* candidates = reinterpret_cast<Candidate*>(operands.scratch);
  auto* keys = reinterpret_cast<Key*>(candidates + offers);
  return {.logits = in[logits],
          .vocabulary = static_cast<int>(in[logits].width()),
          .cells = static_cast<int32_t*>(operands.outputs[next_cells].data),
          .places = static_cast<const Place*>(in[places].data),
          .requests = static_cast<const SearchRequest*>(in[requests].data),
          .row_requests = static_cast<const int32_t*>(in[row_requests].data),
          .records = static_cast<SearchRecord*>(operands.outputs[records].data),
          .candidates = candidates,
          .keys = keys,
          .marks = reinterpret_cast<uint32_t*>(keys + offers),
          .mark_words = mark_words(in[logits])};
}

Variable search(Variable logits, const SearchInputs& inputs) {
  constexpr std::string_view op = "search";
  require_matrix(op, "the tensor of logits", logits);
  require_matrix(op, "the tensor of requests", inputs.requests);
  require(logits.width() <= largest_vocabulary, "search: the vocabulary has {} tokens, and the limit is {}",
          logits.width(), largest_vocabulary);
  require(inputs.places && inputs.row_requests, "search: it needs the places and the requests of its rows");
  const Dim rows = logits.shape()[0];
  require_type(op, "the tensor of logits", logits, {f32, logits.shape()});
  require_type(op, "the state", inputs.cells, {i32, inputs.cells.shape()});
  require_type(op, "the tensor of places", inputs.places, {i32, {rows, words_of<Place>}});
  require_type(op, "the tensor of requests", inputs.requests,
               {i32, inputs.requests.shape().with_width(words_of<SearchRequest>)});
  require_type(op, "the tensor of the rows' requests", inputs.row_requests, {i32, {rows}});
  return logits.graph().add<Search>({logits, inputs.cells, inputs.places, inputs.requests, inputs.row_requests});
}

}  // namespace weft
