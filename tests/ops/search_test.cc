// The search op by itself, against a plain search that sorts every token.
#include "weft/ops/search/search.h"

#include <gmock/gmock.h>

#include <atomic>
#include <barrier>
#include <bit>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "tests/support/devices.h"
#include "weft/ops/compile.h"
#include "weft/ops/ops.h"
#include "weft/ops/search/propose.h"
#include "weft/ops/search/select.h"

namespace weft {
namespace {

using Ids = std::vector<int32_t>;

constexpr int history_length = 300, list_size = history_length + 1;

/// The operands of one step. Each beam has `history_length` tokens, and its slots are the negatives of those.
struct Scene {
  int vocabulary;
  std::vector<float> logits;
  Ids cells = {0}, row_requests;
  std::vector<Place> places;
  std::vector<SearchRequest> requests;
  std::vector<SearchRecord> records;

  int rows() const { return std::ssize(places); }
  int32_t end_cell() const { return std::ssize(cells); }
  std::span<const float> row(int index) const { return std::span(logits).subspan(index * vocabulary, vocabulary); }

  /// Its beams have tended to choose what they now find likely, so that the rules against repeats bite.
  void add(SearchRequest request, const std::function<float(int token)>& logit, std::mt19937& random) {
    request.first_row = rows(), request.groups = 1, request.may_end = request.beams;
    request.offered = request.ranked, request.history = list_size, request.move = 2 * list_size;
    request.sums = end_cell();
    for (int beam = 0; beam < request.beams; ++beam) cells.push_back(std::bit_cast<int32_t>(-0.37F * beam));
    for (int beam = 0; beam < request.beams; ++beam) {
      std::vector<std::pair<float, int>> likely;
      for (int token = 0; token < vocabulary; ++token)
        if (logits.emplace_back(logit(token)) > 7 || token == 0) likely.emplace_back(logits.back(), token);
      std::ranges::sort(likely, std::greater());
      const Place place = places.emplace_back(Place{end_cell(), history_length - 1, 1000 + rows()});
      row_requests.push_back(std::ssize(requests));
      cells.resize(cells.size() + 4 * list_size);
      for (int i = 0; i < history_length; ++i)
        cells[place.list + i] =
            -(cells[place.list + list_size + i] = likely[random() % std::min<size_t>(likely.size(), 20)].second);
      request.ends = {end_cell(), 1};
      cells.push_back(likely[0].second);
    }
    requests.push_back(request);
  }

  void run_on(const std::string& device) {
    Graph graph;
    const Dim row_count = symbol("rows");
    const Variable state = graph.state("cells", i32, {end_cell()});
    const Variable indices = graph.input("indices", i32, {end_cell()});
    const SearchInputs inputs{scatter(state, indices, graph.input("cells", i32, {end_cell()})),
                              graph.input("places", i32, {row_count, words_of<Place>}),
                              graph.input("requests", i32, {symbol("requests"), words_of<SearchRequest>}),
                              graph.input("row_requests", i32, {row_count})};
    graph.output("records", search(graph.input("logits", f32, {row_count, vocabulary}), inputs));
    graph.output("cells", gather(graph.state("cells", i32, {end_cell()}), indices));

    Ids all(cells.size());
    std::iota(all.begin(), all.end(), 0);
    const auto words = []<class Row>(std::vector<Row>& rows) {
      return Tensor({rows.data(), i32, {std::ssize(rows), words_of<Row>}}, nullptr);
    };
    Program program = compile(graph, Context(device), {}, {.arena = ArenaMode::poisoned});
    auto outputs = program.run({{"logits", Tensor::from(logits, {rows(), vocabulary})},
                                {"indices", Tensor::from(all)},
                                {"cells", Tensor::from(cells)},
                                {"places", words(places)},
                                {"requests", words(requests)},
                                {"row_requests", Tensor::from(row_requests)}});
    records.assign(static_cast<SearchRecord*>(outputs["records"].data),
                   static_cast<SearchRecord*>(outputs["records"].data) + rows());
    cells = outputs["cells"].values<int32_t>();
  }
};

/// A team of CPU threads, which needs every barrier that a CUDA block does.
struct Threads {
  static constexpr int members = 3;
  struct Shared {
    std::barrier<> barrier{members};
    searching::Key parts[members] = {};
  };

  int index;
  Shared& shared;

