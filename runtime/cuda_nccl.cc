// The sum between GPUs, by NCCL, which is loaded at run time.
//
// NCCL's calls stay outside the step's CUDA graph, which holds only the events that they wait for. NCCL lets ranks
// replay only graphs that they have captured together, and ranks with batches of different sizes have different plans.
#include <nccl.h>

#include "weft/runtime/cuda_owner.h"
#include "weft/runtime/cuda_status.h"
#include "weft/runtime/library.h"
#include "weft/runtime/require.h"
#include "weft/runtime/transport.h"

namespace weft {
namespace {

/// Its blocks go ahead of those of the backward pass that have not yet started.
std::shared_ptr<CUstream_st> make_urgent_stream() {
  int least = 0, greatest = 0;
  cuda::check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "reading the streams' priorities");
  cuda::Stream stream = nullptr;
  cuda::check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest), "making a stream");
  return cuda::own(stream, cudaStreamDestroy);
}

void queue_wait(cuda::Stream stream, cuda::Event event) {
  cuda::check(cudaStreamWaitEvent(stream, event), "waiting for an event");
}

class Nccl final : public AllReduce {
 public:
  Nccl(Context context, const Ranks& ranks, Slices slices)
      : context_(std::move(context)),
        slices_(std::move(slices)),
        // NCCL skips a sum over one rank. It does run a kernel for their mean, which is the same.
        operation_(ranks.size() == 1 ? ncclAvg : ncclSum) {
    for (size_t i = 0; i < slices_.size(); ++i) marks_.push_back(cuda::make_event(context_.device()));
    ncclUniqueId id{};
    if (ranks.leads()) check(ncclGetUniqueId(&id), "starting");
    ranks.broadcast({id.internal, sizeof id.internal}).copy(id.internal, sizeof id.internal);
    check(ncclCommInitRank(&communicator_, ranks.size(), id, ranks.rank()), "joining the ranks");
  }

  /// Destroying would wait for ranks that may have failed.
  ~Nccl() override { ncclCommAbort(communicator_); }

  void mark(size_t slice) override {
    cudaStreamCaptureStatus capture{};
    cuda::check(cudaStreamIsCapturing(context_.stream(), &capture), "looking for a capture");
    const unsigned flags = capture == cudaStreamCaptureStatusActive ? cudaEventRecordExternal : cudaEventRecordDefault;
    cuda::check(cudaEventRecordWithFlags(marks_[slice].get(), context_.stream(), flags), "recording an event");
  }

  void sum(const std::function<void()>& fill) override {
    fill();
    for (size_t i = 0; i < slices_.size(); ++i) {
      const std::span<float> slice = slices_[i];
      queue_wait(side_.get(), marks_[i].get());
      check(ncclAllReduce(slice.data(), slice.data(), slice.size(), ncclFloat, operation_, communicator_, side_.get()),
            "summing");
    }
    cuda::record(summed_.get(), side_.get());
    queue_wait(context_.stream(), summed_.get());
  }

 private:
  void check(ncclResult_t result, const char* action) const {
    if (result == ncclSuccess) return;
    fail("NCCL failed while {}: {}; {}", action, ncclGetErrorString(result), ncclGetLastError(communicator_));
  }

  const Library library_{"libnccl.so.2", "train in one process"};
  WEFT_LOADED(ncclAllReduce);
  WEFT_LOADED(ncclCommAbort);
  WEFT_LOADED(ncclCommInitRank);
  WEFT_LOADED(ncclGetErrorString);
  WEFT_LOADED(ncclGetLastError);
  WEFT_LOADED(ncclGetUniqueId);

  Context context_;
  Slices slices_;
  ncclRedOp_t operation_;
  std::shared_ptr<CUstream_st> side_ = make_urgent_stream();
  std::vector<std::shared_ptr<CUevent_st>> marks_;
  std::shared_ptr<CUevent_st> summed_ = cuda::make_event(context_.device());
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<AllReduce> start_nccl(const Context& context, const Ranks& ranks, const AllReduce::Slices& slices) {
  return std::make_unique<Nccl>(context, ranks, slices);
}

}  // namespace weft
