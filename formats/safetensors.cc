// The layout: the header's length in 8 bytes, the header as JSON, and then the tensors' bytes with no gaps.
#include "weft/formats/safetensors.h"

#include <algorithm>
#include <array>

#include "weft/formats/byte_reader.h"
#include "weft/formats/file.h"
#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"

namespace weft {
namespace {

constexpr uint64_t max_header_bytes = 100'000'000;  // The format's own limit.
constexpr std::string_view metadata_key = "__metadata__";

struct TypeName {
  DType type;
  std::string_view name;
};
constexpr auto type_names = std::to_array<TypeName>({{f32, "F32"},
                                                     {f16, "F16"},
                                                     {bf16, "BF16"},
                                                     {DType::f64, "F64"},
                                                     {i64, "I64"},
                                                     {i32, "I32"},
                                                     {DType::i16, "I16"},
                                                     {DType::i8, "I8"},
                                                     {DType::u8, "U8"},
                                                     {DType::boolean, "BOOL"}});

TensorView locate(const Json& entry, std::string_view data) {
  const auto name = field<std::string>(entry, "dtype");
  const auto* type = std::ranges::find(type_names, name, &TypeName::name);
  if (type == type_names.end()) fail("the type {} is not supported", excerpt(name));
  const Shape shape = checked_shape(field<std::vector<int64_t>>(entry, "shape"));
  const auto offsets = field<std::vector<uint64_t>>(entry, "data_offsets");
  require(offsets.size() == 2 && offsets[0] <= offsets[1], "data_offsets must be a start and an end");
  const uint64_t bytes = shape.elements() * size_of(type->type);
  require(offsets[1] - offsets[0] == bytes, "{} {} takes {} bytes, but its offsets span {}", type->type, shape, bytes,
          offsets[1] - offsets[0]);
  require(offsets[1] <= data.size(), "the file is cut short: the data ends {} bytes too soon",
          offsets[1] - data.size());
  return {const_cast<char*>(data.data()) + offsets[0], type->type, shape};
}

void require_exact_cover(const Tensors& tensors, std::string_view data) {
  std::vector<std::tuple<size_t, size_t, std::string_view>> ranges;
  for (const auto& [name, tensor] : tensors)
    ranges.emplace_back(static_cast<const char*>(tensor.data) - data.data(), tensor.bytes(), name);
  std::ranges::sort(ranges);
  size_t end = 0;
  for (const auto& [start, bytes, name] : ranges) {
    require(start == end, "tensor '{}' {} the one before it", name, start < end ? "overlaps" : "leaves a gap after");
    end += bytes;
  }
  require(end == data.size(), "{} bytes follow the last tensor", data.size() - end);
}

}  // namespace

Tensors read_safetensors(const std::filesystem::path& path, Metadata* metadata) {
  const auto file = std::make_shared<const MappedFile>(path);
  return within(path.native(), [&] {
    refuse_lfs_pointer(file->bytes());
    ByteReader reader(file->bytes());
    const auto header_bytes = reader.little<uint64_t>();
    require(header_bytes <= max_header_bytes, "not a safetensors file: it claims a header of {} bytes", header_bytes);
    const Json header = within("header", [&] { return parse_json(reader.take(header_bytes)); });

    Metadata texts;
    if (const Json* entries = find_field(header, metadata_key)) {
      require(entries->is_object(), "{} must be an object", metadata_key);
      for (const auto& entry : entries->items())
        texts[entry.key()] = within(metadata_key, [&] { return field<std::string>(*entries, entry.key()); });
    }
    require_tensor_count(header.size() - header.count(metadata_key));
    Tensors tensors;
    for (const auto& entry : header.items()) {
      if (entry.key() == metadata_key) continue;
      within(fmt::format("tensor '{}'", checked_name(entry.key())),
             [&] { tensors.try_emplace(entry.key(), locate(entry.value(), reader.rest()), file); });
    }
    require_exact_cover(tensors, reader.rest());
    if (metadata) *metadata = std::move(texts);
    return tensors;
  });
}

void write_safetensors(const std::filesystem::path& path, const Tensors& tensors, const Metadata& metadata,
                       bool overwrite) {
  within(path.native(), [&] {  // Nothing is written that would not be read.
    require_tensor_count(tensors.size());
    for (const auto& [name, tensor] : tensors) checked_name(name), checked_shape(tensor.shape);
  });
  // With the widest types first, and the header padded, every tensor is aligned.
  std::vector<const Tensors::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(), [](const auto* entry) { return size_of(entry->second.dtype); });

  Json entries = Json::object();
  if (!metadata.empty()) entries[metadata_key] = metadata;
  size_t offset = 0;
  for (const auto* entry : order) {
    const auto& [name, tensor] = *entry;
    require(name != metadata_key, "{}: a tensor cannot be named {}", path, name);
    require(tensor.data || tensor.elements() == 0, "{}: tensor '{}' has no data", path, name);
    entries[name] = {{"dtype", std::ranges::find(type_names, tensor.dtype, &TypeName::type)->name},
                     {"shape", std::vector<int64_t>(tensor.shape)},
                     {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
  }
  std::string header;
  try {
    header = entries.dump();
  } catch (const Json::exception&) {
    fail("{}: names and metadata must be valid UTF-8", path);
  }
  const uint64_t header_bytes = round_up(std::ssize(header), sizeof(uint64_t));
  require(header_bytes <= max_header_bytes, "{}: the header would take {} bytes, and the limit is {}", path,
          header_bytes, max_header_bytes);
  header.resize(header_bytes, ' ');

  write_atomically(path, overwrite, [&](const File& file) {
    file.write({reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes});
    file.write(header);
    for (const auto* entry : order) {
      Tensor tensor = entry->second;
      if (tensor.device.is_cuda() || !tensor.contiguous()) tensor = Tensor::copy_of(tensor, tensor.dtype);
      file.write({static_cast<const char*>(tensor.data), tensor.bytes()});
    }
  });
}

}  // namespace weft
