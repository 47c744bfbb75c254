// The cases of clustering and of clustered attention.
#include "weft/ops/clustered/clustered.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "tests/ops/recorded.h"
#include "tests/ops/trial.h"
#include "tests/support/errors.h"
#include "weft/ops/clustered/op.h"
#include "weft/ops/training/differentiate.h"

namespace weft::testing {
namespace {

TEST_P(OpTest, ClusteredAttentionMatchesFastTransformers) {
  for (const std::string name : {"clustered", "improved"}) {
    Recorded r("kinds/attention");
    const std::vector given{r.input("queries"), r.input("keys"), r.input("values")};
    const Variable out = clustered_attention(given[0], given[1], given[2], r.sequences, {.heads = 2},
                                             {r.input(name + ".clusters"), 6}, name == "improved" ? 12 : 0);
    r.expect(name + ".out", out);
    const std::vector found = gradients(out, given, {.start = r.input("blend")});
    for (size_t i = 0; i < given.size(); ++i) r.expect(name + ".of_" + given[i].name(), found[i]);
    r.check(device());
  }
}

Tensor noise(const Shape& shape, float reach, unsigned seed) {
  std::mt19937 random(seed);
  Tensor values(f32, shape);
  for (float& value : values.span<float>()) value = std::uniform_real_distribution(-reach, reach)(random);
  return values;
}

struct Setting {
  int heads, size, clusters, top_k;
  int shortest = 0;
  float dropout = 0;
};

std::vector<double> softmax_of(std::vector<double> scores) {
  double mass = 0;
  for (double& score : scores) mass += score = std::exp(score);
  for (double& score : scores) score /= mass;
  return scores;
}

/// One cluster of one head, whose keys are the rows from `first` on. It adds to its members' rows of `out`.
void attend(const Setting& s, const Given& q, const Given& k, const Given& v, int first, int length, int head,
            int number, const std::vector<int>& members, const Mask& mask, std::vector<double>& out) {
  const auto at = [&](const Given& x, int row) { return x.values.data() + row * x.width + head * s.size; };
  const auto weights_of = [&](const double* query, const std::vector<int>& keys) {
    std::vector<double> scores;
    for (const int key : keys)
      scores.push_back(std::inner_product(query, query + s.size, at(k, key), 0.0) / std::sqrt(s.size));
    return softmax_of(scores);
  };
  const auto add = [&](double* sum, double weight, int row) {
    for (int i = 0; i < s.size; ++i) sum[i] += weight * at(v, row)[i];
  };
  std::vector<double> centroid(s.size), rest(s.size);
  for (const int member : members)
    for (int i = 0; i < s.size; ++i) centroid[i] += at(q, member)[i] / members.size();
  std::vector<int> keys(length);
  std::iota(keys.begin(), keys.end(), first);
  const std::vector<double> weights = weights_of(centroid.data(), keys);
  const int count = std::min(s.top_k, length);
  std::ranges::partial_sort(keys, keys.begin() + count, {}, [&](int key) { return -weights[key - first]; });

  double mass = 0;
  for (const int key : std::span(keys).first(count)) mass += weights[key - first];
  for (const int key : std::span(keys).subspan(count))
    add(rest.data(), weights[key - first] * mask((first + number) * s.heads + head, key), key);
  keys.resize(count);
  for (const int member : members) {
    double* sum = &out[member * q.width + head * s.size];
    std::ranges::copy(rest, sum);
    const std::vector<double> own = weights_of(at(q, member), keys);
    for (int i = 0; i < count; ++i) add(sum, mass * own[i] * mask(member * s.heads + head, keys[i]), keys[i]);
  }
}

/// Rounding must not change which keys are best. So the first two columns of a head favour `top_k` keys each, by a wide
/// margin, and the clusters look along them in turns.
void clustered_case(Trial& t, const Setting& s, const std::vector<int32_t>& lengths) {
  const Sequences sequences = t.sequences(lengths);
  const Shape shape{std::reduce(lengths.begin(), lengths.end()), s.heads * s.size};
  const Tensor queries = noise(shape, 0.7f, 1), keys = noise(shape, 0.7f, 2);
  std::vector<int32_t> numbers;
  std::minstd_rand random;
  for (const int length : lengths)
    for (int place = 0; place < length * s.heads; ++place) {
      const int column = std::ssize(numbers) * s.size,
                number = numbers.emplace_back(random() % std::min(s.clusters, length));
      for (const int side : {0, 1}) {
        queries.span<float>()[column + side] = number % 2 == side ? 2 : 0;
        keys.span<float>()[column + side] =
            (place / s.heads * 7919 + side * 5) % length < s.top_k ? std::sqrt(s.size) : 0;
      }
    }
  const Dims dims{symbol("tokens"), shape[1]};
  const Given q = t.input(queries, dims), k = t.input(keys, dims), v = t.input(dims);
  const Variable out =
      clustered_attention(q, k, v, sequences, {.heads = s.heads, .dropout = s.dropout},
                          {t.integers(numbers, dims.with_width(s.heads)), s.clusters, s.shortest}, s.top_k);
  const Mask mask = s.dropout ? t.mask_of(out.producer()->as<ClusteredAttention>()->dropout) : Mask();

  std::vector<double> expected(shape.elements());
  for (int first = 0; const int length : lengths) {
    for (int head = 0; head < s.heads && length >= s.shortest; ++head) {
      std::map<int, std::vector<int>> clusters;
      for (int row = first; row < first + length; ++row) clusters[numbers[row * s.heads + head]].push_back(row);
      for (const auto& [number, members] : clusters)
        attend(s, q, k, v, first, length, head, number, members, mask, expected);
    }
    first += length;
  }
  t.expect(out, [&](int64_t row, int64_t column) { return expected[row * shape[1] + column]; });
}

TEST_P(OpTest, ClusteredAttentionKeepsToEachSequence) {
  for (const int top_k : {0, 20})
    check_with_gradients([&](Trial& t) { clustered_case(t, {2, 16, 3, top_k}, {1, 259, 0, 17, 64}); });
}

TEST_P(OpTest, ClusteredAttentionMergesChunksOfKeys) {
  check([](Trial& t) { clustered_case(t, {1, 8, 70, 32}, {3, 1100}); });
}

TEST_P(OpTest, ClusteredAttentionTakesMoreClustersThanRows) {
  check_with_gradients([](Trial& t) { clustered_case(t, {1, 72, 200, 4}, {9, 2, 30, 5}); });
}

TEST_P(OpTest, ClusteredAttentionTakesAnyHeadAndTopK) {
  check_with_gradients([](Trial& t) { clustered_case(t, {3, 7, 4, 70}, {75}); });
}

TEST_P(OpTest, ClusteredAttentionPassesOverShortSequences) {
  check_with_gradients([](Trial& t) { clustered_case(t, {2, 8, 4, 5, 20}, {19, 20, 3, 41}); });
}

TEST_P(OpTest, ClusteredAttentionDropsWeights) {
  check_with_gradients([](Trial& t) { clustered_case(t, {2, 8, 4, 5, 0, 0.25f}, {30, 12}); });
}

std::vector<int> lloyd(const std::vector<uint64_t>& codes, int count, int iterations) {
  std::vector<int> chosen(codes.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  std::vector<uint64_t> centers;
  for (int i = 0; i < count && std::ssize(codes) > count; ++i) centers.push_back(codes[i * codes.size() / count]);
  for (int iteration = 0; iteration < iterations && !centers.empty(); ++iteration) {
    std::vector<std::array<int, 64>> leads(count);
    for (size_t i = 0; i < codes.size(); ++i) {
      chosen[i] =
          std::ranges::min_element(centers, {}, [&](uint64_t center) { return std::popcount(center ^ codes[i]); }) -
          centers.begin();
      for (int bit = 0; bit < 64; ++bit) leads[chosen[i]][bit] += codes[i] >> bit & 1 ? 1 : -1;
    }
    for (int i = 0; i < count; ++i)
      for (int bit = 0; bit < 64; ++bit)
        if (leads[i][bit]) centers[i] = (centers[i] & ~(1ULL << bit)) | uint64_t{leads[i][bit] > 0} << bit;
  }
  return chosen;
}

void lloyd_case(Trial& t, int heads, int bits, int count, int iterations, const std::vector<int32_t>& lengths) {
  const Sequences sequences = t.sequences(lengths);
  const Given projections = t.input({symbol("tokens"), heads * bits});
  std::vector<double> expected(projections.values.size() / bits);
  for (int first = 0; const int length : lengths) {
    for (int head = 0; head < heads; ++head) {
      std::vector<uint64_t> codes(length);
      for (int i = 0; i < length * bits; ++i)
        codes[i / bits] |= uint64_t{projections(first + i / bits, head * bits + i % bits) > 0} << i % bits;
      for (int row = first; const int number : lloyd(codes, count, iterations)) expected[row++ * heads + head] = number;
    }
    first += length;
  }
  t.expect(t.graph.add<ClusterCodes>({projections, sequences.spans}, heads, count, iterations, 0),
           [&](int64_t row, int64_t head) { return expected[row * heads + head]; });
}

TEST_P(OpTest, ClusteringRunsLloydsAlgorithmOnEachHeadOfEachSequence) {
  check([](Trial& t) { lloyd_case(t, 2, 64, 7, 10, {150, 7, 0, 8, 1}); });
  check([](Trial& t) { lloyd_case(t, 1, 24, 40, 1, {9, 41, 5}); });
  check([](Trial& t) { lloyd_case(t, 1, 16, 5, 4, {4200}); });
}

/// Attention by any method on random operands, with the gradients of a random blend.
class Clustered : public OnEachDevice {
 protected:
  struct Case {
    std::vector<int32_t> lengths;
    int64_t width, heads;
    DType dtype = f32;
  };

  Tensors run(const Case& c, const AttentionMethod& method, Tensors inputs = {}) const {
    Graph graph;
    const auto input = [&](const std::string& name) {
      inputs.emplace(name,
                     noise({std::reduce(c.lengths.begin(), c.lengths.end()), c.width}, 1.7f, name[0]).to(c.dtype));
      return graph.input(name, c.dtype, {symbol("tokens"), c.width});
    };
    inputs["lengths"] = Tensor::from(c.lengths);
    const Sequences sequences = pack(graph.input("lengths", i32, {symbol("sequences")}), symbol("tokens"));
    const std::vector given{input("queries"), input("keys"), input("values")};
    const Variable out = attention(given[0], given[1], given[2], sequences, {.heads = c.heads}, method);
    graph.output("out", out);
    const std::vector found = gradients(out, given, {.start = input("blend")});
    for (size_t i = 0; i < given.size(); ++i) graph.output("of_" + given[i].name(), found[i]);
    return compile(graph, Context(device()), {}, {.arena = ArenaMode::separate}).run(inputs);
  }

  void expect_equals_full(Case c, const AttentionMethod& method, const Tensors& inputs = {}) const {
    const Tensors expected = run(c, {}, inputs);
    for (const auto& [name, found] : run(c, method, inputs)) {
      if (!inputs.empty() && name == "of_queries") continue;  // Equal queries share their gradient.
      EXPECT_THAT(found.values<float>(),
                  ::testing::Pointwise(::testing::FloatNear(2e-5f), expected.at(name).values<float>()))
          << name;
    }
  }

  /// The weights of each query sum to 1, so values of 1 come out as they are, and the values' gradients sum as the
  /// blend does.
  void expect_runs(Case c) const {
    const Shape shape{c.lengths[0], c.width};
    const Tensor ones = Tensor::from(std::vector(shape.elements(), 1.f), shape);
    const AttentionMethod method{AttentionMethod::improved_clustered, {.clusters = 100, .bits = 63}, 32};
    for (const DType dtype : {f32, f16}) {
      c.dtype = dtype;
      const Tensors found = run(c, method, {{"values", ones.to(dtype)}, {"blend", ones.to(dtype)}});
      const auto farthest = [&](const std::string& name, float from) {
        float distance = 0;
        for (const float value : found.at(name).values<float>())
          distance = std::isfinite(value) ? std::max(distance, std::abs(value - from)) : INFINITY;
        return distance;
      };
      EXPECT_LT(farthest("out", 1), 2e-3);
      EXPECT_LT(farthest("of_queries", 0) + farthest("of_keys", 0), 2e-3);
      const auto of_values = found.at("of_values").values<double>();
      EXPECT_NEAR(std::reduce(of_values.begin(), of_values.end()) / shape.elements(), 1, 1e-3);
    }
  }
};

TEST_P(Clustered, RunsForwardAndBackwardAtAWidthOf2048) { expect_runs({{475}, 2048, 8}); }
TEST_P(Clustered, RunsWithOneHeadOf2048) { expect_runs({{475}, 2048, 1}); }

TEST_P(Clustered, WithFewerTokensThanClustersEqualsFullAttention) {
  for (const auto kind : {AttentionMethod::clustered, AttentionMethod::improved_clustered}) {
    expect_equals_full({{99, 100, 1}, 32, 2}, {kind});
    expect_equals_full({{1}, 32, 2}, {kind});
  }
}

TEST_P(Clustered, ImprovedWithFewerTokensThanTopKEqualsFullAttention) {
  expect_equals_full({{31, 32, 7}, 32, 2}, {AttentionMethod::improved_clustered, {.clusters = 4}});
}

TEST_P(Clustered, ShortSequencesOfAConditionalKindEqualFullAttention) {
  expect_equals_full({{60, 9}, 32, 2}, {AttentionMethod::clustered, {.clusters = 4}, 0, 60});
}

TEST_P(Clustered, GathersEqualQueries) {
  // Runs of 25 equal rows, so that each run gives one of the first centers.
  const Tensor queries = noise({200, 32}, 1.7f, 1);
  for (int row = 0; row < 200; ++row)
    std::copy_n(&queries.span<float>()[row / 25 * 25 * 32], 32, &queries.span<float>()[row * 32]);
  expect_equals_full({{200}, 32, 2}, {AttentionMethod::clustered, {.clusters = 8}}, {{"queries", queries}});
}

TEST_P(Clustered, FollowsTheSeedAndNotTheBatch) {
  const auto first_rows = [&](const std::vector<int32_t>& lengths, uint64_t seed) {
    return run({lengths, 16, 2}, {AttentionMethod::clustered, {.clusters = 5, .seed = seed}})
        .at("out")
        .slice(0, 0, 50)
        .values<float>();
  };
  const auto is_same = ::testing::Pointwise(::testing::FloatNear(1e-6f), first_rows({50}, 0));
  EXPECT_THAT(first_rows({50, 200, 3}, 0), is_same);
  EXPECT_THAT(first_rows({50}, 1), ::testing::Not(is_same));
}

WEFT_ON_EACH_DEVICE(Clustered);

TEST(ClusteredAttention, RefusesWhatItCannotDo) {
  Trial t(f32);
  const Sequences sequences = t.sequences({5});
  const Variable x = t.input({symbol("tokens"), 8});
  const auto attend = [&](bool causal, Clustering clustering) {
    return [=] { attention(x, x, x, sequences, {.causal = causal}, {AttentionMethod::clustered, clustering}); };
  };
  EXPECT_THAT(attend(true, {}), fails_with("cannot be causal"));
  EXPECT_THAT(attend(false, {.bits = 64}), fails_with("bits must be from 1 to 63"));
  EXPECT_THAT(attend(false, {.clusters = 0}), fails_with("clusters must be from 1 to 1024"));
}

}  // namespace
}  // namespace weft::testing
