// Grows a graph one move at a time. A move is an op or a pattern that a rewrite looks for, on values made before.
#include "tests/random/graphs.h"

#include <numeric>

#include "weft/ops/ops.h"

namespace weft::testing {
namespace {

/// The sizes of one run.
struct Batch {
  std::vector<int32_t> lengths, source_lengths;
  SymbolValues sizes;
};

bool is_matrix(Variable x) { return x.shape().rank() == 2 && x.shape()[1].fixed(); }
bool has_width(Variable x) { return !x.shape().empty() && x.shape().back().fixed(); }
bool is_anything(Variable) { return true; }

class Builder {
 public:
  Builder(RandomGraph& made, uint64_t seed, Scale scale)
      : made_(made), graph_(made.graph), dice_(seed), is_large_(scale == Scale::large) {
    made_.dtype = is_large_ ? dice_.one_of({f16, bf16}) : dice_.one_of({f32, f16, bf16});
    made_.is_differentiated = dice_.percent(45);
    is_aligned_ = dice_.percent(is_large_ ? 90 : 50);
    for (Batch& batch : batches_) batch = draw_batch();
    if (dice_.percent(20)) {  // Of a fixed size.
      batches_[1] = batches_[0];
      tokens_ = size(tokens_), members_ = size(members_);
    }
    for (const std::string name : {"tokens", "sources"}) floats({f32, {symbol(name)}}, name);  // They only give sizes.
    sequences_ =
        pack(input({i32, {members_}}, [](const Batch& batch) { return Tensor::from(batch.lengths); }), tokens_);
  }

  void build() {
    using Move = void (Builder::*)();
    const std::vector<Move> layers{&Builder::project, &Builder::normalize, &Builder::feed_forward, &Builder::attend};
    const std::vector<Move> others{&Builder::map,   &Builder::combine,  &Builder::combine,  &Builder::view,
                                   &Builder::view,  &Builder::join,     &Builder::convert,  &Builder::select,
                                   &Builder::embed, &Builder::classify, &Builder::convolve, &Builder::remember,
                                   &Builder::label, &Builder::turn,     &Builder::pair_up};
    if (dice_.percent(30))
      embed();
    else
      keep(floats({made_.dtype, {tokens_, width()}}));
    for (int64_t count = dice_.between(1, is_large_ ? 4 : 10); count > 0; --count)
      (this->*dice_.one_of(dice_.percent(is_large_ ? 70 : 35) ? layers : others))();

    Variable result = pool_.back();
    if (made_.is_differentiated && dice_.percent(30)) result = sum(result);
    graph_.output("result", result);
    for (const Variable value : pool_)
      if (dice_.percent(value.users().empty() ? 70 : 6)) graph_.output("v" + std::to_string(value.id()), value);
    if (!result.shape().empty()) floats(result.type(), "result.gradient");
    if (std::ranges::count(graph_.variables(Role::input), random_key_input, &Variable::name))
      input(
          {i32, {2}}, [&](const Batch&) { return Tensor::from(dice_.integers(2, 99)); }, "random_key");
  }

 private:
  // Sizes.

  std::vector<int32_t> draw_lengths(int64_t count, int64_t total) {
    std::vector<int32_t> lengths(count);
    for (int32_t& length : lengths) {
      length = std::min(total, dice_.below(dice_.percent(25) ? 2 : 2 * total / count + 1));
      total -= length, --count;
    }
    lengths[dice_.below(std::ssize(lengths))] += total;
    return lengths;
  }

  Batch draw_batch() {
    const int64_t most = is_large_ ? dice_.one_of({8, 16, 32, 64, 200, 700, 1200}) : dice_.one_of({3, 20, 40, 150});
    const int64_t tokens = dice_.between((most + 2) / 3, most), sources = dice_.between(1, most);
    const int64_t count = dice_.between(1, dice_.percent(80) ? 5 : 21);
    return {draw_lengths(count, tokens),
            draw_lengths(count, sources),
            {{"tokens", tokens}, {"sources", sources}, {"sequences", count}}};
  }

