// One case of an op, from which all its checks follow.
#pragma once

#include <functional>
#include <random>

#include "tests/support/devices.h"
#include "weft/ops/compile.h"
#include "weft/ops/dropout/mask.h"
#include "weft/ops/ops.h"

namespace weft::testing {

/// A variable, and the values that it is given, seen as rows.
struct Given {
  Variable variable;
  std::vector<double> values;
  int64_t width = 1;

  operator Variable() const { return variable; }
  double operator()(int64_t row, int64_t column) const { return values[row * width + column]; }
  double operator[](int64_t index) const { return values[index]; }
};

/// A case builds a small graph on random values, and says in float64 what each output should be.
class Trial {
 public:
  using Row = std::vector<double>;

  /// `nudged` counts the case's random tensors. The reference sees that one moved a little, in a random direction.
  explicit Trial(DType dtype, int nudged = -1) : dtype(dtype), nudged_(nudged) {}

  /// A symbol that has the value `count`.
  Dim sized(const std::string& name, int64_t count);
  Given input(const Dims& shape, double deviation = 1);
  Given input(const Tensor& values, const Dims& shape);
  Given parameter(const Shape& shape, double deviation = 1, std::optional<DType> type = std::nullopt);
  /// Values that have no gradient.
  Given fixed(const Tensor& values, const Dims& shape);
  Given integers(const std::vector<int32_t>& values, const Dims& shape);
  /// Sequences of these lengths, in the rows `name`.
  Sequences sequences(const std::vector<int32_t>& lengths, const std::string& name = "tokens");

  /// Feeds the graph's random key, and returns the mask that a dropout has under it.
  Mask mask_of(const DropoutSite& site);

  void expect(Variable output, const std::function<double(int64_t row, int64_t column)>& element);
  void expect_rows(Variable output, const std::function<Row(int64_t row)>& row);

  /// Runs the graph directly, captured and replayed. The three must have the same bits, and be right.
  void check(const Context& context, ExecutorOptions options);

  /// Adds the gradient of a random blend of the outputs for each random tensor. `check` compares them with finite
  /// differences of the reference, which `build` makes again.
  void expect_gradients(const std::function<void(Trial&)>& build);

  const DType dtype;
  Graph graph;
  Quantization quantize = Quantization::none;
  double further_error = 0;  ///< Relative. What arithmetic in fewer bits than `dtype` has may add.

 private:
  struct Slope {
    Variable variable;
    std::vector<double> direction;
    std::optional<double> expected;  // Along that direction.
  };

  Tensor random(const Shape& shape, double deviation, DType type);
  Given varying(Given given);

  std::mt19937 generator_{7};
  SymbolValues sizes_;
  std::map<std::string, Tensor> inputs_;
  std::map<std::string, std::vector<double>> expected_;
  int nudged_;
  std::vector<Slope> slopes_;
};

class OpTest : public OnEachDevice {
 protected:
  /// Checks a case in each float type, with tuned and general kernels, with and without rewrites, in an arena full of
  /// NaN and in separate allocations.
  void check(const std::function<void(Trial&)>& build, bool gradients = false) const;
  void check_with_gradients(const std::function<void(Trial&)>& build) const { check(build, true); }
};

}  // namespace weft::testing
