// The search on the GPU. All processors survey the logits, in one pass. Then a block is the team of a row, and the last
// of a request's blocks to propose its candidates goes on to select among them.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/search/op.h"
#include "weft/ops/search/propose.h"
#include "weft/ops/search/select.h"
#include "weft/ops/softmax/log_sum_exp.cuh"

namespace weft::searching {
namespace {

constexpr int survey_threads = 256;

__device__ Key warp_max(Key key) {
#if __CUDA_ARCH__ >= 800
  const uint32_t high = __reduce_max_sync(cuda::all_lanes, uint32_t(key >> 32));
  return Key{high} << 32 | __reduce_max_sync(cuda::all_lanes, key >> 32 == high ? uint32_t(key) : 0u);
#else
  return cuda::warp_reduce<unsigned long long>(key, cuda::Max{});
#endif
}

template <int Threads>
struct Block {
  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return Threads; }
  __device__ static void sync() { __syncthreads(); }
  __device__ static Key max(Key key) {
    __shared__ Key of_warps[cuda::warp_size];
    const int lane = rank() % cuda::warp_size;
    key = warp_max(key);
    sync();  // The last call's readers are done.
    if (lane == 0) of_warps[rank() / cuda::warp_size] = key;
    sync();
    return warp_max(of_warps[lane % (Threads / cuda::warp_size)]);
  }
  __device__ static float sum(float value) { return cuda::block_reduce(value, cuda::Sum{}); }
  __device__ static float log_sum_exp(const float* values, int count) { return cuda::block_log_sum_exp(values, count); }
  template <class Holds>
  __device__ static int count(int end, const Holds& holds) {
    int found = 0;
    for (int first = 0; first < end; first += Threads)
      found += __syncthreads_count(first + rank() < end && holds(first + rank()));
    return found;
  }
  __device__ static void set_bits(uint32_t& word, uint32_t bits) { atomicOr(&word, bits); }
  __device__ static int take(int& counter) { return atomicAdd(&counter, 1); }
};

/// A thread is a lane of a patch of row `blockIdx.x`. It also clears the row's counter in `proposed`.
__global__ void __launch_bounds__(survey_threads) survey_patches(const Step step, PatchSummary* survey, int* proposed) {
  const int row = blockIdx.x, lane = blockIdx.y * survey_threads + threadIdx.x, patch = lane / patch_lanes;
  const int patches = count_patches(step.vocabulary);
  cuda::begin_kernel();
  if (lane == 0) proposed[row] = 0;

  float peak = impossible, base = -FLT_MAX, mass = 0;  // The mass is a multiple of exp(base).
  int token = 0;
  read_lane(step.logits[row], step.vocabulary, lane, [&](LaneQuads& logits) {
    WEFT_UNROLL
    for (int i = 0; i < lane_tokens; ++i)
      if (logits[i] > peak) peak = logits[i], token = logits.token(i);
    mass *= __expf(base - fmaxf(base, peak)), base = fmaxf(base, peak);
    WEFT_UNROLL
    for (int i = 0; i < lane_tokens; ++i) mass += __expf(logits[i] - base);
  });
  const Key best = cuda::warp_reduce<unsigned long long>(make_key(peak, token), cuda::Max{}, patch_lanes);
  const float top = fmaxf(score_of(best), -FLT_MAX);
  mass = cuda::warp_reduce(mass * __expf(base - top), cuda::Sum{}, patch_lanes);
  if (lane % patch_lanes == 0 && patch < patches) survey[int64_t{row} * patches + patch] = {best, mass};
}

/// Whether this block is the last of `blocks` to get here. If so, it sees what they all have written.
__device__ bool arrives_last(int& arrived, int blocks) {
  __syncthreads();
  if (blocks == 1) return true;
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicAdd(&arrived, 1) == blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(last);
}

__device__ bool is_plainly_greedy(const SearchRequest& request) {
  const TokenRules& rules = request.rules;
  return request.beams == 1 && request.offered == 1 && request.sampling.sharpness == 0 && rules.forced < 0 &&
         rules.unknown_penalty == 0 && rules.repetition_penalty == 1 && rules.no_repeat_ngram_size == 0 &&
         rules.bans.count == 0 && !rules.renormalize;
}

/// The same request, with constants that let the compiler drop most of the search. Code that runs once in a step comes
/// from memory, so each jump over a rule that does not apply costs as much as a load.
__device__ SearchRequest as_plainly_greedy(SearchRequest request) {
  request.beams = request.groups = request.offered = request.ranked = 1;
  request.separate_groups = 0;
  request.rules = {.normalize = request.rules.normalize};
  request.sampling = {};
  return request;
}

/// `proposed` counts a request's blocks, at its first row. `settled` says that the requests may be read early.
template <int Threads>
__global__ void __launch_bounds__(Threads, 1024 / Threads) choose_tokens(const Step step, int* proposed, bool settled) {
  __shared__ union {
    RowMemory row;
    RequestMemory request;
  } memory;
  __shared__ int32_t request_words[words_of<SearchRequest>];
  const auto& request = *reinterpret_cast<const SearchRequest*>(request_words);
  const int row = blockIdx.x;
  cuda::release_next_kernel();
  if (!settled) cuda::await_inputs();
  if (threadIdx.x < words_of<SearchRequest>)
    request_words[threadIdx.x] = reinterpret_cast<const int32_t*>(step.requests + step.row_requests[row])[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) cuda::prefetch(step.cells + request.sums), cuda::prefetch(step.places + row);

  const auto choose = [&](const SearchRequest& settings) {
    cuda::await_inputs();
    propose(Block<Threads>(), step, settings, row, memory.row);
    const int beam = row - settings.first_row;
    if (0 <= beam && beam < settings.beams && arrives_last(proposed[settings.first_row], settings.beams))
      select(Block<Threads>(), step, settings, memory.request);
  };
  __builtin_assume(step.survey != nullptr);
  is_plainly_greedy(request) ? choose(as_plainly_greedy(request)) : choose(request);
}

}  // namespace
}  // namespace weft::searching

namespace weft {

Kernel Search::bind_cuda(const Operands& bound) const {
  using namespace searching;
  const int64_t rows = bound.inputs[logits].rows(), patches = count_patches(bound.inputs[logits].width());
  const size_t survey_offset = round_up(scratch_bytes(bound), sizeof(PatchSummary)), summaries = rows * patches;
  const auto run = [=](const Operands& operands) {
    auto* survey = reinterpret_cast<PatchSummary*>(operands.scratch + survey_offset);
    auto* proposed = reinterpret_cast<int*>(survey + summaries);
    Step step = step_of(operands);
    step.survey = survey;
    cuda::launch(operands.context, survey_patches,
                 {{rows, ceil_div(patches * patch_lanes, survey_threads)}, survey_threads}, step, survey, proposed);
    // Sampling reads whole rows, for which a few of them need the largest blocks.
    const int threads = rows <= 16 ? 1024 : 512;
    cuda::launch(operands.context, threads == 1024 ? choose_tokens<1024> : choose_tokens<512>, {rows, threads}, step,
                 proposed, operands.settled[requests] && operands.settled[row_requests]);
  };
  return {run, survey_offset + summaries * sizeof(PatchSummary) + rows * sizeof(int)};
}

}  // namespace weft
