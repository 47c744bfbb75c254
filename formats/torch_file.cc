// torch.save writes one pickle, in which a tensor is a view of a storage, and puts the storages' bytes beside it:
//
//   zip     FOLDER/data.pkl, and FOLDER/data/KEY for each storage
//   legacy  five pickles (a magic number, a version, facts about the system, the object, the storages' keys), and then
//           for each storage its number of elements in 8 bytes and its data
#include "weft/formats/torch_file.h"

#include <algorithm>
#include <array>
#include <list>

#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/pickle.h"
#include "weft/formats/zip.h"

namespace weft {
namespace {

using Kind = PickleValue::Kind;
using Storages = std::map<std::string_view, std::string_view>;

/// Compression, tied tensors and strides of 0 let a file stand for more bytes than it has. Real weights barely
/// compress, and are tied a few dozen times at most.
class Growth {
 public:
  explicit Growth(const MappedFile& file) : left_(max_factor * file.bytes().size() + spare_bytes) {}

  void add(uint64_t bytes) {
    require(bytes <= left_, "its content would take more than {} times the file's size", max_factor);
    left_ -= bytes;
  }

 private:
  static constexpr uint64_t max_factor = 100, spare_bytes = 16 << 20;
  uint64_t left_;
};

/// The bytes that tensors point into.
struct Memory {
  explicit Memory(const std::filesystem::path& path) : file(path) {}

  std::string_view content(const ZipEntry& entry) {
    return entry.deflated ? inflated.emplace_back(entry.inflate()) : entry.stored;
  }

  MappedFile file;
  std::list<std::string> inflated;
};

/// A storage's reference is ("storage", class, key, device, elements), and in legacy files also a view.
DType storage_type(const PickleValue& reference) {
  constexpr auto types = std::to_array<std::pair<std::string_view, DType>>({{"FloatStorage", f32},
                                                                            {"HalfStorage", f16},
                                                                            {"BFloat16Storage", bf16},
                                                                            {"DoubleStorage", DType::f64},
                                                                            {"LongStorage", i64},
                                                                            {"IntStorage", i32},
                                                                            {"ShortStorage", DType::i16},
                                                                            {"CharStorage", DType::i8},
                                                                            {"ByteStorage", DType::u8},
                                                                            {"UntypedStorage", DType::u8},
                                                                            {"BoolStorage", DType::boolean}});
  for (const auto& [name, type] : types)
    if (reference.at(1).text == name) return type;
  fail("the storage type {} is not supported", excerpt(reference.at(1).name()));
}

/// A name or key. A pickle can repeat one for two bytes, so a long one would cost time out of all proportion.
std::string_view short_text(const PickleValue& value) { return checked_name(value.as_text()); }

std::vector<int64_t> integers(const PickleValue& tuple) {
  std::vector<int64_t> values;
  for (const PickleValue* item : tuple.as_list()) values.push_back(item->as_integer());
  return values;
}

/// The arguments (storage, offset, shape, strides, ...) of a plain tensor, from within a Parameter or a subclass.
const PickleValue& tensor_arguments(const PickleValue& tensor) {
  const PickleValue* call =
      tensor.name().starts_with("torch._utils._rebuild_parameter") ? &tensor.arguments->at(0) : &tensor;
  require(call->is_tensor(), "the pickle is damaged: a parameter holds no tensor");
  const bool wrapped = call->name().starts_with("torch._tensor._rebuild_from_type");
  const std::string maker = wrapped ? call->arguments->at(0).name() : call->name();
  if (maker != "torch._utils._rebuild_tensor_v2" && maker != "torch._utils._rebuild_tensor")
    fail("it is made by {}; sparse, quantized, 8-bit float and wide unsigned tensors are not supported",
         excerpt(maker));
  return wrapped ? call->arguments->at(2) : *call->arguments;
}

TensorView locate(const PickleValue& tensor, const Storages& storages) {
  const PickleValue& arguments = tensor_arguments(tensor);
  constexpr size_t flags_index = 6;
  require(arguments.as_list().size() <= flags_index || arguments.at(flags_index).items.empty(),
          "lazily negated or conjugated tensors are not supported");
  require(arguments.at(0).kind == Kind::reference, "the pickle is damaged: a tensor has no storage");
  const PickleValue& reference = *arguments.at(0).arguments;
  const DType type = storage_type(reference);
  require(reference.items.size() <= 5 || reference.at(5).kind == Kind::none,
          "views of storages, from before PyTorch 0.4, are not supported");
  const auto storage = storages.find(short_text(reference.at(2)));
  require(storage != storages.end(), "its storage is missing");

  const int64_t offset = arguments.at(1).as_integer(), capacity = storage->second.size() / size_of(type);
  const Shape shape = checked_shape(integers(arguments.at(2)));
  Strides strides = integers(arguments.at(3));
  require(strides.size() == shape.size(), "it has {} sizes but {} strides", shape.size(), strides.size());
  auto* const start = const_cast<char*>(storage->second.data());
  if (shape.elements() == 0) return {start, type, shape};

  bool fits = offset >= 0 && offset < capacity;
  int64_t room = fits ? capacity - 1 - offset : 0;
  for (int axis = 0; axis < shape.rank() && fits; ++axis) {
    if (shape[axis] == 1) strides[axis] = 1;  // It is never stepped along, and may be anything.
    int64_t reach = 0;
    fits =
        strides[axis] >= 0 && !__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) && (room -= reach) >= 0;
  }
  require(fits, "shape {} at offset {} does not fit its storage of {} elements", shape, offset, capacity);
  return {start + offset * size_of(type), type, shape, {}, strides};
}

}  // namespace