  int64_t size(const Dim& dim) const { return Dims{dim}.resolve(batches_[0].sizes)[0]; }
  int64_t elements(const Dims& shape) const {
    return std::max(shape.resolve(batches_[0].sizes).elements(), shape.resolve(batches_[1].sizes).elements());
  }
  int64_t most_elements() const { return is_large_ ? 4'000'000 : 20'000; }

  int64_t width() {
    const int64_t aligned = is_large_ ? dice_.one_of({64, 136, 256, 384, 512, 768, 1024, 1280, 2048, 3072, 4608, 8448})
                                      : 8 * dice_.between(1, 9);
    return dice_.percent(is_aligned_ ? 95 : 30) ? aligned
           : is_large_                          ? aligned + dice_.between(1, 7)
                                                : dice_.between(1, 21);
  }

  /// Halves a width until the product of `x` with so many features is quick to check.
  int64_t features_for(Variable x) {
    int64_t features = width();
    const int64_t rows = elements(x.shape()) / x.width();
    while (features > 1 && (features * x.width() > 9'000'000 || features * x.width() * rows > 1'000'000'000 ||
                            features * rows > most_elements()))
      features = features >= 32 && features % 8 == 0 ? features / 16 * 8 : features / 2;
    return features;
  }

  int64_t divisor_of(int64_t count) {
    std::vector<int64_t> divisors;
    for (int64_t i = 1; i <= count; ++i)
      if (count % i == 0) divisors.push_back(i);
    return dice_.one_of(divisors);
  }

  // Sources of values.

  Variable input(const Type& type, const std::function<Tensor(const Batch&)>& draw, std::string name = "") {
    if (name.empty()) name = "input" + std::to_string(made_.inputs.size());
    made_.inputs[name] = draw(batches_[0]);
    made_.other_inputs[name] = draw(batches_[1]);
    return graph_.input(name, type.dtype, type.shape);
  }

  Variable floats(const Type& type, const std::string& name = "") {
    return input(
        type, [&](const Batch& batch) { return dice_.floats(type.shape.resolve(batch.sizes)); }, name);
  }

  Variable indices(const Dims& shape, const Dim& limit) {
    const Variable list = dice_.percent(20) ? indices({7}, limit) : Variable();
    const Variable drawn = input({i32, shape}, [&](const Batch& batch) {
      const Shape sizes = shape.resolve(batch.sizes);
      return Tensor::from(dice_.integers(sizes.elements(), list ? 7 : Dims{limit}.resolve(batch.sizes)[0]))
          .reshape(sizes);
    });
    return list ? gather(list, drawn) : drawn;
  }

  Variable parameter(DType dtype, const Shape& shape, float deviation = 0.5f, float mean = 0) {
    const Tensor values = dice_.floats(shape, deviation, mean).to(dice_.one_of({dtype, f32, bf16}));
    if (dice_.percent(10)) return graph_.constant(values, dtype);
    const std::string name = "parameter" + std::to_string(made_.weights.size());
    made_.weights[name] = values;
    return graph_.parameter(name, dtype, shape);
  }

  /// A value of `type`: an earlier one, or a new one in any layout.
  Variable operand(const Type& type) {
    const Variable earlier = dice_.percent(60) ? find([&](Variable x) { return x.type() == type; }, 0) : Variable();
    if (earlier) return earlier;
    Type source = type;
    const int rank = type.shape.rank(), axis = rank ? dice_.below(rank) : 0;
    switch (rank ? dice_.below(8) : 7) {
      case 0: {
        if (!type.shape[axis].fixed()) break;
        const int64_t begin = dice_.one_of({0, 1, 4, 8});
        source.shape[axis].size += begin + dice_.one_of({0, 3, 8});
        return slice(operand(source), axis, begin, begin + type.shape[axis].size);
      }
      case 1: std::swap(source.shape[axis], source.shape.back()); return transpose(operand(source), axis, -1);
      case 2: source.shape[axis] = 1; return broadcast(operand(source), type.shape);
      case 3: source.shape.erase(source.shape.begin()); return broadcast(operand(source), type.shape);
      default: break;
    }
    return type.shape.fixed() && dice_.percent(60) ? parameter(type.dtype, type.shape.resolve()) : floats(type);
  }

  /// A vector for the rows of `x`, which is nearly always a parameter.
  Variable vector_for(Variable x, int64_t width, float mean = 0) {
    if (dice_.percent(90)) return parameter(x.dtype(), {width}, 0.3f, mean);
    if (dice_.percent(50)) return operand({x.dtype(), {width}});
    return broadcast(cast(activate(sum(x), Activation::sigmoid), x.dtype()), {width});
  }

  Variable keep(Variable x) {
    std::erase(pool_, x);  // A view may be the value itself.
    return pool_.emplace_back(x);
  }

  /// Integers are no part of the pool.
  void show(Variable choices) {
    if (dice_.percent(50)) graph_.output("choices" + std::to_string(choices.id()), choices);
  }

  Variable find(const std::function<bool(Variable)>& suits, int latest_chance = 75) {
    std::vector<Variable> suitable;
    std::ranges::copy_if(pool_, std::back_inserter(suitable), suits);
    if (suitable.empty()) return {};
    return dice_.percent(latest_chance) ? suitable.back() : dice_.one_of(suitable);
  }

  Variable token_rows() {
    return find([&](Variable x) { return is_matrix(x) && x.shape()[0] == tokens_; });
  }

  // Parts of moves.

  Activation activation() {
    return dice_.percent(40) ? dice_.one_of({Activation::gelu, Activation::silu})
                             : static_cast<Activation>(dice_.between(1, static_cast<int>(Activation::elu)));
  }

  Variable product(Variable x, int64_t features, bool has_bias) {
    const float deviation = 1 / std::sqrt(static_cast<float>(x.width()));
    const int64_t form = dice_.below(10);
    const Variable weight = form == 0   ? scale(operand({x.dtype(), {features, x.width()}}), deviation)
                            : form == 1 ? transpose(parameter(x.dtype(), {x.width(), features}, deviation))
                                        : parameter(x.dtype(), {features, x.width()}, deviation);
    const Variable bias = has_bias ? vector_for(x, features) : Variable();
    if (bias && dice_.percent(25)) return keep(linear(x, weight) + bias);
    return keep(linear(x, weight, bias));
  }

  Variable norm(Variable x) {
    const int64_t kind = dice_.below(9);
    if (kind == 0) return keep(unit_norm(x));
    const Variable gain = dice_.percent(90) ? vector_for(x, x.width(), 1) : Variable();
    const Variable shift = kind > 4 && dice_.percent(80) ? vector_for(x, x.width()) : Variable();
    const float eps = dice_.one_of({1e-5f, 1e-5f, 1e-12f, 0.1f, 0.f});
    // Centring one value leaves nothing but the rounding within the op, which the reference does not imitate.
    return keep(kind > 4 && x.width() > 1 ? layer_norm(x, gain, shift, eps) : rms_norm(x, gain, eps));
  }

  Variable drop(Variable x) { return dice_.percent(made_.is_differentiated ? 40 : 5) ? keep(dropout(x, 0.25f)) : x; }

  void add_back(Variable inner, Variable x) {
    const Variable back = drop(product(inner, x.width(), dice_.percent(70)));
    if (dice_.percent(80)) keep(dice_.percent(50) ? x + back : back + x);
  }

  std::function<Variable(Variable)> rotation(int64_t head_size) {
    const RotaryOptions options{head_size, dice_.percent(40), dice_.percent(80) ? 1 : 1.25f};
    const int64_t pairs = dice_.percent(70) ? head_size / 2 : dice_.between(1, head_size / 2);
    const Variable frequencies = graph_.constant(dice_.floats({pairs}, 0.01f, 0.02f));
    return [=, this](Variable x) { return keep(rotary(x, sequences_.positions, frequencies, options)); };
  }

  // The moves.

  void project() {
    const Variable x = find(has_width);
    Variable y = product(x, features_for(x), dice_.percent(60));
    if (dice_.percent(15)) y = keep(y * vector_for(y, y.width(), 1));
    if (dice_.percent(30)) y = keep(activate(y, activation()));
    if (dice_.percent(30)) y = keep(y + operand(y.type()));
    if (dice_.percent(10)) keep(cast(y, f32));
  }

  void normalize() { norm(find(has_width)); }

  void feed_forward() {
    const Variable x = find(has_width), normalized = dice_.percent(70) ? norm(x) : x;
    const int64_t features = features_for(x);
    const bool has_bias = dice_.percent(50);
    const Variable sums = product(normalized, features, has_bias);
    Variable inner = keep(activate(sums, activation()));
    if (dice_.percent(50)) inner = keep(inner * product(normalized, features, has_bias));
    add_back(inner, x);
  }

  void attend() {
    const Variable x = token_rows(), normalized = dice_.percent(70) ? norm(x) : x;
    const int64_t head_size = dice_.percent(is_aligned_ ? 10 : 70) ? dice_.between(1, 12)
                              : is_large_                          ? dice_.one_of({32, 64, 64, 80, 96, 128, 256})
                                                                   : 8 * dice_.between(1, 4);
    const int64_t key_heads = dice_.between(1, is_large_ ? 4 : 2), heads = key_heads * dice_.one_of({1, 1, 2, 3});
    const int64_t wide = heads * head_size, narrow = key_heads * head_size;
    const bool has_bias = dice_.percent(50), is_cross = dice_.percent(15);
    const Variable source = is_cross ? operand({x.dtype(), {symbol("sources"), width()}}) : normalized;

    std::vector<Variable> parts;
    if (is_cross || dice_.percent(60))
      parts = {product(normalized, wide, has_bias), product(source, narrow, has_bias),
               product(source, narrow, has_bias)};
    else
      parts = split(product(normalized, wide + 2 * narrow, has_bias), 1, {wide, narrow, narrow});
    if (!is_cross && head_size % 2 == 0 && dice_.percent(50)) {
      const auto turn = rotation(head_size);
      for (int i = 0; i < 2; ++i) parts[i] = turn(parts[i]);
    }
    add_back(keep(mix(parts[0], parts[1], parts[2], heads, is_cross)), x);
  }

  Variable mix(Variable queries, Variable keys, Variable values, int64_t heads, bool is_cross) {
    AttentionOptions options{.heads = heads, .causal = !is_cross && dice_.percent(50)};
    if (!is_cross && dice_.percent(10)) return linear_attention(queries, keys, values, sequences_, options);
    if (dice_.percent(20)) options.scale = 0.1f;
    if (made_.is_differentiated && dice_.percent(20)) options.dropout = 0.25f;
    if (is_cross) {
      const Variable lengths = input({i32, {members_}}, [](const Batch& b) { return Tensor::from(b.source_lengths); });
      return cross_attention(queries, keys, values, sequences_, pack(lengths, symbol("sources")).spans, options);
    }
    if (!options.causal && dice_.percent(15)) {
      show(cluster_queries(queries, sequences_, heads, {.clusters = 3}).of_queries);
      const Clusters clusters{indices({tokens_, heads}, 3), 3};
      return clustered_attention(queries, keys, values, sequences_, options, clusters, dice_.one_of({0, 1200}));
    }
    if (dice_.percent(20)) options.distance_bias = operand({f32, {2 * dice_.below(9) + 1, heads}});
    return attention(queries, keys, values, sequences_, options);
  }

  void turn() {
    const Variable x = token_rows();
    if (x.width() % 2 == 0) rotation(2 * divisor_of(x.width() / 2))(x);
  }

  void map() {
    const Variable x = find(is_anything);
    drop(keep(dice_.percent(70) ? activate(x, activation()) : scale(x, dice_.one_of({-1.f, 0.3f, 1.7f}))));
  }

  void combine() {
    const Variable x = find(is_anything), y = operand(x.type());
    const auto [a, b] = dice_.percent(50) ? std::pair(x, y) : std::pair(y, x);
    keep(dice_.percent(65) ? a + b : a * b);
  }

  void view() {
    const Variable x = find([](Variable value) { return !value.shape().empty(); });
    Dims shape = x.shape();
    const int rank = shape.rank(), axis = dice_.below(rank), other = dice_.below(rank);
    const int64_t kind = dice_.below(6), factor = divisor_of(shape[axis].size);
    if (kind == 0) keep(transpose(x, axis, other));
    if (kind == 1 && shape[axis].fixed()) {
      const int64_t begin = dice_.below(shape[axis].size);
      keep(slice(x, axis, begin, dice_.between(begin + 1, shape[axis].size)));
    }
    if (kind == 2 && shape[axis].fixed() && shape[axis].size > factor)
      for (const Variable part : split(x, axis, {factor, shape[axis].size - factor})) keep(part);
    if (kind == 3 && rank < 5) {
      shape[axis].size /= factor;
      shape.insert(shape.begin() + axis + dice_.percent(80), factor);
      keep(reshape(x, shape));
    }
    if (kind == 4 && axis > 0) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
      keep(reshape(x, shape));
    }
    if (kind == 5 && rank < 5) {
      const Dim count = shape.fixed() && dice_.percent(50) ? tokens_ : dice_.between(1, 3);
      shape.insert(shape.begin(), count);
      if (elements(shape) <= most_elements()) keep(broadcast(x, shape));
    }
  }

