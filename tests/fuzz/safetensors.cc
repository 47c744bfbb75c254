// Safetensors files, indexes of shards, and the modules of sentence-transformers.
#include <cstring>

#include "tests/fuzz/target.h"
#include "weft/formats/checkpoint.h"
#include "weft/formats/json.h"
#include "weft/formats/sentence_transformer.h"

namespace weft::fuzzing {
namespace {

namespace fs = std::filesystem;

constexpr const char* sample = "tests/data/files/expected.safetensors";

/// A file of any header, so that a change to it need not keep its length. The data follows a line break.
std::string framed(std::string_view input) {
  const std::string_view header = input.substr(0, input.find('\n'));
  const uint64_t size = header.size();
  std::string file(reinterpret_cast<const char*>(&size), sizeof size);
  return file.append(header).append(input.substr(std::min(input.size(), size + 1)));
}

std::string unframed(std::string file) {
  uint64_t size = 0;
  std::memcpy(&size, file.data(), sizeof size);
  return file.insert(sizeof size + size, "\n").substr(sizeof size);
}

std::string_view bytes_of(const Tensor& tensor) { return {static_cast<const char*>(tensor.data), tensor.bytes()}; }

void try_file(const fs::path& path) {
  Metadata metadata, metadata_again;
  const Tensors tensors = read_safetensors(path, &metadata);
  const fs::path copy = path.parent_path() / "copy";
  write_safetensors(copy, tensors, metadata);
  const Tensors again = read_safetensors(copy, &metadata_again);
  expect(metadata == metadata_again && tensors.size() == again.size(), "a copy has the same entries");
  for (const auto& [name, tensor] : tensors) {
    const Tensor& other = again.at(name);
    expect(tensor.dtype == other.dtype && tensor.shape == other.shape && bytes_of(tensor) == bytes_of(other),
           "a copy has the same tensors");
    tensor.values<float>();
    tensor.values<int32_t>();
  }
}

void try_folder(const fs::path& folder) {
  read_sentence_transformer(Repository(folder));
  for (const auto& [name, tensor] : read_checkpoint(folder)) tensor.values<float>();
}

std::string packed(const std::string& name, const std::string& content) { return pack({write_file(name, content)}); }

}  // namespace

std::vector<std::string> seeds() {
  const std::string small =
      framed(R"({"linear.weight":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]}})" + std::string("\nabcd"));
  const std::string shards = packed("a.safetensors", small) + packed("b.safetensors", content_of(sample));
  const std::string index = R"({"weight_map":{"linear.weight":"a.safetensors","scalar":"./b.safetensors"}})";
  const std::string modules = R"([{"path":"","type":"sentence_transformers.Transformer"},
    {"path":"","type":"sentence_transformers.Pooling"}, {"path":"","type":"sentence_transformers.Dense"},
    {"path":".","type":"sentence_transformers.Normalize"}])";
  const std::string config = R"({"pooling_mode":["mean","cls"],"pooling_mode_max_tokens":true,"in_features":2,
    "out_features":1,"bias":false,"activation_function":"torch.nn.Tanh"})";
  const fs::path settings = "tests/data/files/sentence_transformer";
  return {content_of(sample), unframed(content_of(sample)), unframed(small),
          packed("model.safetensors.index.json", index) + shards,
          packed("modules.json", modules) + packed("config.json", config) + packed("model.safetensors", small) +
              pack({settings / "sentence_bert_config.json", settings / "config_sentence_transformers.json"})};
}

void try_input(std::string_view input) {
  if (input.starts_with('\n')) return try_folder(unpack(input));
  try_file(write_file("file", input.starts_with('{') ? framed(input) : input));
}

}  // namespace weft::fuzzing
