// Chooses among the layouts of weights, and joins shards.
#include "weft/formats/checkpoint.h"

#include <algorithm>
#include <array>

#include "weft/formats/byte_reader.h"
#include "weft/formats/json.h"
#include "weft/formats/torch_file.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

/// In order of preference.
constexpr std::array layouts = {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                                "pytorch_model.bin.index.json"};

constexpr size_t max_shards = 10'000;

Tensors read_weights(const fs::path& path) {
  return path.extension() == ".safetensors" ? read_safetensors(path) : TorchFile(path).tensors();
}

Tensors read_shards(const Repository& repository, const fs::path& subfolder, const fs::path& index_path) {
  const Json index = read_json(index_path);
  return within(index_path.native(), [&] {
    const Json& weight_map = field(index, "weight_map");
    require(weight_map.is_object() && !weight_map.empty(), "weight_map must give each tensor's shard");
    require_tensor_count(weight_map.size());
    std::map<std::string, std::vector<std::string>> names_by_shard;
    for (const auto& entry : weight_map.items())
      names_by_shard[field<std::string>(weight_map, entry.key())].emplace_back(checked_name(entry.key()));
    require(names_by_shard.size() <= max_shards, "names more than {} shards", max_shards);

    Tensors tensors;
    std::map<fs::path, Tensors> by_file;  // Any number of names and links may stand for one.
    for (const auto& [shard, names] : names_by_shard) {
      const fs::path path = repository.file(subfolder / checked_name(shard));
      std::error_code unreadable;
      const auto [file, is_new] = by_file.try_emplace(fs::canonical(path, unreadable));
      const Tensors& stored = is_new ? file->second = read_weights(path) : file->second;
      for (const std::string& name : names) {
        require(stored.contains(name), "{} lacks tensor '{}'", shard, name);
        tensors[name] = stored.at(name);
      }
      // transformers also loads what a shard holds beyond the index.
      if (is_new) tensors.insert(stored.begin(), stored.end());
      require_tensor_count(tensors.size());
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
