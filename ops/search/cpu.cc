// The search on the CPU, where a team is one thread.
#include <algorithm>

#include "weft/ops/cpu/kernels.h"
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

searching::PatchSummary survey_patch(const float* logits, int vocabulary, int patch) {
  using namespace searching;
  constexpr int run = 4 * run_quads, stride = most_patches * run;
  const auto& kernels = dispatched<cpu::RowKernels>();
  PatchSummary summary{};
  for (int first = patch * run; first < vocabulary; first += stride) {
    const float* values = logits + first;
    const int count = std::min(run, vocabulary - first);
    const int token = std::find(values, values + count - 1, kernels.largest(values, count)) - logits;
    summary.best = greater(summary.best, make_key(logits[token], token));
  }
  const float peak = score_of(summary.best) == impossible ? 0 : score_of(summary.best);
  for (int first = patch * run; first < vocabulary; first += stride)
    summary.mass += kernels.exponentiate(logits + first, peak, nullptr, std::min(run, vocabulary - first));
  return summary;
}

/// The scratch has the survey from `survey_offset` on.
void run(const Operands& operands, size_t survey_offset) {
  searching::Step step = Search::step_of(operands);
  auto* survey = reinterpret_cast<searching::PatchSummary*>(operands.scratch + survey_offset);
  step.survey = survey;
  const int64_t rows = operands.inputs[Search::logits].rows();
  const int patches = searching::count_patches(step.vocabulary);
  operands.context.pool().for_each(rows, [&](int64_t row) {
    for (int patch = 0; patch < patches; ++patch)
      survey[row * patches + patch] = survey_patch(step.logits[row], step.vocabulary, patch);
    searching::RowMemory memory;
    searching::propose(LoneThread(), step, step.requests[step.row_requests[row]], row, memory);
  });
  searching::RequestMemory memory;
  for (int request = 0; request < operands.inputs[Search::requests].rows(); ++request)
    searching::select(LoneThread(), step, step.requests[request], memory);
}

}  // namespace

Kernel Search::bind_cpu(const Operands& bound) const {
  const size_t survey_offset = round_up(scratch_bytes(bound), sizeof(searching::PatchSummary));
  const size_t summaries = bound.inputs[logits].rows() * searching::count_patches(bound.inputs[logits].width());
  return {[survey_offset](const Operands& operands) { run(operands, survey_offset); },
          survey_offset + summaries * sizeof(searching::PatchSummary)};
}

}  // namespace weft