  void join() {
    const Variable x = find([](Variable value) { return !value.shape().empty(); });
    const int axis = dice_.percent(60) ? x.shape().rank() - 1 : dice_.below(x.shape().rank());
    if (!x.shape()[axis].fixed() || 3 * elements(x.shape()) > most_elements()) return;
    std::vector parts{x};
    for (int64_t count = dice_.between(1, 2); count > 0; --count) {
      Type type = x.type();
      if (dice_.percent(50)) type.shape[axis] = dice_.between(1, 9);
      parts.push_back(operand(type));
      if (dice_.percent(50)) parts.back() = keep(activate(parts.back(), activation()));
    }
    dice_.shuffle(parts);
    keep(concat(parts, axis));
  }

  /// Values with two symbols in their shape, which few ops take.
  void pair_up() {
    const Variable x = token_rows();
    const int64_t width = x.width();
    if (elements({members_, tokens_, width}) > most_elements()) return;
    const Variable pairs = x * operand({x.dtype(), {members_, 1, dice_.percent(50) ? width : 1}});
    keep(sum(silu(dice_.percent(50) ? pairs : transpose(pairs, 0, 1))));
  }

  void convert() {
    const Variable x = find(is_anything);
    keep(cast(x, x.dtype() == made_.dtype ? dice_.one_of({f32, f16, bf16}) : made_.dtype));
  }

