// Follows numpy.lib.format: a magic string, a version, a Python dictionary as text, and the elements.
#include "weft/formats/npy.h"

#include <algorithm>
#include <charconv>

#include "weft/formats/ascii.h"
#include "weft/formats/byte_reader.h"
#include "weft/formats/checksum.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

/// The text from the value of `key` on.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::string label = fmt::format("'{}':", key);
  const size_t at = dictionary.find(label);
  require(at != dictionary.npos, "the array's header has no '{}'", key);
  return trim(dictionary.substr(at + label.size()));
}

/// Removes a number from the front of `text`.
int64_t take_size(std::string_view& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  require(error == std::errc() && size >= 0, "the array's header is damaged");
  text = {end, text.end()};
  return size;
}

/// The file, and the array that follows its colon.
std::pair<fs::path, std::string> split_name(const fs::path& path) {
  constexpr std::string_view mark = ".npz:";
  const std::string name = path.filename();
  const size_t at = ascii_lower(name).rfind(mark);
  if (std::error_code ignored; at == name.npos || fs::exists(path, ignored)) return {path, ""};
  return {path.parent_path() / name.substr(0, at + mark.size() - 1), name.substr(at + mark.size())};
}

/// An unsigned type is read as the signed one of its size.
DType type_of(const NpyHeader& header) {
  using enum DType;
  if (header.size == 1 && (header.kind == 'b' || header.kind == 'u')) return header.kind == 'b' ? boolean : u8;
  const bool is_whole = header.kind == 'i' || header.kind == 'u';
  for (const DType type : {f16, f32, f64, i8, i16, i32, i64})
    if (size_of(type) == header.size && (is_float(type) ? header.kind == 'f' : is_whole)) return type;
  fail("the array holds '{}{}', not numbers of a type that Weft reads", header.kind, header.size);
}

Tensor without_sign(const Tensor& stored) {
  Tensor wide = Tensor::copy_of(stored, i64);
  const uint64_t bits = UINT64_MAX >> (64 - 8 * size_of(stored.dtype));
  for (int64_t& value : wide.span<int64_t>()) {
    value = static_cast<int64_t>(value & bits);
    require(value >= 0, "the array holds {}, and Weft reads numbers below 2^63", static_cast<uint64_t>(value));
  }
  return wide;
}

std::string_view text_of(const Tensor& bytes) { return {static_cast<const char*>(bytes.data), bytes.bytes()}; }

}  // namespace

NpyHeader::NpyHeader(std::string_view bytes) {
  require(bytes.starts_with(npy_magic), "is not a NumPy array");
  ByteReader reader(bytes, npy_magic.size());
  const int version = reader.take(2)[0];
  require(version >= 1 && version <= 3, "is a NumPy array of version {}, and Weft reads 1 to 3", version);
  const std::string_view dictionary = reader.take(version == 1 ? reader.little<uint16_t>() : reader.little<uint32_t>());
  start = bytes.size() - reader.rest().size();

  std::string_view type = value_of(dictionary, "descr");
  require(type.size() > 3 && type[0] == '\'' && type[2] != 'O',
          "the array holds Python objects or records; save plain numbers, or use scipy.sparse.save_npz");
  require(type[1] != '>', "the array is big-endian; save it with little-endian numbers");
  kind = type[2];
  type.remove_prefix(3);
  size = take_size(type);
  fortran_order = value_of(dictionary, "fortran_order").starts_with("True");

  std::string_view sizes = value_of(dictionary, "shape");
  sizes = sizes.substr(0, sizes.find(')'));
  while (!(sizes = trim(sizes, "(, L")).empty()) shape.push_back(take_size(sizes));
  shape = checked_shape(std::move(shape));
}

bool is_array_file(const fs::path& path) {
  const std::string extension = ascii_lower(split_name(path).first.extension().native());
  return extension == ".npy" || extension == ".npz";
}

bool may_hold_several_arrays(const fs::path& path) { return ascii_lower(path.extension().native()) == ".npz"; }

ArrayFile::ArrayFile(const fs::path& path, int threads) : threads_(threads) {
  const auto [file, chosen] = split_name(path);
  file_ = std::make_shared<MappedFile>(file);
  within(file.native(), [&, &chosen = chosen] {
    const std::string_view bytes = file_->bytes();
    refuse_lfs_pointer(bytes);
    if (bytes.starts_with(npy_magic)) return void(entries_[""] = {bytes});
    require(bytes.starts_with("PK"), "is neither a NumPy array nor an archive of them");
    for (const auto& [name, entry] : read_zip(bytes))
      if (name.ends_with(".npy")) entries_.emplace(name.substr(0, name.rfind('.')), entry);
    if (chosen.empty()) return;
    require(contains(chosen), "has no array '{}', but {}", chosen, fmt::join(names(), ", "));
    entries_ = {{"", entries_.at(chosen)}};
  });
}

std::vector<std::string> ArrayFile::names() const {
  std::vector<std::string> all;
  for (const auto& [name, entry] : entries_) all.push_back(name);
  return all;
}

Tensor ArrayFile::content(const std::string& name) const {
  require(contains(name), "has no array '{}'", name);
  const ZipEntry& entry = entries_.at(name);
  const auto bytes_at = [&](std::string_view bytes, std::shared_ptr<const void> owner) {
    require(file_->bytes().starts_with(npy_magic) ||
                checksum_in_parallel(std::as_bytes(std::span(bytes)), threads_) == entry.checksum,
            "the archive is damaged: an array does not match its checksum");
    return Tensor({const_cast<char*>(bytes.data()), DType::u8, {std::ssize(bytes)}}, std::move(owner));
  };
  if (!entry.deflated) return bytes_at(entry.stored, file_);
  const auto inflated = std::make_shared<std::string>(entry.inflate());
  return bytes_at(*inflated, inflated);
}

Tensor ArrayFile::at(const std::string& name) const {
  const auto bytes = std::make_shared<Tensor>(content(name));
  return within(name, [&] {
    const NpyHeader header(text_of(*bytes));
    TensorView view{nullptr, type_of(header), header.shape};
    view.data = const_cast<char*>(ByteReader(text_of(*bytes), header.start).take(view.bytes()).data());
    if (header.fortran_order) {
      view.strides = row_major_strides({header.shape.rbegin(), header.shape.rend()});
      std::ranges::reverse(view.strides);
    }
    const Tensor stored(view, bytes);
    return header.kind == 'u' && header.size > 1 ? without_sign(stored) : stored;
  });
}

std::string ArrayFile::word(const std::string& name) const {
  const Tensor bytes = content(name);
  const NpyHeader header(text_of(bytes));
  require((header.kind == 'S' || header.kind == 'U') && header.shape.empty(), "the array '{}' is not a word", name);
  std::string letters(text_of(bytes).substr(header.start, 64));
  std::erase(letters, '\0');
  return letters;
}

}  // namespace weft
