// The files of torch.save, and the checkpoints of fairseq, LightSeq and OpenNMT-py within them.
#include <algorithm>
#include <map>

#include "tests/fuzz/target.h"
#include "tests/support/zip.h"
#include "weft/formats/pickle.h"
#include "weft/formats/tokenizer/saved_dictionaries.h"
#include "weft/formats/toolkits/checkpoint.h"
#include "weft/formats/zip.h"
#include "weft/models/network.h"

namespace weft::fuzzing {
namespace {

namespace fs = std::filesystem;

/// Starts an input that is only a pickle, so that a change to it need not keep the archive's offsets.
constexpr char bare = '!';

/// An archive of `pickle`, with zeros for the storages that it names.
std::string archive_of(std::string_view pickle) {
  constexpr int64_t most_elements = 1 << 14;
  constexpr size_t most_storages = 200;
  std::map<std::string, std::string> entries = {{"a/data.pkl", std::string(pickle)}};
  ByteReader bytes(pickle);
  for (const Pickle parsed(bytes); const PickleValue& value : parsed.values()) {
    if (value.kind != PickleValue::Kind::reference || value.arguments->items.size() < 5) continue;
    const auto& parts = value.arguments->items;
    if (entries.size() < most_storages)
      entries[fmt::format("a/data/{}", parts[2]->text)].resize(
          4 * std::clamp<int64_t>(parts[4]->integer, 0, most_elements));
  }
  return testing::zip_of(entries);
}

/// The pickle of the saved object, in either format.
std::string pickle_of(const std::string& file) {
  if (file.starts_with("PK")) {
    for (const auto& [name, entry] : read_zip(file))
      if (name.ends_with("data.pkl")) return entry.deflated ? entry.inflate() : std::string(entry.stored);
  }
  ByteReader bytes(file);
  for (int skipped = 0; skipped < 3; ++skipped) Pickle{bytes};
  const std::string_view start = bytes.rest();
  const Pickle saved(bytes);
  return std::string(start.substr(0, start.size() - bytes.rest().size()));
}

/// Reads the first and the last element, between which all others lie.
void touch(const Tensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.elements() == 0) continue;
    Tensor first = tensor, last = tensor;
    for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
      first = first.slice(axis, 0, 1);
      last = last.slice(axis, tensor.shape[axis] - 1, tensor.shape[axis]);
    }
    first.values<double>();
    last.values<double>();
  }
}

void try_plain(const fs::path& path) {
  const TorchFile file(path);
  touch(file.tensors(file.contains({"model"}) ? TorchFile::Keys{"model"} : TorchFile::Keys{}));
  file.json().dump();
}

void try_toolkit(const fs::path& path, bool builds) {
  const ToolkitCheckpoint checkpoint = read_toolkit_checkpoint(path);
  touch(checkpoint.tensors);
  if (builds)
    Network::translate("transformer", checkpoint.format, checkpoint.settings, checkpoint.tensors).config().dump();
  const DictionaryOptions options{.bpe = checkpoint.dictionaries ? "none" : ""};
  if (const auto found = find_dictionaries(checkpoint, options, false, {})) {
    tokenizing::save_dictionaries(*found);
    Tokenizer::from_dictionaries(found->source, found->target).encode("the cat");
  }
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const char* name :
       {"zip2.pt", "zip5.pt", "zip64.pt", "deflated.pt", "legacy2.pt", "legacy4.pt", "state_dict.bin"}) {
    const std::string file = content_of(fs::path("tests/data/files") / name);
    inputs.insert(inputs.end(), {file, bare + pickle_of(file)});
  }
  for (const char* name : {"fairseq-bpe/args.pt", "fairseq-bpe/omegaconf.pt", "fairseq-bpe/lightseq.pt",
                           "fairseq-bpe/lightseq-learned.pt", "opennmt-bpe/fields.pt", "opennmt-spm/plain.pt"})
    inputs.push_back(bare + pickle_of(content_of(fs::path("tests/data/toolkits") / name)));
  return inputs;
}

void try_input(std::string_view input) {
  const fs::path path = write_file("a.pt", input.starts_with(bare) ? archive_of(input.substr(1)) : input);
  if (input.find("encoder.") == input.npos) return try_plain(path);
  constexpr size_t one_in = 8;  // A network takes far longer than all else.
  try_toolkit(path, std::hash<std::string_view>()(input) % one_in == 0);
}

}  // namespace weft::fuzzing
