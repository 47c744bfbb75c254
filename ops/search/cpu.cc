// The search on the CPU, where a team is one thread.
#include "weft/ops/search/op.h"
#include "weft/ops/search/propose.h"
#include "weft/ops/search/select.h"
#include "weft/ops/softmax/log_sum_exp.h"

namespace weft {
namespace {

struct LoneThread {
  static int rank() { return 0; }
  static int size() { return 1; }
  static void sync() {}
  template <class T>
  static T max(T value) {
    return value;
  }
  static float sum(float value) { return value; }
  static float log_sum_exp(const float* values, int count) { return cpu::log_sum_exp(values, count); }
  template <class Holds>
  static int count(int end, const Holds& holds) {
    int found = 0;
    for (int i = 0; i < end; ++i) found += holds(i);
    return found;
  }
  static void set_bits(uint32_t& word, uint32_t bits) { word |= bits; }
  static int take(int& counter) { return counter++; }
};

void run(const Operands& operands) {
  const searching::Step step = Search::step_of(operands);
  const int64_t rows = operands.inputs[Search::logits].rows();
  operands.context.pool().for_each(rows, [&](int64_t row) {
    searching::RowMemory memory;
    searching::propose(LoneThread(), step, step.requests[step.row_requests[row]], row, memory);
  });
  searching::RequestMemory memory;
  for (int request = 0; request < operands.inputs[Search::requests].rows(); ++request)
    searching::select(LoneThread(), step, step.requests[request], memory);
}

}  // namespace

Kernel Search::bind_cpu(const Operands& operands) const { return {run, scratch_bytes(operands)}; }

}  // namespace weft
