// The sum between CPU processes.
#include "weft/runtime/all_reduce.h"

#include <future>

#include "weft/runtime/require.h"
#include "weft/runtime/transport.h"

namespace weft {
namespace {

/// Open MPI moves data only while a thread is inside it, so its non-blocking calls alone would overlap nothing.
class HostAllReduce final : public AllReduce {
 public:
  HostAllReduce(Ranks ranks, Slices slices) : ranks_(std::move(ranks)), slices_(std::move(slices)) {}

  void mark(size_t slice) override {
    if (!marks_.empty()) marks_[slice].set_value();
  }

  void sum(const std::function<void()>& fill) override {
    marks_.resize(slices_.size());
    std::vector<std::future<void>> marked;
    for (std::promise<void>& mark : marks_) marked.push_back(mark.get_future());
    std::future<void> summed = std::async(std::launch::async, [&] {
      for (size_t slice = 0; slice < slices_.size(); ++slice) {
        marked[slice].get();
        ranks_.sum(slices_[slice]);
      }
    });
    try {
      fill();
    } catch (...) {
      marks_.clear();  // The broken promise ends the thread.
      throw;
    }
    marks_.clear();
    summed.get();
  }

 private:
  Ranks ranks_;
  Slices slices_;
  std::vector<std::promise<void>> marks_;  // Empty outside `sum`.
};

}  // namespace

std::unique_ptr<AllReduce> AllReduce::start(const Context& context, const Ranks& ranks, const Slices& slices) {
  const bool on_gpu = context.device().is_cuda();
  const double gpus = ranks.sum(on_gpu);
  require(gpus == 0 || gpus == ranks.size(), "only {} of {} ranks run on a GPU; all must, or none", gpus, ranks.size());
  return on_gpu ? start_nccl(context, ranks, slices) : std::make_unique<HostAllReduce>(ranks, slices);
}

}  // namespace weft
