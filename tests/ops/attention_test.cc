// The cases of attention.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "tests/ops/trial.h"
#include "tests/support/errors.h"
#include "weft/ops/attention/op.h"

namespace weft::testing {
namespace {

constexpr int reach = 5;

struct Setting {
  int heads, key_heads, size;
  bool causal = false, biased = false;
  float dropout = 0;
};

struct Key {
  const double *key, *value;
  int distance;
  int row = 0;
};

Trial::Row attend(const Setting& s, const double* query, const std::vector<Key>& keys, const Given& bias,
                  const Mask& mask = {}, int row = 0) {
  Trial::Row out(s.heads * s.size);
  for (int head = 0; head < s.heads && !keys.empty(); ++head) {
    const int column = head * s.size, key_column = head / (s.heads / s.key_heads) * s.size;
    double *sum = &out[column], mass = 0;
    for (const Key& key : keys) {
      double score = 0;
      for (int i = 0; i < s.size; ++i) score += query[column + i] * key.key[key_column + i];
      const double added = s.biased ? bias(reach + std::clamp(key.distance, -reach, reach), head) : 0;
      const double weight = std::exp(score / std::sqrt(s.size) + added);
      const double kept = weight * mask(row * s.heads + head, key.row);
      for (int i = 0; i < s.size; ++i) sum[i] += kept * key.value[key_column + i];
      mass += weight;
    }
    for (int i = 0; i < s.size; ++i) sum[i] /= mass;
  }
  return out;
}

const double* row_of(const Given& given, int64_t row) { return &given.values[row * given.width]; }

/// Sequence i has `lengths[i]` queries and `key_lengths[i]` keys.
void packed_case(Trial& t, const Setting& s, const std::vector<int32_t>& lengths,
                 const std::vector<int32_t>& key_lengths) {
  const Sequences sequences = t.sequences(lengths), sources = t.sequences(key_lengths, "keys");
  const Dims key_shape{symbol("keys"), s.key_heads * s.size};
  const Given q = t.input({symbol("tokens"), s.heads * s.size}), k = t.input(key_shape), v = t.input(key_shape);
  const Given bias = t.parameter({2 * reach + 1, s.heads}, 1, f32);
  const AttentionOptions options{s.heads, s.causal, {}, s.biased ? bias.variable : Variable(), s.dropout};
  const Variable out = cross_attention(q, k, v, sequences, sources.spans, options);
  const Mask mask = s.dropout ? t.mask_of(out.producer()->as<PackedAttention>()->dropout) : Mask();
  t.expect_rows(out, [&](int64_t row) {
    int sequence = 0, index = row, first_key = 0;
    for (; index >= lengths[sequence]; ++sequence) index -= lengths[sequence], first_key += key_lengths[sequence];
    const int place = index + key_lengths[sequence] - lengths[sequence];
    std::vector<Key> keys;
    for (int key = 0; key < key_lengths[sequence] && !(s.causal && key > place); ++key)
      keys.push_back({row_of(k, first_key + key), row_of(v, first_key + key), key - place, first_key + key});
    return attend(s, row_of(q, row), keys, bias, mask, row);
  });
}

/// The sum of one sequence's attentions to itself, of which each has its own columns of `table` for a bias.
void biased_case(Trial& t, const Setting& s, int32_t length, const Given& table) {
  const Sequences sequences = t.sequences({length});
  const Given x = t.input({symbol("tokens"), s.heads * s.size});
  Variable total;
  for (const Variable bias : split(table, 1, std::vector<int64_t>(table.width / s.heads, s.heads))) {
    const Variable out = attention(x, x, x, sequences, {.heads = s.heads, .distance_bias = bias});
    total = total ? total + out : out;
  }
  t.expect_rows(total, [&](int row) {
    std::vector<Key> keys(length);
    for (int key = 0; key < length; ++key) keys[key] = {row_of(x, key), row_of(x, key), key - row};
    Trial::Row sum(x.width);
    for (int first = 0; first < table.width; first += s.heads) {
      const Given bias{{}, {table.values.begin() + first, table.values.end()}, table.width};
      std::ranges::transform(sum, attend(s, row_of(x, row), keys, bias), sum.begin(), std::plus());
    }
    return sum;
  });
}

TEST_P(OpTest, AttentionKeepsToAWindowOutsideWhichTheBiasIsMinusBillions) {
  constexpr int heads = 8;
  std::vector<float> window((2 * reach + 1) * heads);
  for (int head = 0; head < heads; ++head) window[head] = window[2 * reach * heads + head] = -1e9f * (head + 1);
  const Tensor table = Tensor::from(window, {2 * reach + 1, heads});
  check_with_gradients([&](Trial& t) {
    biased_case(t, {heads, heads, 8, false, true}, 90, t.fixed(table, {2 * reach + 1, heads}));
  });
}

TEST_P(OpTest, AttentionsBiasMayBeSomeColumnsOfATable) {
  check_with_gradients([](Trial& t) {
    biased_case(t, {2, 2, 8, false, true}, 12, t.parameter({2 * reach + 1, 4}, 1, f32));
  });
}

TEST_P(OpTest, AttentionKeepsToEachSequenceAcrossTiles) {
  const std::vector<int32_t> lengths{1, 64, 0, 143, 17};
  for (const Setting s : {Setting{2, 2, 64},
                          {2, 1, 32, true},
                          {2, 2, 40, true, true},
                          {1, 1, 16, false, true, 0.2f},
                          {1, 1, 96},
                          {1, 1, 128, true}})
    check_with_gradients([&](Trial& t) { packed_case(t, s, lengths, lengths); });
}

TEST_P(OpTest, AttentionGoesThroughLongSequencesOfKeys) {
  for (const Setting s : {Setting{2, 1, 64}, {1, 1, 24, true}, {1, 1, 128, true}})
    check([&](Trial& t) { packed_case(t, s, {70, 3, 130}, {641, 256, 449}); });
}

TEST_P(OpTest, AttentionFindsEachOfManySequences) {
  std::vector<int32_t> lengths(1100);
  for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = i % 400 == 7 ? 66 : i * i % 3;
  check_with_gradients([&](Trial& t) { packed_case(t, {1, 1, 8}, lengths, lengths); });
}

TEST_P(OpTest, AttentionTakesAnyHeadSize) {
  for (const Setting s :
       {Setting{3, 3, 26}, {2, 1, 80, true}, {1, 1, 128}, {1, 1, 256, true}, {1, 1, 520}, {2, 2, 1}, {1, 1, 37}})
    check_with_gradients([&](Trial& t) { packed_case(t, s, {3, 34}, {3, 34}); });
}

TEST_P(OpTest, CrossAttentionTakesOtherLengthsOfKeys) {
  for (const Setting s : {Setting{2, 2, 32}, {2, 2, 32, true, true}, {3, 1, 10, false, false, 0.2f}})
    check_with_gradients([&](Trial& t) { packed_case(t, s, {4, 70, 2, 5}, {200, 9, 0, 5}); });
}

TEST_P(OpTest, AttentionsGradientSumsItsRowsForTheBiasesAheadOfIt) {
  const std::vector<int32_t> lengths{70, 0, 128, 5};
  for (const Setting s : {Setting{2, 2, 64, true}, {4, 2, 24}, {1, 1, 72}, {2, 2, 10}})
    check_with_gradients([&](Trial& t) {
      const Sequences sequences = t.sequences(lengths);
      const int64_t width = s.heads * s.size, key_width = s.key_heads * s.size;
      Given all = t.input({symbol("tokens"), width + 2 * key_width});
      const Given bias = t.parameter({all.width}, 0.3);
      for (int64_t i = 0; double& value : all.values) value += bias[i++ % all.width];
      const auto parts = split(all + bias, -1, {width, key_width, key_width});
      t.expect_rows(attention(parts[0], parts[1], parts[2], sequences, {s.heads, s.causal}), [&](int64_t row) {
        int first = 0, sequence = 0;
        while (row >= first + lengths[sequence]) first += lengths[sequence++];
        std::vector<Key> keys;
        for (int key = first; key < (s.causal ? row + 1 : first + lengths[sequence]); ++key)
          keys.push_back({row_of(all, key) + width, row_of(all, key) + width + key_width, 0});
        return attend(s, row_of(all, row), keys, {});
      });
    });
}

TEST_P(OpTest, AttentionSharesManySequencesOutAmongBlocks) {
  std::minstd_rand random(1);
  const auto draw = [&](int count, int32_t least, int32_t most) {
    std::vector<int32_t> lengths(on_gpu() ? count : 3);
    for (int32_t& length : lengths) length = least + random() % (most - least + 1);
    return lengths;
  };
  const auto check_case = [&](Setting s, const std::vector<int32_t>& lengths, const std::vector<int32_t>& keys) {
    check([&](Trial& t) { packed_case(t, s, lengths, keys); });
  };
  std::vector<int32_t> mixed = draw(300, 0, 9);
  mixed[1] = 200;
  check_case({6, 2, 8, true}, mixed, mixed);
  check_case({6, 6, 8, false, true, 0.2f}, mixed, mixed);
  const std::vector<int32_t> longer = draw(24, 60, 200);
  check_case({12, 4, 8, true}, longer, longer);
  check_case({12, 12, 72}, longer, draw(24, 0, 6));
  for (const int size : {64, 128}) {
    check_case({2, 1, size, true}, mixed, mixed);
    check_case({4, 2, size}, draw(80, 100, 104), draw(80, 0, 70));
  }
}

TEST_P(OpTest, FewQueriesAttendToSpansOfKeysThatLieAnywhere) {
  for (const Setting s : {Setting{2, 2, 64}, {2, 1, 72, false, true}})
    check([&](Trial& t) {
      const std::vector<int32_t> lengths{4, 11, 0, 1, 3},
          sequence_of{0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3, 4, 4, 4};
      const Sequences sequences = t.sequences(lengths);
      const Given spans = t.integers({20, 820, 3, 20, 0, 5, 7, 7, 0, 1}, {symbol("sequences"), 2});
      const Given k = t.parameter({820, s.key_heads * s.size}), v = t.parameter({820, s.key_heads * s.size});
      const Given q = t.input({symbol("tokens"), s.heads * s.size}),
                  bias = t.parameter({2 * reach + 1, s.heads}, 1, f32);
      t.expect_rows(
          cross_attention(q, k, v, sequences, spans, {s.heads, false, {}, s.biased ? bias.variable : Variable()}),
          [&](int64_t row) {
            const int sequence = sequence_of[row], end = spans(sequence, 1);
            const int later = std::count(sequence_of.begin() + row, sequence_of.end(), sequence);
            std::vector<Key> keys;
            for (int key = spans(sequence, 0); key < end; ++key)
              keys.push_back({row_of(k, key), row_of(v, key), key - end + later});
            return attend(s, row_of(q, row), keys, bias);
          });
    });
}

TEST_P(OpTest, CachedAttentionReadsThroughTheTableAndWritesItsOwnSlot) {
  constexpr int slots = 2420, listed = 2400;
  for (const Setting s :
       {Setting{4, 2, 64}, {3, 3, 26, false, true}, {2, 1, 264}, {10, 1, 24, false, true}, {2, 2, 128}, {40, 40, 8}})
    check([&](Trial& t) {
      const int64_t width = s.key_heads * s.size;
      std::vector<int32_t> all(slots), shuffled(listed);
      std::iota(all.begin(), all.end(), 0);
      for (int i = 0; i < listed; ++i) shuffled[i] = 1 + i * 7 % listed;
      const Given old_keys = t.input({slots, width}), old_values = t.input({slots, width}),
                  everywhere = t.integers(all, {slots});
      const Given table = t.integers(shuffled, {listed}), bias = t.parameter({2 * reach + 1, s.heads}, 1, f32);
      const Dim rows = t.sized("rows", 3);
      const Given places = t.integers({0, listed, 2410, 40, 0, 2405, 11, 256, 2419}, {rows, 3});
      const Given q = t.input({rows, s.heads * s.size}), k = t.input({rows, width}), v = t.input({rows, width});

      const auto cache = [&](const char* name) { return t.graph.state(name, t.dtype, {slots, width}); };
      const PagedCache paged{scatter(cache("keys"), everywhere, old_keys),
                             scatter(cache("values"), everywhere, old_values), table, places};
      const Variable out = cached_attention(q, k, v, paged, {s.heads, true, {}, s.biased ? bias.variable : Variable()});
      t.expect_rows(out, [&](int64_t row) {
        const int list = places(row, 0), earlier = places(row, 1);
        std::vector<Key> keys{{row_of(k, row), row_of(v, row), 0}};
        for (int i = 0; i < earlier; ++i)
          keys.push_back({row_of(old_keys, shuffled[list + i]), row_of(old_values, shuffled[list + i]), i - earlier});
        return attend(s, row_of(q, row), keys, bias);
      });
      const Variable written = reshape(slice(places, 1, 2, 3), {rows});
      t.expect(gather(cache("keys"), written), k);
      t.expect(gather(cache("values"), written), v);
    });
}

using Indices = std::vector<int32_t>;

/// Two steps of one row, each given as its table, its place and its two rows of sums. Returns the second's results.
std::vector<float> decode_twice(const Context& context, bool linear, const Indices& second) {
  constexpr int slots = 4, width = 8;
  Graph graph;
  const Variable x = graph.input("x", f16, {1, width}), indices = graph.input("indices", i32, {1, 7});
  const auto parts = split(indices, 1, {2, 3, 2});
  const auto cache = [&](const char* name) { return graph.state(name, f16, {slots, width}); };
  const RunningSums sums{graph.state("sums", f32, {slots, width * (width + 1)}), graph.state("owners", i32, {slots})};
  graph.output("y", linear ? running_attention(x, x, x, sums, parts[0], parts[1], parts[2], 1)
                           : cached_attention(x, x, x, {cache("keys"), cache("values"), parts[0], parts[1]}, {}));
  Program program = compile(graph, context);
  const auto step = [&](float value, const Indices& given) {
    return program.run(
        {{"x", Tensor::from(std::vector(width, value), {1, width})}, {"indices", Tensor::from(given, {1, 7})}});
  };
  step(2, {0, 0, 0, 0, 1, 1, 0});
  return step(1, second).at("y").values<float>();
}

TEST_P(OpTest, AStepOfDecodingKeepsToItsStateWhateverItsIndices) {
  const Indices good{1, 1, 1, 1, 2, 2, 0};
  const Context tuned(device(), {.threads = 2}), general(device(), {.threads = 1, .general_kernels = true});
  for (const auto& [context, linear] : {std::pair(&tuned, false), {&general, false}, {&tuned, true}})
    for (int field = 1; field < (linear ? 7 : 5); ++field)
      for (const int32_t index : {INT32_MIN, -1, 4, INT32_MAX}) {
        SCOPED_TRACE(std::to_string(field) + ": " + std::to_string(index));
        const auto decode_with = [&, context = context, linear = linear](int32_t value) {
          Indices indices = good;
          indices[field] = value;
          return decode_twice(*context, linear, indices);
        };
        if (on_gpu()) {
          EXPECT_EQ(decode_with(index), decode_with(0));
        } else {
          EXPECT_THAT([&] { decode_with(index); }, fails_with(" is " + std::to_string(index), "must be from 0 to"));
        }
      }
}

}  // namespace
}  // namespace weft::testing
