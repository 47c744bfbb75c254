// A request that has been given its model, and the tasks that answer one.
#pragma once

#include "weft/formats/json.h"
#include "weft/tasks/model.h"
#include "weft/tools/serve/http.h"
#include "weft/tools/serve/metrics.h"

namespace weft::serve {

/// Of one request.
struct Limits {
  int64_t batch = 2048;   ///< Inputs, or sequences to generate.
  int64_t tokens = 8192;  ///< Of a prompt, a completion, or an input that is given as ids.
};

struct Call {
  Json body;
  const Model& model;
  Limits limits;
  std::stop_token client_left;
  Usage& usage;

  void require_batch(std::string_view key, int64_t count) const;
  void require_tokens(std::string_view what, int64_t count) const;
  /// OpenAI's forms: a text, a list of texts, a list of token ids, or a list of such lists.
  Inputs texts_or_ids(std::string_view key) const;
  /// Counts what the model read. It throws if input `index` failed, or was cut against the request's `truncate`.
  void accept(size_t index, const Outcome& outcome) const;
};

// OpenAI's.
Response embed(const Call& call);
/// A stream refers to `call`, and may throw.
Response complete(const Call& call);

// Those of text-embeddings-inference.
Response rerank(const Call& call);
Response predict(const Call& call);

}  // namespace weft::serve
