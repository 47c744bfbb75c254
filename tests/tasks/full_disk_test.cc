// A save that cannot finish leaves what was there.
#include "tests/support/shortage.h"
#include "tests/tasks/training_runs.h"
#include "weft/formats/mapped_file.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;

class FullDisk : public ::testing::Test {
 protected:
  FullDisk() {
    Graph graph;
    graph.output("y", graph.input("x", f32, {9999}) + graph.constant(Tensor::from(std::vector<float>(9999, 1)), f32));
    saves = {[this] { model.save(disk.path() / "model", {.overwrite = true}); },
             [this] { trainer.save_state(disk.path() / "state", true); },
             [this, graph] { save_engine(disk.path() / "engine", graph, {}, true); }};
    for (const auto& save : saves) save();
    before = contents();
  }

  /// Of every file, hidden ones too.
  std::map<fs::path, std::string> contents() const {
    std::map<fs::path, std::string> all;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(disk.path()))
      all[entry] = entry.is_directory() ? "" : MappedFile(entry).bytes();
    return all;
  }

  const Scratch disk;
  const Model model = Model::load(tiny("gpt2"), {.device = "cpu", .threads = 1});
  const Trainer trainer{model};
  std::vector<std::function<void()>> saves;
  std::map<fs::path, std::string> before;
};

TEST_F(FullDisk, IsAnErrorThatChangesNothing) {
  for (const auto& save : saves) {
    const SmallFiles limit(8 << 10);
    EXPECT_THAT(save, fails_with(disk.path().native(), "cannot write: File too large"));
  }
  EXPECT_TRUE(contents() == before);
}

TEST_F(FullDisk, AProcessThatIsKilledInAWriteLeavesOnlyAHiddenTemporary) {
  const auto die_in = [](const std::function<void()>& save) {
    const SmallFiles limit(8 << 10);
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    save();
  };
  for (const auto& save : saves) EXPECT_EXIT(die_in(save), ::testing::KilledBySignal(SIGKILL), "");
  auto after = contents();
  std::erase_if(after, [](const auto& file) { return file.first.native().find("/.weft-") != std::string::npos; });
  EXPECT_TRUE(after == before);
  for (const auto& save : saves) save();
}

}  // namespace
}  // namespace weft::testing
