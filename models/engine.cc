// An engine is a safetensors file whose metadata holds a graph, and a checksum of everything.
#include "weft/models/engine.h"

#include "weft/formats/checksum.h"
#include "weft/formats/json.h"
#include "weft/models/graph_json.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

constexpr const char *format_name = "weft-engine", *format_version = "1";

/// Of the graph's text, followed by a line for each tensor.
std::string checksum(std::string text, const Tensors& tensors, int threads = 0) {
  std::vector<const Tensors::value_type*> entries;
  for (const auto& entry : tensors) entries.push_back(&entry);
  std::vector<std::string> lines(entries.size());
  ThreadPool(threads).for_each(std::ssize(entries), [&](int64_t i) {
    const auto& [name, tensor] = *entries[i];
    lines[i] = fmt::format("\n{} {} {:08x}", name, tensor.dtype, checksum_of(tensor));
  });
  for (const std::string& line : lines) text += line;
  return fmt::format("{:08x}", checksum_of(std::as_bytes(std::span(text))));
}

std::string text_of(const Json& description) try { return description.dump(); } catch (const Json::exception&) {
  fail("names must be valid UTF-8");
}

}  // namespace

void save_engine(const std::filesystem::path& path, const Graph& graph, const Weights& weights, bool overwrite) {
  Tensors tensors;
  const std::string text = within(path.native(), [&] { return text_of(describe_graph(graph, weights, tensors)); });
  for (auto& [name, tensor] : tensors)
    if (tensor.device.is_cuda() || !tensor.contiguous()) tensor = Tensor::copy_of(tensor, tensor.dtype);
  write_safetensors(
      path, tensors,
      {{"format", format_name}, {"version", format_version}, {"graph", text}, {"checksum", checksum(text, tensors)}},
      overwrite);
}

Engine::Engine(const std::filesystem::path& path, int threads) {
  Metadata metadata;
  const Tensors tensors = read_safetensors(path, &metadata);
  within(path.native(), [&] {
    require(metadata["format"] == format_name, "it holds tensors, but is no engine");
    require(metadata["version"] == format_version, "the engine is of version {}, but this Weft reads version {}",
            excerpt(metadata["version"]), format_version);
    require(metadata["checksum"] == checksum(metadata["graph"], tensors, threads),
            "the engine is corrupt: its checksum does not match");
    weights = build_graph(parse_json(metadata["graph"]), tensors, graph);
  });
}

}  // namespace weft
