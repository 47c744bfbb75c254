// One step of greedy search, sampling or beam search, for a batch of requests that each have settings of their own.
#pragma once

#include "weft/graph/graph.h"
#include "weft/ops/search/step.h"

namespace weft {

/// All are i32.
struct SearchInputs {
  Variable cells;         ///< State, [cells]: the table of a PagedCache, and all else that requests keep between steps.
  Variable places;        ///< [rows, words_of<Place>]
  Variable requests;      ///< [requests, words_of<SearchRequest>]
  Variable row_requests;  ///< [rows]: the request that each row belongs to.
};

/// Chooses each row's next token from `logits` (f32 [rows, vocabulary]), and writes the rows' lists for the next step.
/// Returns i32 [rows, words_of<SearchRecord>]. No choice depends on which hypotheses have ended before, so the pool of
/// those is left to the reader of the records, who may lag behind. The inputs are trusted: nothing checks their
/// indices.
Variable search(Variable logits, const SearchInputs& inputs);

}  // namespace weft
