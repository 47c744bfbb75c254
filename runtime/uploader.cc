// The ring of pinned buffers.
#include "weft/runtime/uploader.h"

namespace weft {
namespace {

constexpr size_t smallest_stage = 64 << 10, largest_stage = 2 << 20, most_stages = 64;

}  // namespace

Uploader::Stage& Uploader::take_stage(Device device, size_t bytes) {
  const bool must_wait = stages_.size() == most_stages;
  if (stages_.empty() || !(must_wait || cuda::is_reached(stages_.front().sent.get())))
    stages_.push_front({.sent = cuda::make_event(device)});
  stages_.splice(stages_.end(), stages_, stages_.begin());
  Stage& stage = stages_.back();
  cuda::wait(stage.sent.get());
  if (stage.bytes < bytes) {
    const size_t size = bytes <= smallest_stage ? smallest_stage : largest_stage;
    stage.memory = cuda::allocate_pinned(device, size);
    stage.bytes = size;
  }
  return stage;
}

void Uploader::upload(const TensorView& from, const TensorView& to, cuda::Stream stream, ThreadPool& pool) {
  const size_t from_size = size_of(from.dtype), to_size = size_of(to.dtype);
  const int64_t total = from.elements(), piece = largest_stage / to_size;
  for (int64_t done = 0; done < total; done += piece) {
    const int64_t count = std::min(piece, total - done);
    const Stage& stage = take_stage(to.device, count * to_size);
    convert(static_cast<const std::byte*>(from.data) + done * from_size, from.dtype, stage.memory.get(), to.dtype,
            count, &pool);
    cuda::copy(static_cast<std::byte*>(to.data) + done * to_size, stage.memory.get(), count * to_size, stream);
    cuda::record(stage.sent.get(), stream);
  }
}

}  // namespace weft