  void select() {
    const Variable x = token_rows();
    // Rows that are selected early get other masks, which the reference would not have.
    const auto drops = [](const Node* node) { return node->op->name().starts_with("dropout"); };
    if (std::ranges::any_of(graph_.dependencies(x), drops) || dice_.percent(15)) {
      keep(gather(x, indices({members_}, tokens_)));
    } else if (dice_.percent(30)) {
      keep(select_rows(x, indices({dice_.between(1, 9)}, tokens_)));
    } else {
      keep(pool(x, sequences_, static_cast<Pooling>(dice_.below(5))));
    }
  }

  void embed() {
    const int64_t features = width(), form = pool_.empty() ? 0 : dice_.below(8);
    const Dims shape = form == 5 ? Dims{} : form == 6 ? Dims{3} : form == 7 ? Dims{members_, 2} : Dims{tokens_};
    const auto look_up = [&] {
      const int64_t count = dice_.between(1, 40);
      const Variable table = operand({made_.dtype, {count, features}});
      return keep(gather(table, indices(shape, count)));
    };
    Variable x = look_up();
    if (dice_.percent(30)) x = keep(scale(x, 1.5f));
    if (dice_.percent(70)) keep(x + look_up());
  }

  void classify() {
    Variable x = find(is_matrix);
    if (dice_.percent(60)) x = product(x, features_for(x), dice_.percent(50));
    const Dims rows{x.shape()[0]};
    switch (dice_.below(8)) {
      case 0: keep(softmax(cast(x, f32))); break;
      case 1: keep(log_softmax(cast(x, f32), dice_.percent(50) ? operand({f32, x.shape()}) : Variable())); break;
      case 2: keep(log_probability(cast(x, f32), indices(rows, x.width()))); break;
      case 3: keep(sum(x)); break;
      default: {
        const Variable labels = indices(rows, x.width());
        const Variable weights = dice_.percent(80) ? floats({f32, rows}, "weights" + std::to_string(labels.id()))
                                                   : broadcast(graph_.constant(dice_.floats({1})), rows);
        if (dice_.percent(50)) x = cast(x, f32);
        const CrossEntropy entropy = cross_entropy(x, labels, weights, dice_.one_of({0.f, 0.1f}));
        keep(entropy.loss);
        show(entropy.predictions);
      }
    }
  }

