// The softmax and its logarithms.
#include "weft/ops/softmax/softmax.h"

#include "tests/ops/trial.h"

namespace weft::testing {
namespace {

Trial::Row logprobs(const Given& logits, int64_t row) {
  double mass = 0;
  for (int64_t i = 0; i < logits.width; ++i) mass += std::exp(logits(row, i));
  Trial::Row result;
  for (int64_t i = 0; i < logits.width; ++i) result.push_back(logits(row, i) - std::log(mass));
  return result;
}

TEST_P(OpTest, Softmax) {
  for (const int32_t width : {2, 211, 20000})
    check_with_gradients([&](Trial& trial) {
      const Dim rows = trial.sized("rows", 3);
      const Given first = trial.input({rows, width}, 4), second = trial.input({rows, width}, 30);
      const Given indices = trial.integers({0, width - 1, width / 2}, {rows});
      const Variable logits = cast(first, f32);
      trial.expect_rows(softmax(logits), [&](int64_t row) {
        Trial::Row result = logprobs(first, row);
        for (double& value : result) value = std::exp(value);
        return result;
      });
      trial.expect_rows(log_softmax(cast(second, f32), log_softmax(logits)), [&](int64_t row) {
        Trial::Row result = logprobs(first, row);
        const Trial::Row others = logprobs(second, row);
        for (int i = 0; i < width; ++i) result[i] = std::log(std::exp(result[i]) + std::exp(others[i]));
        return result;
      });
      trial.expect(log_probability(logits, indices),
                   [&](int64_t, int64_t row) { return logprobs(first, row)[indices[row]]; });
    });
}

}  // namespace
}  // namespace weft::testing
