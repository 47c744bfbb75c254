// Chooses among the layouts of weights, and joins shards.
#include "weft/formats/checkpoint.h"

#include <algorithm>
#include <array>

#include "weft/formats/json.h"
#include "weft/formats/torch_file.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

/// In order of preference.
constexpr std::array layouts = {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                                "pytorch_model.bin.index.json"};

Tensors read_weights(const fs::path& path) {
  return path.extension() == ".safetensors" ? read_safetensors(path) : TorchFile(path).tensors();
}

Tensors read_shards(const Repository& repository, const fs::path& subfolder, const fs::path& index_path) {
  const Json index = read_json(index_path);
  return within(index_path.native(), [&] {
    const Json& weight_map = field(index, "weight_map");
    require(weight_map.is_object() && !weight_map.empty(), "weight_map must give each tensor's shard");
    std::map<std::string, std::vector<std::string>> names_by_shard;
    for (const auto& entry : weight_map.items())
      names_by_shard[field<std::string>(weight_map, entry.key())].push_back(entry.key());

    Tensors tensors;
    for (const auto& [shard, names] : names_by_shard) {
      const Tensors stored = read_weights(repository.file(subfolder / shard));
      for (const std::string& name : names) {
        require(stored.contains(name), "{} lacks tensor '{}'", shard, name);
        tensors[name] = stored.at(name);
      }
      // transformers also loads what a shard holds beyond the index.
      tensors.insert(stored.begin(), stored.end());
    }
    return tensors;
  });
}

}  // namespace

Tensors read_checkpoint(const Repository& repository, const std::string& subfolder) {
  const fs::path folder = subfolder;
  // What is on disk comes first, so that a second format is never downloaded.
  auto layout = std::ranges::find_if(layouts, [&](const char* name) { return repository.is_on_disk(folder / name); });
  if (layout == layouts.end())
    layout =
        std::ranges::find_if(layouts, [&](const char* name) { return repository.find(folder / name).has_value(); });
  if (layout == layouts.end())
    repository.fail_missing(fmt::format("{} or {}", folder / layouts[0], folder / layouts[2]));

  const fs::path path = repository.file(folder / *layout);
  return path.extension() == ".json" ? read_shards(repository, folder, path) : read_weights(path);
}

Tensors read_checkpoint(const fs::path& folder) {
  return read_checkpoint(Repository(folder.is_absolute() ? folder : "." / folder));  // Never taken for a hub id.
}

}  // namespace weft