  void label() {
    const Variable x = token_rows();
    const int64_t count = dice_.between(1, 7);
    const Variable logits = product(x, count, true);
    const Crf crf{parameter(x.dtype(), {count}), parameter(x.dtype(), {count}), parameter(x.dtype(), {count, count})};
    show(crf_decode(logits, crf, sequences_));
    keep(made_.is_differentiated || dice_.percent(50) ? crf_loss(logits, crf, sequences_, indices({tokens_}, count))
                                                      : crf_marginals(logits, crf, sequences_));
  }

  void convolve() {
    Variable x = find([](Variable value) {
      const Dims& shape = value.shape();
      return shape.rank() == 4 && shape[1].fixed() && shape[2].fixed() && shape[3].fixed() && shape[1].size <= 64;
    });
    if (!x)
      x = operand({made_.dtype, {members_, dice_.one_of({1, 3, 8, 16}), dice_.between(1, 9), dice_.between(1, 9)}});
    // cuDNN takes as long to plan one convolution as a hundred graphs take to check.
    if (dice_.percent(is_large_ ? 0 : 30)) {
      const int64_t groups = divisor_of(x.shape()[1].size), channels = x.shape()[1].size / groups;
      const int64_t filters = groups * dice_.between(1, 4), side = dice_.between(1, 3), dilation = dice_.between(1, 2);
      const ConvolutionOptions options{{dice_.between(1, 2), 1}, dilation * (side / 2), dilation, groups};
      const Variable weight =
          parameter(x.dtype(), {filters, channels, side, side}, 1 / std::sqrt(channels * side * side));
      x = keep(conv2d(x, weight, dice_.percent(60) ? vector_for(x, filters) : Variable(), options));
    }
    const int64_t channels = x.shape()[1].size, groups = divisor_of(channels);
    if (groups == channels && x.shape()[2] == 1 && x.shape()[3] == 1) return;  // As for a layer norm of one value.
    const Variable gain = dice_.percent(80) ? vector_for(x, channels, 1) : Variable();
    x = keep(group_norm(x, groups, gain, dice_.percent(80) ? vector_for(x, channels) : Variable()));
    if (dice_.percent(60)) keep(silu(x));
  }

