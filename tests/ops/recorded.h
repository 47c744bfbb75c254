// A graph over the tensors that a reference library was given, checked against those that it made of them.
#pragma once

#include <gmock/gmock.h>

#include "weft/formats/safetensors.h"
#include "weft/ops/compile.h"
#include "weft/ops/sequence/sequence.h"

namespace weft::testing {

class Recorded {
 public:
  /// The file has the `lengths` of its sequences.
  explicit Recorded(const std::string& file) : tensors_(read_safetensors("tests/data/" + file + ".safetensors")) {
    sequences = pack(input("lengths", "sequences"), symbol("tokens"));
  }

  /// Its first dimension is the symbol `rows`, if that is not empty.
  Variable input(const std::string& name, const std::string& rows = "tokens") {
    const Tensor& values = inputs_[name] = tensors_.at(name);
    Dims shape = values.shape;
    if (!rows.empty()) shape[0] = symbol(rows);
    return graph_.input(name, values.dtype, shape);
  }

  void expect(const std::string& name, Variable variable) { graph_.output(name, variable); }

  void check(const std::string& device) {
    const Tensors found = compile(graph_, Context(device), {}, {.arena = ArenaMode::poisoned}).run(inputs_);
    ASSERT_FALSE(found.empty());
    for (const auto& [name, values] : found)
      EXPECT_THAT(values.values<float>(),
                  ::testing::Pointwise(::testing::FloatNear(2e-5f), tensors_.at(name).values<float>()))
          << name;
  }

  Sequences sequences;

 private:
  Tensors tensors_, inputs_;
  Graph graph_;
};

}  // namespace weft::testing
