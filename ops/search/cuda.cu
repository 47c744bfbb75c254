// The search on the GPU, where a team is a block: first one for each row, then one for each request.
#include "weft/ops/search/op.h"
#include "weft/ops/search/propose.h"
#include "weft/ops/search/select.h"
#include "weft/ops/softmax/log_sum_exp.cuh"

namespace weft {
namespace {

constexpr int row_threads = searching::lanes, request_threads = 256;

template <int Threads>
struct Block {
  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return Threads; }
  __device__ static void sync() { __syncthreads(); }
  __device__ static float max(float value) { return cuda::block_reduce(value, cuda::Max{}, searching::impossible); }
  __device__ static searching::Key max(searching::Key key) {
    return cuda::block_reduce<unsigned long long>(key, cuda::Max{});
  }
  __device__ static float sum(float value) { return cuda::block_reduce(value, cuda::Sum{}); }
  __device__ static float log_sum_exp(const float* values, int count) { return cuda::block_log_sum_exp(values, count); }
  __device__ static void set_bits(uint32_t& word, uint32_t bits) { atomicOr(&word, bits); }
  __device__ static int take(int& counter) { return atomicAdd(&counter, 1); }
};

__global__ void __launch_bounds__(row_threads) propose_candidates(searching::Step step) {
  __shared__ searching::RowMemory memory;
  cuda::begin_kernel();
  searching::propose(Block<row_threads>(), step, blockIdx.x, memory);
}

__global__ void __launch_bounds__(request_threads) select_beams(searching::Step step) {
  __shared__ searching::RequestMemory memory;
  cuda::begin_kernel();
  searching::select(Block<request_threads>(), step, blockIdx.x, memory);
}

void run(const Operands& operands) {
  const searching::Step step = Search::step_of(operands);
  const auto rows_of = [&](Search::Input input) { return static_cast<unsigned>(operands.inputs[input].rows()); };
  cuda::launch(operands.context, propose_candidates, {rows_of(Search::logits), row_threads}, step);
  cuda::launch(operands.context, select_beams, {rows_of(Search::requests), request_threads}, step);
}

}  // namespace

Kernel Search::bind_cuda(const Operands& operands) const { return {run, scratch_bytes(operands)}; }

}  // namespace weft