  template <class T, class Combine>
  T reduce(T value, Combine combine) const {
    T* parts = reinterpret_cast<T*>(shared.parts);
    sync();
    parts[index] = value;
    sync();
    return std::accumulate(parts + 1, parts + members, parts[0], combine);
  }

  int rank() const { return index; }
  static int size() { return members; }
  void sync() const { shared.barrier.arrive_and_wait(); }
  template <class T>
  T max(T value) const {
    return reduce(value, [](T a, T b) { return std::max(a, b); });
  }
  float sum(float value) const { return reduce(value, std::plus()); }
  float log_sum_exp(const float* values, int size) const {
    double mass = 0;
    searching::share(*this, size, [&](int i) { mass += std::exp(values[i]); });
    return std::log(sum(mass));
  }
  int count(int end, const std::function<bool(int)>& holds) const {
    int found = 0;
    searching::share(*this, end, [&](int i) { found += holds(i); });
    return reduce(found, std::plus());
  }
  static void set_bits(uint32_t& word, uint32_t bits) { std::atomic_ref(word) |= bits; }
  static int take(int& counter) { return std::atomic_ref(counter)++; }
};

void run_on_threads(Scene& scene) {
  const int mark_words = ceil_div(scene.vocabulary, searching::tokens_per_word);
  std::vector<searching::Candidate> candidates(scene.rows() * max_candidates);
  std::vector<searching::Key> keys(candidates.size());
  std::vector<uint32_t> marks(scene.rows() * mark_words, ~0U);
  scene.records.resize(scene.rows());
  const searching::Step step{view_of(scene.logits, {scene.rows(), scene.vocabulary}),
                             scene.vocabulary,
                             scene.cells.data(),
                             scene.places.data(),
                             scene.requests.data(),
                             scene.row_requests.data(),
                             scene.records.data(),
                             candidates.data(),
                             keys.data(),
                             marks.data(),
                             mark_words};
  Threads::Shared shared;
  searching::RowMemory row_memory;
  searching::RequestMemory request_memory;
  std::vector<std::jthread> threads;
  for (int index = 0; index < Threads::members; ++index)
    threads.emplace_back([&, index] {
      const Threads team{index, shared};
      for (int row = 0; row < scene.rows(); ++row)
        searching::propose(team, step, scene.requests[scene.row_requests[row]], row, row_memory), team.sync();
      for (const SearchRequest& request : scene.requests)
        searching::select(team, step, request, request_memory), team.sync();
    });
}

/// The best extensions of a request's beams, in float64.
std::vector<Extension> plain_search(const Scene& scene, const SearchRequest& request) {
  struct Scored {
    double sum, logprob;
    int token, beam;
  };
  std::vector<Scored> all;
  for (int beam = 0; beam < request.beams; ++beam) {
    const std::span logits = scene.row(request.first_row + beam);
    const std::span history(&scene.cells[scene.places[request.first_row + beam].list + list_size], history_length);
    double mass = 0;
    for (const double logit : logits) mass += std::exp(logit);
    std::vector<double> scores;
    for (const double logit : logits) scores.push_back(logit - std::log(mass));
    for (const int token : std::set(history.begin(), history.end())) scores[token] *= request.rules.repetition_penalty;
    for (int i = 1; request.rules.no_repeat_ngram_size == 2 && i < history_length; ++i)
      if (history[i - 1] == history.back()) scores[history[i]] = -INFINITY;
    const double sum = std::bit_cast<float>(scene.cells[request.sums + beam]);
    for (int token = 0; token < scene.vocabulary; ++token)
      if (std::isfinite(scores[token]))
        all.push_back({sum + scores[token], logits[token] - std::log(mass), token, beam});
  }
  const auto last = all.begin() + std::min<size_t>(request.ranked, all.size());
  std::partial_sort(all.begin(), last, all.end(), [](const Scored& a, const Scored& b) {
    return a.sum != b.sum ? a.sum > b.sum : a.token < b.token;
  });
  std::vector<Extension> best;
  for (const Scored& each : std::span(all.begin(), last))
    best.push_back({each.token, each.beam, static_cast<float>(each.sum), static_cast<float>(each.logprob)});
  return best;
}

void expect_near(const Extension& found, const Extension& expected) {
  ASSERT_EQ(found.token, expected.token);
  EXPECT_EQ(found.parent, expected.parent);
  EXPECT_NEAR(found.sum, expected.sum, 2e-5);
  EXPECT_NEAR(found.logprob, expected.logprob, 2e-5);
}

/// A batch of unlike requests, with logits that are spread, all equal, rising, and nearly all impossible.
void check_beams(int vocabulary, const std::function<void(Scene&)>& run) {
  std::mt19937 random(vocabulary);
  std::normal_distribution<float> normal(0, 3);
  const auto spread = [&](int) { return normal(random); };
  Scene before{vocabulary};
  before.add({.beams = 1, .rules = {.normalize = 1}, .ranked = 1}, spread, random);
  before.add({.beams = 4, .rules = {.normalize = 1, .no_repeat_ngram_size = 2}, .ranked = 8}, spread, random);
  before.add({.beams = 7, .rules = {.normalize = 1, .repetition_penalty = 1.3F}, .ranked = 21}, spread, random);
  before.add({.beams = 1, .rules = {.normalize = 1, .repetition_penalty = 3}, .ranked = 1}, spread, random);
  before.add({.beams = 2, .rules = {.normalize = 1, .repetition_penalty = 0.4F}, .ranked = 6}, spread, random);
  before.add(
      {.beams = 2, .rules = {.normalize = 1}, .ranked = 4}, [](int) { return 1; }, random);
  before.add(
      {.beams = 1, .rules = {.normalize = 1}, .ranked = max_candidates}, [](int token) { return token * 1e-4F; },
      random);
  before.add(
      {.beams = 2, .rules = {.normalize = 1}, .ranked = 4}, [](int token) { return token == 0 ? 0 : -INFINITY; },
      random);
  Scene after = before;
  run(after);

  for (const SearchRequest& request : before.requests) {
    SCOPED_TRACE(::testing::Message() << "vocabulary " << vocabulary << ", row " << request.first_row);
    std::vector<Extension> going, ended;
    for (const Extension& best : plain_search(before, request))
      if (best.token != before.cells[request.ends.begin])
        going.push_back(best);
      else if (std::ssize(going) + std::ssize(ended) < request.beams)
        ended.push_back(best);

    for (int beam = 0; beam < request.beams; ++beam) {
      const SearchRecord& record = after.records[request.first_row + beam];
      EXPECT_TRUE(record.finite);
      EXPECT_EQ(record.ended.token >= 0, beam < std::ssize(ended));
      if (beam < std::ssize(ended)) expect_near(record.ended, ended[beam]);
      if (beam >= std::ssize(going)) {
        EXPECT_EQ(record.next.token, -1);
        continue;
      }
      expect_near(record.next, going[beam]);
      const Place parent = before.places[request.first_row + going[beam].parent];
      Ids lists(&before.cells[parent.list], &before.cells[parent.list] + 2 * list_size);
      const int32_t* moved = &after.cells[before.places[request.first_row + beam].list + request.move];
      lists[parent.position] = parent.slot, lists[list_size] = moved[list_size], lists.back() = going[beam].token;
      EXPECT_EQ(Ids(moved, moved + 2 * list_size), lists);
      EXPECT_EQ(std::bit_cast<float>(after.cells[request.sums + beam]), record.next.sum);
    }
  }
}

/// transformers' temperature, top-k, top-p and min-p, as the probability of each token that they leave.
std::map<int, double> exact_distribution(std::span<const float> logits, const Sampling& sampling) {
  Ids order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int token) { return logits[token]; });
  if (sampling.top_k) order.resize(sampling.top_k);
  const auto mass = [&](int token) { return std::exp(double{logits[token] - logits[order[0]]} * sampling.sharpness); };
  double total = 0, kept = 0;
  for (const int token : order) total += mass(token);
  std::map<int, double> distribution;
  for (const int token : order)
    if (kept == 0 || (kept < sampling.top_p * total && mass(token) >= sampling.min_p))
      kept += distribution[token] = mass(token);
  for (auto& [token, probability] : distribution) probability /= kept;
  return distribution;
}

