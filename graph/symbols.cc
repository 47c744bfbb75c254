// Reads symbols off the inputs, and rounds them up to buckets.
#include "weft/graph/symbols.h"

#include <algorithm>
#include <bit>

#include "weft/runtime/require.h"

namespace weft {

int64_t bucket_capacity(int64_t count) {
  const int64_t step = std::bit_floor<uint64_t>(count) / (count > 4096 ? 32 : count > 1024 ? 16 : 8);
  return std::max<int64_t>(1, round_up(count, std::max<int64_t>(step, 1)));
}

Symbols::Symbols(const Work& work) {
  for (const Variable input : work.inputs)
    for (const Dim& dim : input.shape())
      if (!dim.fixed() && !find(dim.symbol)) symbols_.push_back({dim.symbol});

  std::vector<Variable> variables = work.inputs;
  for (const Node* node : work.nodes) variables.insert(variables.end(), node->outputs.begin(), node->outputs.end());
  for (const Variable variable : variables) {
    int64_t elements = 1;  // A graph holds no variable for which this would overflow.
    for (const Dim& dim : variable.shape()) elements *= dim.size;
    for (const Dim& dim : variable.shape())
      if (Symbol* symbol = find(dim.symbol)) {
        symbol->weight = std::min(symbol->weight + elements, INT64_MAX / 2);
        symbol->exact |= &dim != variable.shape().data();
      }
  }
  for (const Node* node : work.nodes) {
    if (!node->op->needs_exact_sizes()) continue;
    for (const Variable variable : {node->inputs[0], node->outputs[0]})
      for (const Dim& dim : variable.shape())
        if (Symbol* symbol = find(dim.symbol)) symbol->exact = true;
  }
  capacities_.resize(symbols_.size());
}

Symbols::Symbol* Symbols::find(std::string_view name) {
  const auto found = std::ranges::find(symbols_, name, &Symbol::name);
  return found == symbols_.end() ? nullptr : &*found;
}

void Symbols::clear() {
  for (Symbol& symbol : symbols_) symbol.value = -1;
}

void Symbols::match(Variable input, const Shape& shape) {
  const Dims& dims = input.shape();
  const auto fits = [&](const Dim& dim, int64_t size) { return dim.fixed() ? size == dim.size : size % dim.size == 0; };
  require(std::ranges::equal(dims, shape, fits), "input '{}' has shape {}, but should have {}", input.name(), shape,
          dims);
  for (int axis = 0; axis < dims.rank(); ++axis) {
    Symbol* symbol = find(dims[axis].symbol);
    if (!symbol) continue;
    const int64_t value = shape[axis] / dims[axis].size;
    require(symbol->value < 0 || symbol->value == value, "input '{}' makes '{}' {}, but another input makes it {}",
            input.name(), symbol->name, value, symbol->value);
    require(value > 0 || !symbol->exact, "input '{}' has shape {}, but '{}' cannot be 0", input.name(), shape,
            symbol->name);
    symbol->value = value;
  }
}

void Symbols::set(const SymbolValues& values) {
  for (Symbol& symbol : symbols_) symbol.value = Dims{weft::symbol(symbol.name)}.resolve(values)[0];
}

void Symbols::cut_to_live(Variable variable, TensorView& view) {
  if (variable.shape().empty()) return;
  const Dim& rows = variable.shape()[0];
  if (const Symbol* symbol = find(rows.symbol)) view.shape[0] = rows.size * symbol->value;
}

const std::vector<int64_t>& Symbols::capacities() {
  double total = 0;
  for (const Symbol& symbol : symbols_) total += 1.0 * symbol.weight * symbol.value;
  std::ranges::transform(symbols_, capacities_.begin(), [&](const Symbol& symbol) {
    if (symbol.exact) return symbol.value;
    // A symbol that costs next to nothing, as `sequences` does beside `tokens`, goes in powers of two: fewer plans.
    const int64_t coarse = std::bit_ceil<uint64_t>(symbol.value);
    return 64.0 * coarse * symbol.weight <= total ? coarse : bucket_capacity(symbol.value);
  });
  return capacities_;
}

SymbolValues Symbols::named_capacities() const {
  SymbolValues named;
  for (size_t i = 0; i < symbols_.size(); ++i) named[symbols_[i].name] = capacities_[i];
  return named;
}

}  // namespace weft
