// Gives the keys of a JSON line, or the cells of a row, their meaning.
#pragma once

#include <span>

#include "weft/formats/json_fwd.h"
#include "weft/formats/records.h"

namespace weft {

class RecordFields {
 public:
  /// Relative paths of images start from `folder`.
  RecordFields(RecordSchema schema, std::filesystem::path folder);

  bool is_json_record(std::string_view line) const;
  void read_json(std::string_view line, Record& record) const;

  /// The member that each cell of `header` stands for, or "". Empty if none of them is an input.
  std::vector<std::string> columns(std::span<const std::string> header) const;
  void read_row(std::span<const std::string> columns, std::span<std::string> cells, Record& record) const;

  /// The names of the inputs, for a message about their absence.
  std::string inputs() const;

 private:
  std::vector<std::string> members(std::span<const std::string> names, bool are_columns) const;
  Json json_fields(std::string_view line) const;
  void fill(Record& record, const Json& fields) const;

  RecordSchema schema_;
  std::filesystem::path folder_;
};

}  // namespace weft