  /// Fills state, reads it, and writes over a part of it. What was read is used only after that.
  void remember() {
    if (made_.is_differentiated) return;
    const Variable x = find(is_matrix);
    const int64_t slots = dice_.between(2, 9);
    const auto write = [&](Variable state, int64_t count) {
      std::vector<int32_t> rows(slots);
      std::iota(rows.begin(), rows.end(), 0);
      dice_.shuffle(rows);
      rows.resize(count);
      const Variable values = gather(x, indices({count}, x.shape()[0]));
      return scatter(state, graph_.constant(Tensor::from(rows)), values);
    };
    const auto read = [&](Variable state) {
      return dice_.percent(50) ? gather(state, indices({slots}, slots)) : activate(state, activation());
    };
    const std::string name = "state" + std::to_string(graph_.variable_count());
    const Variable filled = write(graph_.state(name, x.dtype(), {slots, x.width()}), slots), before = read(filled);
    if (dice_.percent(10)) graph_.output(name, filled);
    const Variable after = read(write(filled, dice_.between(1, slots)));
    keep(before + after);
  }

  RandomGraph& made_;
  Graph& graph_;
  Dice dice_;
  bool is_large_, is_aligned_ = false;
  Batch batches_[2];
  Dim tokens_ = symbol("tokens"), members_ = symbol("sequences");
  Sequences sequences_;
  std::vector<Variable> pool_;  // The values that a move may start from, all of floats.
};

}  // namespace

RandomGraph random_graph(uint64_t seed, Scale scale) {
  RandomGraph made;
  Builder(made, seed, scale).build();
  return made;
}

}  // namespace weft::testing
