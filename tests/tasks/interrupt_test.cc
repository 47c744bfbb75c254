// A check of the caller's ends a long call, and harms neither the model nor the calls of other threads.
#include "weft/runtime/interrupt.h"

#include <thread>

#include "tests/tasks/tiny_models.h"

namespace weft::testing {
namespace {

class Interrupts : public TinyModels {};
WEFT_ON_EACH_DEVICE(Interrupts);

struct Pressed {};

InterruptScope pressed_at(int check) {
  return InterruptScope([check]() mutable {
    if (--check == 0) throw Pressed();
  });
}

TEST_P(Interrupts, EndOnlyTheirOwnThreadsBatches) {
  const Model model = load("bert", {.batch_tokens = 16});
  const std::vector<std::string> many(600, "hi");
  const std::vector<float> alone = expected("mean")[0];
  const std::jthread other([&] {
    for (const Embedding& copy : model.embed_each(many)) ASSERT_THAT(copy.values, is_near(alone));
  });
  for (int check = 1; check <= 6; ++check) {
    const InterruptScope scope = pressed_at(check);
    EXPECT_THROW(model.embed(many), Pressed);
  }
  EXPECT_THAT(model.embed({"hi"}).values<float>(), is_near(alone));
}

TEST_P(Interrupts, EndGenerationAndScoring) {
  const Model model = load("gpt2");
  const GenerateOptions options{.max_new_tokens = 8, .min_new_tokens = 8};
  const std::vector<int32_t> whole = model.generate({"hi"}, options)[0].ids;

  GenerateOptions watched = options;
  int pieces = 0;
  watched.on_piece = [&](const StreamPiece&) { ++pieces; };
  {
    const InterruptScope scope = pressed_at(2);
    EXPECT_THROW(model.generate({"hi"}, watched), Pressed);
    EXPECT_LT(pieces, 8);
  }
  {
    const InterruptScope scope = pressed_at(1);
    EXPECT_THROW(model.score({"hi there"}), Pressed);
  }
  EXPECT_EQ(model.generate({"hi"}, options)[0].ids, whole);
}

}  // namespace
}  // namespace weft::testing
