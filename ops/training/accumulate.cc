// Chooses, for each term of a gradient, the op that writes it to the flat buffer in the fewest passes.
#include "weft/ops/training/accumulate.h"

#include <algorithm>

#include "weft/ops/elementwise/op.h"
#include "weft/ops/layout/cast.h"
#include "weft/ops/matmul/op.h"
#include "weft/ops/training/op.h"

namespace weft {
namespace {

TensorView matrix_in(const Operands& operands, int64_t offset, int64_t rows, int64_t width) {
  return {static_cast<float*>(operands.outputs[0].data) + offset, f32, {rows, width}, operands.context.device()};
}

/// Sets a part of its input to zeros.
struct Clear : Op {
  Clear(int64_t begin, int64_t end) : begin(begin), end(end) {}

  std::string name() const override { return "clear"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[0].type()}; }
  std::optional<int> updates(int) const override { return 0; }
  Cost cost(const Operands&) const override { return {.bytes = static_cast<double>((end - begin) * sizeof(float))}; }
  Kernel bind(const Operands&) const override {
    return {[this](const Operands& operands) {
      operands.context.fill(static_cast<float*>(operands.outputs[0].data) + begin, {}, (end - begin) * sizeof(float));
    }};
  }

  int64_t begin, end;
};

/// Lists the terms of a sum, such as a tied weight's gradient, as they are before any rounding.
void add_terms(const PlacedGradient& gradient, std::vector<PlacedGradient>& terms) {
  for (std::vector pending{gradient.values}; !pending.empty();) {
    const Variable values = pending.back();
    pending.pop_back();
    const Node* maker = values.users().size() == (values == gradient.values ? 0 : 1) ? values.producer() : nullptr;
    const auto* op = maker ? maker->as<Elementwise>() : nullptr;
    const bool is_sum = op && op->formula == Elementwise::Formula{.combine = Combine::add};
    if (is_sum || (maker && maker->as<Cast>() && maker->inputs[0].dtype() == f32))
      pending.insert(pending.end(), maker->inputs.rbegin(), maker->inputs.rend());
    else
      terms.push_back({values, gradient.offset});
  }
}

template <class T>
const T* made_by(const PlacedGradient& term) {
  return term.values.producer() ? term.values.producer()->as<T>() : nullptr;
}

bool overlaps_any(const PlacedGradient& term, std::span<const PlacedGradient> others) {
  return std::ranges::any_of(others, [&](const PlacedGradient& other) {
    return term.offset < other.offset + other.size() && other.offset < term.offset + term.size();
  });
}

/// Clears all parameters' parts but those that `spared` cover.
Variable clear_all_but(Variable sums, const FlatLayout& layout, const std::vector<PlacedGradient>& spared) {
  std::map<int64_t, int64_t> gaps{{layout.size(), layout.size()}};
  for (const PlacedGradient& term : spared) gaps[term.offset] = term.offset + term.size();
  const auto starts_before = [&](int64_t begin, int64_t end) {
    return std::ranges::any_of(
        layout.parts(), [&](const auto& part) { return begin <= part.second.offset && part.second.offset < end; });
  };
  for (int64_t begin = 0; const auto& [end, next] : gaps) {
    if (starts_before(begin, end)) sums = sums.graph().add<Clear>({sums}, begin, end);
    begin = next;
  }
  return sums;
}

/// Adds the ops that write terms. A launch costs more than a small term does, so those wait and go together.
class Writer {
 public:
  Writer(Variable sums, SliceMarks& marks) : sums_(sums), marks_(marks) {}