Scene samples(std::span<const float> logits, Sampling sampling, int count) {
  Scene scene{static_cast<int>(logits.size())};
  scene.cells.resize(1 + 4 * count);
  for (int row = 0; row < count; ++row) {
    sampling.key[0] = row * 2654435761U, sampling.key[1] = row;
    scene.logits.insert(scene.logits.end(), logits.begin(), logits.end());
    scene.places.push_back({2 + 4 * row});
    scene.row_requests.push_back(row);
    scene.requests.push_back({.first_row = row,
                              .beams = 1,
                              .groups = 1,
                              .sums = 1 + 4 * row,
                              .history = 1,
                              .sampling = sampling,
                              .offered = 1,
                              .ranked = 1});
  }
  return scene;
}

std::vector<float> normal_logits(int count, float deviation) {
  std::mt19937 random(1);
  std::vector<float> logits(count);
  std::ranges::generate(logits, [&] { return std::normal_distribution<float>(0, deviation)(random); });
  return logits;
}

constexpr Sampling samplings[] = {{.sharpness = 1},
                                  {.sharpness = 1.6F, .top_k = 50},
                                  {.sharpness = 0.8F, .top_p = 0.6F},
                                  {.sharpness = 0.3F, .top_k = 20, .top_p = 0.7F},
                                  {.sharpness = 0.05F, .top_k = 600},
                                  {.sharpness = 0.7F, .top_p = 0.95F, .min_p = 0.1F},
                                  {.sharpness = 1, .top_p = 0}};

