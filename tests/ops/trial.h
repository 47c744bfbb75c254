// One case of an op, from which all its checks follow.
#pragma once

#include <functional>
#include <random>

#include "tests/support/devices.h"
#include "weft/ops/compile.h"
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

  explicit Trial(DType dtype) : dtype(dtype) {}

  /// A symbol that has the value `count`.
  Dim sized(const std::string& name, int64_t count);
  Given input(const Dims& shape, double deviation = 1);
  Given parameter(const Shape& shape, double deviation = 1, std::optional<DType> type = std::nullopt);
  Given integers(const std::vector<int32_t>& values, const Dims& shape);
  /// Sequences of these lengths, in the rows `name`.
  Sequences sequences(const std::vector<int32_t>& lengths, const std::string& name = "tokens");

  void expect(Variable output, const std::function<double(int64_t row, int64_t column)>& element);
  void expect_rows(Variable output, const std::function<Row(int64_t row)>& row);

  /// Runs the graph directly, captured and replayed. The three must have the same bits, and be right.
  void check(const Context& context, const ExecutorOptions& options);

  const DType dtype;
  Graph graph;

 private:
  Tensor random(const Shape& shape, double deviation, DType type);
  Given feed(const Tensor& values, const Dims& shape);

  std::mt19937 generator_{7};
  SymbolValues sizes_;
  std::map<std::string, Tensor> inputs_;
  std::map<std::string, std::vector<double>> expected_;
};

class OpTest : public OnEachDevice {
 protected:
  /// Checks a case in each float type, with tuned and general kernels, with and without rewrites, in an arena full of
  /// NaN and in separate allocations.
  void check(const std::function<void(Trial&)>& build) const;
};

}  // namespace weft::testing
