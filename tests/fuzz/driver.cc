// Connects a fuzz target to libFuzzer, and gives it files to read.
#include <fmt/format.h>
#include <weft/formats/file.h>
#include <weft/runtime/error.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iterator>

#include "tests/fuzz/target.h"
#include "tests/support/scratch.h"

namespace weft::fuzzing {
namespace {

namespace fs = std::filesystem;

/// Stands before each name in a packed input. The name ends with its line.
constexpr std::string_view separator = "\n>>>> ";
constexpr size_t longest_name = 64;

const testing::Scratch& emptied_scratch() {
  static const testing::Scratch scratch;
  for (const fs::directory_entry& entry : fs::directory_iterator(scratch.path())) fs::remove_all(entry);
  return scratch;
}

bool is_plain(std::string_view name) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) || c == '.' || c == '_' || c == '-'; };
  return !name.empty() && name.size() <= longest_name && name[0] != '.' && std::all_of(name.begin(), name.end(), plain);
}

}  // namespace

void expect(bool holds, std::string_view property) {
  if (holds) return;
  fmt::print(stderr, "ERROR: this does not hold: {}\n", property);
  std::abort();
}

std::string content_of(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  expect(stream.good(), file.string() + " can be read");
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::string pack(const std::vector<fs::path>& files) {
  std::string input;
  for (const fs::path& file : files) input += pack(file.filename().string(), content_of(file));
  return input;
}

std::string pack(std::string_view name, std::string_view content) {
  return fmt::format("{}{}\n{}", separator, name, content);
}

const fs::path& unpack(std::string_view input) {
  const testing::Scratch& scratch = emptied_scratch();
  for (size_t start = input.find(separator); start != std::string_view::npos;) {
    start += separator.size();
    const size_t end = input.find(separator, start);
    const std::string_view part = input.substr(start, end - start);
    const std::string_view name = part.substr(0, part.find('\n'));
    if (is_plain(name) && name.size() < part.size()) scratch.write(name, part.substr(name.size() + 1));
    start = end;
  }
  return scratch.path();
}

fs::path write_file(const fs::path& name, std::string_view content) { return emptied_scratch().write(name, content); }

}  // namespace weft::fuzzing

/// Adds the seeds to the corpus, if the first argument is its folder.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  if (*count < 2 || !std::filesystem::is_directory((*arguments)[1])) return 0;
  int index = 0;
  for (const std::string& seed : weft::fuzzing::seeds()) {
    weft::write_atomically(fmt::format("{}/seed-{}", (*arguments)[1], index++), true, seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  try {
    weft::fuzzing::try_input({reinterpret_cast<const char*>(bytes), size});
  } catch (const weft::Error& refusal) {
    weft::fuzzing::expect(*refusal.what() != '\0', "a refusal says why");
  }
  return 0;
}
