// The cases of linear attention, and of full attention for short sequences beside it.
#include <cmath>

#include "tests/ops/recorded.h"
#include "tests/ops/trial.h"
#include "tests/support/errors.h"
#include "weft/ops/attention/method.h"
#include "weft/ops/training/differentiate.h"

namespace weft::testing {
namespace {

TEST_P(OpTest, LinearAttentionMatchesFastTransformers) {
  for (const std::string name : {"linear", "causal_linear", "conditional"}) {
    Recorded r("kinds/attention");
    const std::vector given{r.input("queries"), r.input("keys"), r.input("values")};
    const Variable out =
        attention(given[0], given[1], given[2], r.sequences, {.heads = 2, .causal = name == "causal_linear"},
                  {.kind = AttentionMethod::linear, .length_limit = name == "conditional" ? 33 : 0});
    r.expect(name + ".out", out);
    const std::vector found = gradients(out, given, {.start = r.input("blend")});
    for (size_t i = 0; i < given.size(); ++i) r.expect(name + ".of_" + given[i].name(), found[i]);
    r.check(device());
  }
}

struct Setting {
  int heads, key_heads, size;
  bool causal = false;
  int length_limit = 0;
};

void linear_case(Trial& t, const Setting& s, const std::vector<int32_t>& lengths) {
  const Sequences sequences = t.sequences(lengths);
  const Dims key_shape{symbol("tokens"), s.key_heads * s.size};
  const Given q = t.input({symbol("tokens"), s.heads * s.size}), k = t.input(key_shape), v = t.input(key_shape);
  const Variable out = attention(q, k, v, sequences, {s.heads, s.causal},
                                 {.kind = AttentionMethod::linear, .length_limit = s.length_limit});
  const auto feature = [](double x) { return x > 0 ? x + 1 : std::exp(x); };
  t.expect_rows(out, [&](int64_t row) {
    int sequence = 0, first = 0;
    while (row >= first + lengths[sequence]) first += lengths[sequence++];
    const bool is_full = lengths[sequence] <= s.length_limit;
    Trial::Row sums(s.heads * s.size);
    for (int head = 0; head < s.heads; ++head) {
      const int column = head * s.size, key_column = head / (s.heads / s.key_heads) * s.size;
      double mass = is_full ? 0 : 1e-6;
      for (int key = first; key < (s.causal ? row + 1 : first + lengths[sequence]); ++key) {
        double weight = 0;
        for (int i = 0; i < s.size; ++i) {
          const double left = q(row, column + i), right = k(key, key_column + i);
          weight += is_full ? left * right : feature(left) * feature(right);
        }
        if (is_full) weight = std::exp(weight / std::sqrt(s.size));
        for (int i = 0; i < s.size; ++i) sums[column + i] += weight * v(key, key_column + i);
        mass += weight;
      }
      for (int i = 0; i < s.size; ++i) sums[column + i] /= mass;
    }
    return sums;
  });
}

TEST_P(OpTest, LinearAttentionKeepsToEachSequenceAcrossChunks) {
  for (const bool causal : {false, true})
    check_with_gradients([&](Trial& t) { linear_case(t, {2, 1, 3, causal}, {1, 65, 0, 131, 64}); });
}

TEST_P(OpTest, LinearAttentionTakesWideHeads) {
  check_with_gradients([](Trial& t) { linear_case(t, {1, 1, 67, true}, {66}); });
}

TEST_P(OpTest, ConditionalAttentionDecidesForEachSequence) {
  check_with_gradients([](Trial& t) { linear_case(t, {2, 2, 8, false, 20}, {21, 20, 70, 3}); });
}

TEST(ConditionalAttention, CannotBeCausal) {
  Trial t(f32);
  EXPECT_THAT([&] { linear_case(t, {1, 1, 4, true, 2}, {3}); }, fails_with("length limit cannot be causal"));
}

}  // namespace
}  // namespace weft::testing
