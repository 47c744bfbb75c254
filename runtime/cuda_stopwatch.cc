// Times work between two events. All three are one CUDA graph, so the GPU never waits for the host between them.
#include "weft/runtime/cuda_status.h"
#include "weft/runtime/stopwatch.h"

namespace weft::cuda {
namespace {

std::shared_ptr<CUevent_st> make_timing_event() {
  Event event = nullptr;
  check(cudaEventCreate(&event), "making an event");
  return {event, cudaEventDestroy};
}

}  // namespace

double time_alone(Stream stream, const std::function<void()>& enqueue) {
  const auto start = make_timing_event(), end = make_timing_event();
  const auto replay = capture(stream, [&] {
    check(cudaEventRecordWithFlags(start.get(), stream, cudaEventRecordExternal), "starting a timer");
    enqueue();
    check(cudaEventRecordWithFlags(end.get(), stream, cudaEventRecordExternal), "stopping a timer");
  });
  launch(replay.get(), stream);
  wait(stream);
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "reading a timer");
  return milliseconds / 1e3;
}

}  // namespace weft::cuda
