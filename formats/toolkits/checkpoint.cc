// Tells the toolkits' files apart, and unwraps their settings.
#include "weft/formats/toolkits/readers.h"

namespace weft {
namespace toolkits {
namespace {

Json unwrap(Json value) {
  if (value.contains("__class__")) {
    Json& state = value["__state__"];
    for (const char* key : {"_content", "_val"})
      if (state.contains(key)) return unwrap(std::move(state[key]));
    Json& arguments = value["__args__"];
    return unwrap(std::move(state.is_null() && arguments.size() == 1 ? arguments.front() : state));
  }
  if (value.is_structured())
    for (Json& item : value) item = unwrap(std::move(item));
  return value;
}

}  // namespace

Json read_plain(const TorchFile& file, const TorchFile::Keys& keys) { return unwrap(file.json(keys)); }

const Tensor& tensor_named(const Tensors& tensors, const std::string& name, size_t rank) {
  const auto found = tensors.find(name);
  require(found != tensors.end(), "the checkpoint lacks the tensor '{}'", name);
  const Shape& shape = found->second.shape;
  require(shape.size() == rank, "the tensor '{}' has shape {}, but should have {} dimensions", name, shape, rank);
  return found->second;
}

}  // namespace toolkits

bool is_toolkit_checkpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  return (path.extension() == ".pt" || path.extension() == ".pth") && !is_directory(path, ignored);
}

ToolkitCheckpoint read_toolkit_checkpoint(const std::filesystem::path& path) try {
  const TorchFile file(path);
  const bool is_opennmt = file.contains({"opt"}) && file.contains({"vocab"});
  require(is_opennmt || (file.contains({"model"}) && (file.contains({"args"}) || file.contains({"cfg"}))),
          "is a PyTorch file, but no checkpoint of fairseq (with 'model', and 'args' or 'cfg') or of OpenNMT-py");
  ToolkitCheckpoint checkpoint = is_opennmt ? toolkits::read_opennmt(file) : toolkits::read_fairseq(file);
  checkpoint.path = path;
  return checkpoint;
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  if (std::string_view(error.what()).starts_with(path.native() + ":")) throw;  // TorchFile's name the file already.
  fail("{}: {}", path, error.what());
}

}  // namespace weft
