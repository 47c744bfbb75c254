// Runs the `weft` command as a user would.
#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <algorithm>
#include <sstream>

#include "tests/support/scratch.h"
#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"

namespace weft::testing {

struct Finished {
  int status = 0;
  std::string out, log;

  std::vector<std::string> lines() const {
    std::vector<std::string> all;
    std::istringstream stream(out);
    for (std::string line; std::getline(stream, line);) all.push_back(line);
    return all;
  }

  Json json(size_t line = 0) const { return parse_json(lines().at(line)); }
};

class Shell : public ::testing::Test {
 protected:
  /// Runs `script` with bash in the scratch folder, offline. There `weft` is the command, on the CPU, and `$M` the
  /// folder of the tiny checkpoints.
  Finished run(const std::string& script) const {
    namespace fs = std::filesystem;
    const fs::path file = scratch.write(
        ".script", fmt::format("cd '{}'; M='{}'; export PATH='{}':$PATH HF_HUB_OFFLINE=1 HF_HUB_CACHE=.hub "
                               "CUDA_VISIBLE_DEVICES=\nexec </dev/null >.out 2>.log; set -o pipefail\n{}",
                               scratch.path(), fs::absolute("tests/data/tasks"),
                               fs::read_symlink("/proc/self/exe").parent_path(), script));
    const int status = std::system(fmt::format("timeout 60 bash '{}'", file).c_str());
    const auto read = [&](const char* name) { return std::string(MappedFile(scratch.path() / name).bytes()); };
    return {WEXITSTATUS(status), read(".out"), read(".log")};
  }

  /// Expects that `script` prints no result, and one line on standard error that holds `cause`.
  void expect_refusal(const std::string& script, int status, const std::string& cause) const {
    const Finished finished = run(script);
    EXPECT_EQ(finished.status, status) << script;
    EXPECT_EQ(finished.out, "") << script;
    EXPECT_THAT(finished.log, ::testing::HasSubstr(cause)) << script;
    EXPECT_EQ(std::ranges::count(finished.log, '\n'), 1) << script << '\n' << finished.log;
  }

  Scratch scratch;
};

}  // namespace weft::testing