  void write(const PlacedGradient& term, bool replaces) {
    constexpr int64_t largest_small_term = 1 << 14;
    const Node* maker = term.values.producer();
    graph().edit_at(maker);
    if (made_by<OuterProduct>(term)) {
      sums_ = graph().add<AccumulateProduct>({sums_, maker->inputs[0], maker->inputs[1]}, term.offset, replaces);
    } else if (const auto* rows = made_by<GatherGradient>(term)) {
      sums_ = graph().add<AccumulateRows>({sums_, maker->inputs[0], maker->inputs[1]}, term.offset, *rows);
    } else if (term.size() > largest_small_term) {
      sums_ = graph().add<Accumulate>({sums_, term.values}, std::vector{term.offset});
    } else {
      if (!waiting_.empty() && (waiting_.size() == Accumulate::most_terms || overlaps_any(term, waiting_) ||
                                waiting_[0].values.dtype() != term.values.dtype()))
        write_waiting();
      return waiting_.push_back(term);
    }
    sums_ = marks_.after(sums_, term.offset, term.size());
  }

  Variable finish() {
    graph().edit_at(nullptr);
    if (!waiting_.empty()) write_waiting();
    return sums_;
  }

 private:
  Graph& graph() const { return sums_.graph(); }

  void write_waiting() {
    std::vector inputs{sums_};
    std::vector<int64_t> offsets;
    for (const auto& [values, offset] : waiting_) inputs.push_back(values), offsets.push_back(offset);
    sums_ = graph().add<Accumulate>(inputs, offsets);
    for (const PlacedGradient& term : waiting_) sums_ = marks_.after(sums_, term.offset, term.size());
    waiting_.clear();
  }

  Variable sums_;
  SliceMarks& marks_;
  std::vector<PlacedGradient> waiting_;
};

}  // namespace

Kernel AccumulateProduct::bind(const Operands& bound) const {
  const auto part = [this](const Operands& o) {
    return matrix_in(o, offset, o.inputs[left].width(), o.inputs[right].width());
  };
  Nested product = bind_outer_product(bound.context, bound.inputs[left], bound.inputs[right],
                                      replaces ? TensorView() : part(bound), part(bound));
  const auto run = [product, part, this](const Operands& o) mutable {
    void* matrix = part(o).data;
    product.run({o.inputs[left].data, o.inputs[right].data, nullptr, replaces ? nullptr : matrix}, {matrix}, o.scratch);
  };
  return {run, product.scratch_bytes()};
}

Kernel AccumulateRows::bind(const Operands& bound) const {
  const auto part = [this](const Operands& o) {
    return matrix_in(o, offset, table.table_rows.size, o.inputs[rows].width());
  };
  Nested sum(std::make_shared<GatherGradient>(table), bound.context, {bound.inputs[rows], bound.inputs[indices]},
             {part(bound)});
  const auto run = [sum, part](const Operands& o) mutable {
    sum.run({o.inputs[rows].data, o.inputs[indices].data}, {part(o).data}, o.scratch);
  };
  return {run, sum.scratch_bytes()};
}

Variable accumulate(Variable sums, const FlatLayout& layout, const std::vector<PlacedGradient>& gradients,
                    SliceMarks& marks, bool replaces) {
  std::vector<PlacedGradient> terms;
  for (const PlacedGradient& gradient : gradients) add_terms(gradient, terms);
  std::ranges::stable_sort(
      terms, {}, [](const PlacedGradient& term) { return term.values.producer() ? term.values.producer()->place : 0; });
  for (const PlacedGradient& term : terms) marks.expect(term.offset, term.size());

  // A product that is the first in its place need not read it, nor have it cleared.
  const auto is_written_over = [&](size_t i) {
    return replaces && made_by<OuterProduct>(terms[i]) && !overlaps_any(terms[i], {terms.data(), i});
  };
  if (replaces) {
    std::vector<PlacedGradient> spared;
    for (size_t i = 0; i < terms.size(); ++i)
      if (is_written_over(i)) spared.push_back(terms[i]);
    sums = clear_all_but(sums, layout, spared);
  }
  Writer writer(sums, marks);
  for (size_t i = 0; i < terms.size(); ++i) writer.write(terms[i], is_written_over(i));
  return writer.finish();
}

}  // namespace weft
