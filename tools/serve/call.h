// A request that has been given its model, and the tasks that answer one.
#pragma once

#include "weft/formats/json.h"
#include "weft/tasks/model.h"
#include "weft/tools/serve/memory_budget.h"
#include "weft/tools/serve/metrics.h"

namespace weft::serve {

/// Of one request.
struct Limits {
  int64_t batch = 2048;   ///< Inputs, or sequences to generate.
  int64_t tokens = 8192;  ///< Of a prompt, a completion, a query, or an input that is given as ids.
};

struct Call {
  Json body;
  const Model& model;
  Limits limits;
  std::stop_token client_left;
  MemoryBudget::Share& memory;
  Usage& usage;

  void require_batch(std::string_view key, int64_t count) const;
  void require_tokens(std::string_view what, int64_t count) const;
  /// Within the limit of tokens. A text that is far beyond it is refused unread.
  std::vector<int32_t> tokenize(std::string_view key, const std::string& text) const;
  /// OpenAI's forms: a text, a list of texts, a list of token ids, or a list of such lists.
  Inputs texts_or_ids(std::string_view key) const;
  void reserve_for_tokenizer(const Inputs& inputs) const;
  /// Before an encoder reads `inputs`, whose results take `result_cost` bytes each.
  void admit(std::string_view key, const Inputs& inputs, size_t result_cost) const;
  /// Counts what the model read. It throws if input `index` failed, or was cut against the request's `truncate`.
  void accept(size_t index, const Outcome& outcome) const;

  /// Work is dropped once the client leaves, and what it gave until then must not pass for whole.
  void require_client() const;
  /// Throws the error of an Outcome or a Generation, as the server's own if the request is not to blame.
  void require_success(std::string_view what, size_t index, const auto& result) const {
    if (result.error.empty()) return;
    require(!result.model_failed, internal_error, "{} {}: {}", what, index, result.error);
    require(!result.out_of_memory, unavailable, "{} {}: {}", what, index, result.error);
    require_client();
    fail("{} {}: {}", what, index, result.error);
  }
};

// OpenAI's.
Response embed(const Call& call);
/// A stream refers to `call`, and may throw.
Response complete(const Call& call);

// Those of text-embeddings-inference.
Response rerank(const Call& call);
Response predict(const Call& call);

}  // namespace weft::serve
