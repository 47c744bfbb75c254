// Follows PKWARE's APPNOTE: an end record leads to the central directory, whose records lead to the entries.
#include "weft/formats/zip.h"

#include <zlib.h>

#include <algorithm>
#include <memory>

#include "weft/formats/byte_reader.h"

namespace weft {
namespace {

constexpr uint32_t see_zip64 = 0xffffffff;  // In a 32-bit field: the true value is in a ZIP64 record.

/// A reader just past the signature of the record at `offset`.
ByteReader open_record(std::string_view bytes, uint64_t offset, std::string_view signature) {
  ByteReader record(bytes, offset);
  require(record.take(signature.size()) == signature, "the zip archive is damaged");
  return record;
}

/// The bytes of the central directory.
std::string_view find_directory(std::string_view archive) {
  constexpr size_t end_bytes = 22, max_comment_bytes = 0xffff, locator_bytes = 20;
  const size_t tail = archive.size() - std::min(archive.size(), end_bytes + max_comment_bytes);
  const size_t found = archive.substr(tail).rfind("PK\5\6");
  require(found != archive.npos, "the file is cut short: the zip archive's directory is missing");
  const size_t end = tail + found;

  ByteReader record(archive, end + 12);
  uint64_t size = record.little<uint32_t>(), offset = record.little<uint32_t>();
  if (end >= locator_bytes && archive.substr(end - locator_bytes).starts_with("PK\6\7")) {
    record = open_record(archive, ByteReader(archive, end - locator_bytes + 8).little<uint64_t>(), "PK\6\6");
    record.take(36);  // Its own size, versions, disks and counts.
    size = record.little<uint64_t>();
    offset = record.little<uint64_t>();
  }
  return ByteReader(archive, offset).take(size);
}

/// Replaces those of `fields` that overflowed with their values in a record's ZIP64 extension.
void widen(ByteReader extensions, std::initializer_list<uint64_t*> fields) {
  while (extensions.rest().size() >= 4) {
    const auto tag = extensions.little<uint16_t>();
    ByteReader extension(extensions.take(extensions.little<uint16_t>()));
    for (uint64_t* field : fields)
      if (tag == 1 && *field == see_zip64) *field = extension.little<uint64_t>();
  }
}

}  // namespace

std::map<std::string_view, ZipEntry> read_zip(std::string_view archive) {
  std::map<std::string_view, ZipEntry> entries;
  uint64_t total_bytes = 0;
  for (ByteReader record(find_directory(archive)); !record.rest().empty();) {
    record = open_record(record.rest(), 0, "PK\1\2");
    record.take(4);  // Versions.
    const auto flags = record.little<uint16_t>(), method = record.little<uint16_t>();
    record.take(4);  // Time.
    const auto checksum = record.little<uint32_t>();
    uint64_t stored_size = record.little<uint32_t>(), size = record.little<uint32_t>();
    const auto name_bytes = record.little<uint16_t>(), extension_bytes = record.little<uint16_t>(),
               comment_bytes = record.little<uint16_t>();
    record.take(8);  // Disk and attributes.
    uint64_t offset = record.little<uint32_t>();
    const std::string_view name = record.take(name_bytes);
    widen(ByteReader(record.take(extension_bytes)), {&size, &stored_size, &offset});
    record.take(comment_bytes);
    require(!(flags & 1) && (method == 0 || method == Z_DEFLATED),
            "a zip entry is encrypted, or compressed by other means than deflate");

    // The entry's own header has other extensions: PyTorch aligns the data with them.
    ByteReader local = open_record(archive, offset, "PK\3\4");
    local.take(22);
    const size_t skipped = local.little<uint16_t>();
    local.take(skipped + local.little<uint16_t>());
    entries[name] = {local.take(stored_size), method == Z_DEFLATED, size, checksum};
    require((total_bytes += stored_size) <= archive.size(), "the zip archive's entries overlap");
  }
  return entries;
}

std::string ZipEntry::inflate() const {
  z_stream stream{};
  require(inflateInit2(&stream, -MAX_WBITS) == Z_OK, "zlib could not start");
  const std::unique_ptr<z_stream, int (*)(z_streamp)> release(&stream, inflateEnd);

  constexpr uint64_t best_ratio = 1032, step = 1 << 18;
  require(size / best_ratio <= stored.size(), "a compressed zip entry is damaged");
  // Only what really comes out is touched. One byte more than the archive claims shows whether it lied.
  std::string content;
  try {
    content.reserve(size + 1);
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(fmt::format("there is no memory for a zip entry of {} bytes", size));
  }
  int status = Z_OK;
  while (status == Z_OK && stream.total_out <= size) {
    content.resize(std::min(stream.total_out + step, size + 1));
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(stored.data())) + stream.total_in;
    stream.avail_in = std::min(step, stored.size() - stream.total_in);
    stream.next_out = reinterpret_cast<Bytef*>(content.data()) + stream.total_out;
    stream.avail_out = content.size() - stream.total_out;
    status = ::inflate(&stream, Z_NO_FLUSH);
  }
  require(status == Z_STREAM_END && stream.total_out == size, "a compressed zip entry is damaged");
  content.resize(size);
  return content;
}

}  // namespace weft