struct TorchFile::Content {
  explicit Content(std::shared_ptr<Memory> bytes) : memory(std::move(bytes)) {
    refuse_lfs_pointer(memory->file.bytes());
    memory->file.bytes().starts_with("PK\3\4") ? read_archive() : read_legacy();
  }

  void read_archive() {
    const auto entries = read_zip(memory->file.bytes());
    Growth growth(memory->file);
    for (const auto& [name, entry] : entries) growth.add(entry.size);
    const auto main = std::ranges::find_if(
        entries, [](const auto& entry) { return entry.first.substr(entry.first.find('/') + 1) == "data.pkl"; });
    require(main != entries.end(), "not a PyTorch file: the zip archive has no data.pkl");
    const std::string folder(main->first.substr(0, main->first.find('/') + 1)), data = folder + "data/";
    require(!entries.contains(folder + "constants.pkl"), "is a TorchScript program; save its state_dict() instead");
    const auto order = entries.find(folder + "byteorder");
    require(order == entries.end() || memory->content(order->second) == "little", "big-endian files are not supported");

    ByteReader bytes(memory->content(main->second));
    pickle = std::make_unique<Pickle>(bytes);
    for (const auto& [name, entry] : entries)
      if (name.starts_with(data)) storages[name.substr(data.size())] = memory->content(entry);
  }

  void read_legacy() {
    constexpr std::string_view magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    ByteReader bytes(memory->file.bytes());
    require(bytes.rest().substr(0, 32).find(magic) != magic.npos, "not a file that torch.save wrote");
    for (int skipped = 0; skipped < 3; ++skipped) Pickle{bytes};  // Storages are little-endian on any system.
    pickle = std::make_unique<Pickle>(bytes);

    std::map<std::string_view, DType> types;
    for (const PickleValue& value : pickle->values())
      if (value.kind == Kind::reference && value.arguments->at(0).text == "storage")
        types[short_text(value.arguments->at(2))] = storage_type(*value.arguments);
    const Pickle keys(bytes);
    for (const PickleValue* key : keys.root().as_list()) {
      const auto type = types.find(short_text(*key));
      require(type != types.end(), "the pickle is damaged: a storage has no type");
      const uint64_t elements = Shape{bytes.little<int64_t>()}.elements();
      storages[type->first] = bytes.take(elements * size_of(type->second));
    }
  }

  /// The values from the root to the one at `keys`, or none if there is no such value.
  std::vector<const PickleValue*> follow(const Keys& keys) const {
    std::vector trail{&pickle->root()};
    for (const std::string& key : keys) {
      const PickleValue* next = trail.back()->find(key);
      if (!next) return {};
      trail.push_back(next);
    }
    return trail;
  }

  std::vector<const PickleValue*> trail_to(const Keys& keys) const {
    auto trail = follow(keys);
    require(!trail.empty(), "has no entry '{}'", fmt::join(keys, "."));
    return trail;
  }

  std::shared_ptr<Memory> memory;
  std::unique_ptr<Pickle> pickle;
  Storages storages;
};

TorchFile::TorchFile(const std::filesystem::path& path) : path_(path) {
  auto memory = std::make_shared<Memory>(path);
  content_ = within(path.native(), [&] { return std::make_shared<Content>(std::move(memory)); });
}

bool TorchFile::contains(const Keys& keys) const {
  const auto trail = content_->follow(keys);
  return !trail.empty() && trail.back()->kind != Kind::none;
}

Tensors TorchFile::tensors(const Keys& keys) const {
  return within(path_.native(), [&] {
    const PickleValue& dictionary = *content_->trail_to(keys).back();
    require(dictionary.keyed, "holds {}, not a state_dict()",
            dictionary.name().empty() ? "a plain value" : excerpt(dictionary.name()));
    Tensors tensors;
    Growth growth(content_->memory->file);
    for (size_t i = 0, count = 0; i < dictionary.items.size(); i += 2) {
      const PickleValue& value = *dictionary.items[i + 1];
      if (!value.is_tensor()) continue;
      require_tensor_count(++count);
      const std::string name(short_text(*dictionary.items[i]));
      within("tensor '" + name + "'", [&] { tensors[name] = {locate(value, content_->storages), content_->memory}; });
      growth.add(tensors[name].bytes());
    }
    return tensors;
  });
}

Json TorchFile::json(const Keys& keys) const {
  return within(path_.native(), [&] { return content_->pickle->json(content_->trail_to(keys)); });
}

}  // namespace weft
