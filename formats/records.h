// The inputs of a command, streamed from text lines, JSON Lines, CSV or TSV.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// One input. Unless it has an `error`, it has `text`, `image`, `ids`, `features` or `words`.
struct Record {
  int64_t line = 0;  ///< Where it starts, counted from 1.
  std::optional<std::string> text, text_pair, target;
  std::optional<std::filesystem::path> image;  ///< A relative path is already joined to the file's folder.
  std::optional<std::vector<int32_t>> ids;     ///< The member "node" is read as one id.
  std::vector<std::vector<float>> features;    ///< Rows of one width.
  std::string error;  ///< "FILE:LINE: CAUSE" for a record that could not be read. Later ones still can be.

  // Only training asks for these. A label that is a number is held as its text.
  std::optional<std::vector<int32_t>> target_ids;
  std::optional<std::string> label;
  std::vector<std::string> words, labels, negatives;
};

/// Which members of a Record are read, and from which keys or columns.
struct RecordSchema {
  struct Field {
    std::string member;
    std::vector<std::string> names = {member};  ///< The first that a record has is used.
    bool required = false;
  };

  std::vector<Field> fields = {{"text"}, {"text_pair"}, {"target"}, {"image"}, {"ids"}, {"features"}};
  std::string advice;  ///< Ends the message about a field that is missing.
};

/// Throws with the place of the first byte that is not UTF-8.
void require_utf8(std::string_view text);

enum class RecordFormat { text, jsonl, csv, tsv };

RecordFormat parse_record_format(std::string_view name);
/// Nothing if `path` has no extension.
std::optional<RecordFormat> format_by_extension(const std::filesystem::path& path);

/// What relative paths in the file at `path` start from: its folder, or for a pipe the current one.
std::filesystem::path folder_of_records(const std::filesystem::path& path);

class RecordReader {
 public:
  /// "-" is standard input. With no `format`, the extension decides (.jsonl, .ndjson, .json, .csv, .tsv); any other
  /// is text. Input with no extension is JSON Lines if its first line is a JSON record, and else text.
  explicit RecordReader(const std::filesystem::path& path, std::optional<RecordFormat> format = {},
                        RecordSchema schema = {});
  ~RecordReader();

  /// The next record, or nothing at the end. It waits for no input beyond that record. Throws if the whole file is
  /// unusable, as with a wrong encoding or a table with no known column.
  std::optional<Record> next();

  /// Whether `next` would return without waiting for input.
  bool ready();

  /// The file's name as messages give it.
  const std::string& name() const;

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace weft
