// Host memory that the GPU reads where it is.
#include "weft/memory/pin.h"

#include <mutex>
#include <numeric>

#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "weft/memory/buffer.h"
#include "weft/runtime/pinning.h"

namespace weft::testing {
namespace {

class Pinning : public OnEachDevice {
 protected:
  static constexpr int64_t count = 1 << 21;

  static Tensor counting() {
    Tensor host(i32, {count});
    std::iota(host.span<int32_t>().begin(), host.span<int32_t>().end(), 0);
    return host;
  }

  /// Queues kernels that read `pinned`, and does not wait for them.
  static Tensor queue_copies(const Tensor& pinned, const Context& context) {
    Tensor copy(pinned.dtype, pinned.shape, context.device());
    const std::lock_guard lock(context);
    for (int i = 0; i < 8; ++i) context.copy(pinned, copy);
    return copy;
  }

  void expect_pinned(const void* data, bool pinned) const {
    if (!on_gpu()) return;
    EXPECT_EQ(cuda::device_address(Device::cuda(), data) != nullptr, pinned);
  }
};

TEST_P(Pinning, OneBufferIsPinnedTwiceAndReleasedInEitherOrderWhileWorkIsQueued) {
  const std::array contexts{Context(device()), Context(device())};
  const std::vector<int32_t> expected = counting().values<int32_t>();
  for (const int first : {0, 1}) {
    std::array<Tensor, 2> pins;
    pins[0] = counting();
    const void* const data = pins[0].data;
    pins = {pin(pins[0], contexts[0]), pin(pins[0], contexts[1])};  // They are now the memory's only owners.
    std::array copies{queue_copies(pins[0], contexts[0]), queue_copies(pins[1], contexts[1])};

    pins[first] = {};
    expect_pinned(data, true);
    const Tensor later = queue_copies(pins[1 - first], contexts[1 - first]);
    pins[1 - first] = {};
    expect_pinned(data, false);
    for (const Tensor& copy : {copies[0], copies[1], later}) EXPECT_TRUE(copy.values<int32_t>() == expected);
  }
}

TEST_P(Pinning, APartOutlivesThePinOfTheWhole) {
  const Context context(device());
  const Tensor host = counting();
  Tensor whole = pin(host, context), part = pin(host.slice(0, 5, 8), context);
  whole = {};
  const Tensor copy = queue_copies(part, context);
  part = {};
  EXPECT_THAT(copy.values<int32_t>(), ::testing::ElementsAre(5, 6, 7));
  expect_pinned(host.data, false);
}

TEST_P(Pinning, NeighboursInOnePageArePinnedApart) {
  const Context context(device());
  const Tensor host = counting();
  Tensor left = pin(host.slice(0, 0, 3), context);
  const Tensor right = pin(host.slice(0, 3, 5), context);
  left = {};
  const Tensor copy = queue_copies(right, context);
  context.wait();
  EXPECT_THAT(copy.values<int32_t>(), ::testing::ElementsAre(3, 4));
  if (!on_gpu()) return;
  EXPECT_THAT([&] { pin(host, context); }, fails_with("pin the whole first"));
}

TEST_P(Pinning, LeavesTheCallersOwnPinAlone) {
  const Context context(device());
  const Buffer own = Buffer::pinned(context.device(), 64);
  EXPECT_EQ(pin(Tensor({own.data(), i32, {16}}, own.owner()), context).device, context.device());
  expect_pinned(own.data(), true);
  EXPECT_THAT([&] { pin(Tensor(f32, {2, 3}).transpose(0, 1), context); }, fails_with("contiguous"));
}

WEFT_ON_EACH_DEVICE(Pinning);

}  // namespace
}  // namespace weft::testing
