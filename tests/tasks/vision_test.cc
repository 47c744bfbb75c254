// Models of images against the results of tests/reference/vision.py.
#include "tests/tasks/training_runs.h"

namespace weft::testing {
namespace {

const std::string vision = "tests/data/vision/";

class Vision : public TrainingTest {};

TEST_P(Vision, PositionsAreResizedForImagesOfOtherSizes) {
  const Tensors all = read_safetensors(vision + "sizes.safetensors");
  for (const std::string name : {"vit", "dinov2", "dinov2-odd-gated", "internvit"}) {
    const Tensors outputs = open(checkpoint(name)).forward({{"pixel_values", all.at(name + ".pixels")}});
    EXPECT_EQ(outputs.begin()->second.shape, all.at(name + ".output").shape);
    expect_close({{name + ".output", outputs.begin()->second}}, all, 2e-5f);
  }
}

TEST_P(Vision, MemoryLevelsOffOverManySizes) {
  const Model model = open(checkpoint("dinov2-odd-gated"));
  const auto run = [&](int64_t height, int64_t width) {
    const Tensor pixels = Tensor::from(std::vector(3 * height * width, 1.f), {1, 3, height, width});
    return model.forward({{"pixel_values", pixels}}).at("last_hidden_state").values<float>();
  };
  const std::vector<float> first = run(20, 25);
  size_t warm = 0;
  for (int i = 0; i < 50; ++i) {
    run(20 + i % 5, 25 + i / 5 % 5 + (i < 25 ? 5 : 0));
    if (i == 24) warm = model.memory().total();
  }
  EXPECT_LE(model.memory().total(), warm);
  EXPECT_EQ(run(20, 25), first);
  EXPECT_THAT([&] { run(4, 25); }, fails_with("4 x 25", "no patch"));
}

TEST_P(Vision, InternVitLoadsUnderEveryLayoutAndIsSaved) {
  for (const char* name : {"internvl", "internvl-in-memory", "intern_vit_6b", "intern_vit_6b-300m", "internvl_chat"}) {
    SCOPED_TRACE(name);
    const Tensors reference = read_safetensors(vision + name + "/expected.safetensors");
    const Model model = open(vision + name);
    model.save(path(name));
    for (const Model& one : {model, open(path(name))})
      expect_close(one.forward({{"pixel_values", reference.at("pixel_values")}}), reference, 2e-5f);
  }
}

TEST_P(Vision, AConvolutionalDefinitionRunsAndLearnsAsInPyTorch) {
  const Tensors reference = read_safetensors(vision + "convolutional/expected.safetensors");
  const Model model = open(vision + "convolutional");
  expect_close(model.forward({{"pixel_values", reference.at("pixel_values")}}), reference, 2e-5f);

  Trainer trainer(model);
  Batch batch{.pixels = reference.at("pixel_values").to(f32)};
  batch.labels = reference.at("labels").values<int32_t>();
  trainer.forward(batch);
  trainer.backward();
  Tensors gradients;
  for (const auto& [name, values] : trainer.gradients()) gradients["gradient." + name] = values;
  EXPECT_EQ(gradients.size(), reference.size() - 3);
  expect_close(gradients, reference, 1e-4f);
}

WEFT_ON_EACH_DEVICE(Vision);

}  // namespace
}  // namespace weft::testing