class SearchOp : public testing::OnEachDevice {};
WEFT_ON_EACH_DEVICE(SearchOp);

TEST_P(SearchOp, BeamsAreTheBestOfAllTokens) {
  for (const int vocabulary : {3, 211, 50257, 140'001})
    check_beams(vocabulary, [&](Scene& scene) { scene.run_on(device()); });
}

TEST(SearchTeam, ThreadsFindTheBestBeamsToo) { check_beams(20011, run_on_threads); }

TEST_P(SearchOp, SamplesFollowTheExactDistribution) {
  constexpr int draws = 3000;
  const std::vector<float> logits = normal_logits(1001, 2);
  for (const Sampling& sampling : samplings) {
    SCOPED_TRACE(&sampling - samplings);
    Scene scene = samples(logits, sampling, draws);
    scene.run_on(device());
    const std::map<int, double> exact = exact_distribution(logits, sampling);
    std::map<int, int> counts;
    for (const SearchRecord& record : scene.records) {
      ASSERT_TRUE(exact.contains(record.next.token)) << record.next.token;
      ++counts[record.next.token];
    }

    // Pearson's test, over bins of neighbours in likelihood that each expect ten draws or more.
    std::vector<std::pair<int, double>> tokens(exact.begin(), exact.end());
    std::ranges::sort(tokens, {}, &std::pair<int, double>::second);
    double chi_square = 0, expected = 0, seen = 0, bins = 0;
    for (const auto& [token, probability] : tokens) {
      expected += probability * draws, seen += counts[token];
      if (expected < 10) continue;
      chi_square += (seen - expected) * (seen - expected) / expected;
      ++bins, expected = seen = 0;
    }
    EXPECT_LT(chi_square, bins + 4 * std::sqrt(2 * bins));
  }
}

TEST_P(SearchOp, SamplesOfALargeVocabularyAreThoseOfATeamOfThreads) {
  const std::vector<float> logits = normal_logits(50257, 3);
  for (const Sampling& sampling : samplings) {
    Scene scene = samples(logits, sampling, 3), reference = scene;
    scene.run_on(device());
    run_on_threads(reference);
    for (int row = 0; row < scene.rows(); ++row) expect_near(scene.records[row].next, reference.records[row].next);
  }
}

TEST_P(SearchOp, LogitsThatAreNotFiniteFailTheirRowAlone) {
  constexpr int vocabulary = 5003;
  Scene scene = samples(normal_logits(vocabulary, 1), {}, 6);
  const auto logit = [&](int row, int token) { return &scene.logits[row * vocabulary + token]; };
  *logit(0, 0) = *logit(1, 2500) = *logit(2, vocabulary - 1) = NAN;
  *logit(3, 77) = INFINITY;
  std::fill_n(logit(4, 0), vocabulary, -INFINITY);
  *logit(5, 77) = -INFINITY;
  scene.run_on(device());
  for (int row = 0; row < 6; ++row) {
    EXPECT_EQ(scene.records[row].finite, row == 5) << row;
    EXPECT_EQ(scene.records[row].next.token >= 0, row == 5) << row;
  }
}

}  // namespace
}  // namespace weft
