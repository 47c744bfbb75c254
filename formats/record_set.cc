// Walks each kind of source, and spools its records as CBOR.
#include "weft/formats/record_set.h"

#include <algorithm>

#include "weft/formats/ascii.h"
#include "weft/formats/file.h"
#include "weft/formats/folder.h"
#include "weft/formats/json.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Sink = std::function<void(const Record&)>;

void read_aligned(const DataSource& source, const Sink& sink) {
  RecordReader sources(source.path, RecordFormat::text), targets(source.target, RecordFormat::text);
  int64_t source_lines = 0, target_lines = 0;
  bool has_surplus = false;  // Blank lines at the end of one file are none.
  while (true) {
    std::optional<Record> record = sources.next(), target = targets.next();
    if (!record && !target) break;
    source_lines += record.has_value();
    target_lines += target.has_value();
    if (!record || !target) {
      has_surplus |= !trim((record ? record : target).value().text.value_or("?")).empty();
      continue;
    }
    record->target = std::move(target->text);
    sink(target->error.empty() ? *record : *target);
  }
  require(!has_surplus, "{} has {} lines, but {} has {}; aligned files must have equally many", source.path,
          source_lines, source.target, target_lines);
}

/// Hidden ones, and those of archivers, are left out.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const std::string& name : names_in(folder))
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(without_final_slash(folder) / name);
  return entries;
}

/// Formats that Weft cannot decode count too, so that they are reported and not passed over.
bool is_image(const fs::path& file) {
  constexpr std::array extensions{".jpg", ".jpeg", ".png", ".bmp", ".gif",  ".webp",
                                  ".tif", ".tiff", ".ppm", ".pgm", ".heic", ".avif"};
  return std::ranges::count(extensions, ascii_lower(file.extension().native())) > 0;
}

void read_images(const fs::path& folder, const std::string& label, const Sink& sink) {
  for (const fs::path& entry : entries_of(folder)) {
    std::error_code ignored;
    if (is_image(entry)) {
      sink({.image = entry, .label = label});
    } else if (fs::is_directory(fs::symlink_status(entry, ignored))) {  // A link could lead in a circle.
      read_images(entry, label, sink);
    }
  }
}

void read_classes(const fs::path& folder, const Sink& sink) {
  for (const fs::path& entry : entries_of(folder)) {
    std::error_code ignored;
    if (fs::is_directory(entry, ignored)) {
      within(entry.native() + ": the name is a label", [&] { require_utf8(entry.filename().native()); });
      read_images(entry, entry.filename(), sink);
    } else if (is_image(entry)) {
      sink({.error = entry.native() + ": has no label; put each image in a subfolder that is named for its class"});
    }
  }
}

/// Calls `visit` on each member but the image, whose path is no JSON value.
template <class R, class Visit>
void for_members(R& record, Visit visit) {
  std::apply([&](auto&... members) { (visit(members), ...); },
             std::tie(record.line, record.text, record.text_pair, record.target, record.ids, record.error,
                      record.target_ids, record.label, record.words, record.labels, record.negatives, record.features));
}

template <class T>
Json packed(const T& value) {
  return value;
}
template <class T>
Json packed(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
void unpack(const Json& value, T& into) {
  value.get_to(into);
}
template <class T>
void unpack(const Json& value, std::optional<T>& into) {
  if (!value.is_null()) value.get_to(into.emplace());
}

}  // namespace

RecordSet::RecordSet(const DataSource& source, const RecordSchema& schema, const Sink& visit) {
  const Sink keep = [&](const Record& record) {
    visit(record);
    Json members = Json::array({record.image.value_or("").native()});
    for_members(record, [&](const auto& member) { members.push_back(packed(member)); });
    std::string bytes;
    Json::to_cbor(members, bytes);
    spool_.append(bytes);
    ends_.push_back(spool_.size());
  };
  if (std::error_code ignored; !source.target.empty()) {
    read_aligned(source, keep);
  } else if (fs::is_directory(source.path, ignored)) {
    read_classes(source.path, keep);
  } else {
    RecordReader reader(source.path, {}, schema);
    while (const std::optional<Record> record = reader.next()) keep(*record);
  }
  spool_.flush();
}

Record RecordSet::at(int64_t index) const {
  std::string bytes(ends_[index + 1] - ends_[index], '\0');
  spool_.read(ends_[index], std::as_writable_bytes(std::span(bytes)));
  const Json members = Json::from_cbor(bytes);
  Record record;
  if (const auto image = as<std::string>(members[0]); !image.empty()) record.image = image;
  for_members(record, [next = members.begin() + 1](auto& member) mutable { unpack(*next++, member); });
  return record;
}

}  // namespace weft
