// Puts a request to a model, and checks what can be checked without a second one.
#pragma once

#include <mutex>

#include "tests/soak/request.h"

namespace weft::soak {

/// What one input got, whatever the task.
struct Answer {
  std::string error;
  bool cancelled = false;
  std::vector<int32_t> ids;
  std::vector<float> values;  ///< A vector, logits, a relevance, or the log-probability of each id.
};

/// Lets any thread cancel the calls of others that are under way.
class Canceller {
 public:
  std::stop_token token();
  /// Stops the tokens given out so far.
  void cancel();

 private:
  std::mutex mutex_;
  std::stop_source source_;
};

/// An answer for each input, or none if the call threw as its mishap had it. Throws if anything else goes wrong.
std::vector<Answer> call(const Model& model, const Request& request, Canceller& canceller);

/// The answer to one of the request's inputs, asked by itself and with no mishap.
Answer call_alone(const Model& model, const Request& request, size_t input);

}  // namespace weft::soak
