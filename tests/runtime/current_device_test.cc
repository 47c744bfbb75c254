// Weft uses the GPU that it was given, and leaves its caller's threads as they were.
#include <thread>

#include "tests/tasks/tiny_models.h"
#include "weft/runtime/library.h"

namespace weft::testing {
namespace {

// A call of CUDA's that finds no current context makes one on GPU 0, and binds it. So one GPU is enough to see that
// work on another would leave GPU 0 alone.
TEST(CurrentDevice, AThreadThatHadNoneIsLeftWithNone) {
  if (const std::string obstacle = cuda::obstacle(Device::cuda()); !obstacle.empty()) GTEST_SKIP() << obstacle;
  const auto get_context = Library("libcuda.so.1").find<int(void**)>("cuCtxGetCurrent");
  const auto on_new_thread = [&](const char* action, const std::function<void()>& body) {
    const std::jthread thread([&] {
      body();
      void* context = nullptr;
      EXPECT_EQ(get_context(&context), 0);
      EXPECT_EQ(context, nullptr) << action;
    });
  };

  std::optional<Model> model;
  std::optional<Trainer> trainer;
  Tensor tensor;
  on_new_thread("loading", [&] { model = Model::load(tiny("gpt2"), {.device = "cuda", .dtype = f32}); });
  for (int turn = 0; turn < 2; ++turn) {
    on_new_thread("embedding", [&] { model->embed({"hi"}); });
    on_new_thread("generating", [&] { EXPECT_EQ(model->generate({"hi"}, {.max_new_tokens = 3})[0].error, ""); });
    on_new_thread("scoring", [&] { model->score({"a cat"}); });
  }
  on_new_thread("training", [&] { trainer.emplace(*model).step({.ids = {1, 2}, .lengths = {2}, .labels = {2, 3}}); });
  on_new_thread("waiting", [&] { model->wait(); });
  on_new_thread("copying", [&] { tensor = Tensor(f32, {4}).to(Device::cuda()); });
  on_new_thread("pinning", [&] { pin(Tensor(f32, {4}), model->context()); });
  on_new_thread("dropping", [&] { trainer.reset(), model.reset(), tensor = {}; });
}

}  // namespace
}  // namespace weft::testing
