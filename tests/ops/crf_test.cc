// A conditional random field against pytorch-crf, and against a walk through all of its paths.
#include "weft/ops/crf/crf.h"

#include <algorithm>
#include <cmath>

#include "tests/ops/recorded.h"
#include "tests/ops/trial.h"
#include "tests/support/errors.h"
#include "weft/ops/training/differentiate.h"

namespace weft::testing {
namespace {

TEST_P(OpTest, CrfMatchesPytorchCrf) {
  Recorded r("kinds/crf");
  const Variable logits = r.input("logits");
  const Crf crf{r.input("start_transitions", ""), r.input("end_transitions", ""), r.input("transitions", "")};
  const Variable loss = crf_loss(logits, crf, r.sequences, r.input("labels"));
  r.expect("loss", loss);
  r.expect("path", crf_decode(logits, crf, r.sequences));
  const std::vector given{logits, crf.start, crf.end, crf.transitions};
  const std::vector found = gradients(loss, given, {.start = r.input("blend", "sequences")});
  for (size_t i = 0; i < given.size(); ++i) r.expect("of_" + given[i].name(), found[i]);
  r.check(device());
}

/// A label of -1 is free.
void all_paths_case(Trial& t, int count, const std::vector<int32_t>& lengths, const std::vector<int32_t>& labels,
                    bool with_marginals) {
  const Sequences sequences = t.sequences(lengths);
  const Given logits = t.input({symbol("tokens"), count});
  const Given start = t.parameter({count}), end = t.parameter({count}), transitions = t.parameter({count, count});
  std::vector<double> losses, best(labels.size()), marginals(labels.size() * count);
  for (int first = 0; const int length : lengths) {
    double all = 0, agreeing = 0, highest = 0;
    for (int path = 0; length > 0 && path < std::pow(count, length); ++path) {
      const auto label = [&](int place) { return path / static_cast<int>(std::pow(count, place)) % count; };
      double score = start[label(0)] + end[label(length - 1)];
      bool agrees = true;
      for (int i = 0; i < length; ++i) {
        score += logits(first + i, label(i)) + (i > 0 ? transitions(label(i - 1), label(i)) : 0);
        agrees &= labels[first + i] < 0 || labels[first + i] == label(i);
      }
      const double weight = std::exp(score);
      for (int i = 0; i < length; ++i) {
        marginals[(first + i) * count + label(i)] += weight;
        if (weight > highest) best[first + i] = label(i);
      }
      all += weight, agreeing += agrees ? weight : 0, highest = std::max(highest, weight);
    }
    for (int i = first * count; i < (first + length) * count; ++i) marginals[i] /= all;
    losses.push_back(length > 0 ? std::log(all / agreeing) : 0);
    first += length;
  }

  const Crf crf{start, end, transitions};
  t.expect_rows(crf_loss(logits, crf, sequences, t.integers(labels, {symbol("tokens")})),
                [&](int64_t) { return losses; });
  t.expect_rows(crf_decode(logits, crf, sequences), [&](int64_t) { return best; });
  if (with_marginals)
    t.expect(crf_marginals(logits, crf, sequences),
             [&](int64_t row, int64_t label) { return marginals[row * count + label]; });
}

TEST_P(OpTest, CrfSumsOverThePathsThatAgreeWithTheLabels) {
  const std::vector<int32_t> lengths{5, 0, 1, 3, 2}, labels{-1, 2, -100, 0, 1, 1, 0, 2, -1, -1, -1};
  check_with_gradients([&](Trial& t) { all_paths_case(t, 3, lengths, labels, false); });
  check([&](Trial& t) { all_paths_case(t, 3, lengths, labels, true); });
}

TEST_P(OpTest, CrfTakesMoreLabelsThanAWarpHasLanes) {
  check_with_gradients([](Trial& t) { all_paths_case(t, 37, {2, 1, 2}, {36, 3, 33, -1, 35}, false); });
}

TEST(Crf, RefusesScoresForOtherLabels) {
  Trial t(f32);
  const Sequences sequences = t.sequences({2});
  const Crf crf{t.parameter({3}), t.parameter({3}), t.parameter({3, 3})};
  EXPECT_THAT([&] { crf_decode(t.input({symbol("tokens"), 4}), crf, sequences); }, fails_with("4 labels", "for 3"));
}

}  // namespace
}  // namespace weft::testing
