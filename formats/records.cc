// Lines become a record in three steps: find the format or the header, gather the fields, and check them.
#include "weft/formats/records.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "weft/formats/ascii.h"
#include "weft/formats/line_reader.h"
#include "weft/formats/record_fields.h"
#include "weft/formats/table.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using State = RowSplitter::State;

constexpr int max_title_lines = 20;
constexpr size_t max_readings = 16;  // Of the average line, and beyond a first `free_bytes`.
constexpr size_t free_bytes = 1 << 20;

bool is_blank(std::string_view text) { return trim(text).empty(); }
bool is_table(std::optional<RecordFormat> format) { return format == RecordFormat::csv || format == RecordFormat::tsv; }

}  // namespace

/// Takes one line at a time, and so can stop wherever the input does.
class RecordReader::Parser {
 public:
  Parser(const fs::path& path, std::optional<RecordFormat> format, RecordSchema schema)
      : lines_(path, is_table(format)), fields_(std::move(schema), folder_of_records(path)), format_(format) {}

  const std::string& name() const { return lines_.name(); }
  std::optional<Record> take() { return std::exchange(record_, std::nullopt); }

  /// Whether a record is ready to take, or the input has ended.
  bool advance(bool wait) {
    while (!record_) {
      if (std::optional<Line> line = lines_.next(wait)) {
        consume(std::move(*line));
      } else if (!lines_.at_end()) {
        return false;
      } else if (!row_lines_.empty()) {
        abandon_row("a quote is never closed");
      } else {
        if (saw_title_ && columns_.empty()) fail_without_header();
        break;
      }
    }
    return true;
  }

 private:
  void consume(Line line) {
    if (!format_) format_ = fields_.is_json_record(line.text) ? RecordFormat::jsonl : RecordFormat::text;
    if (format_ == RecordFormat::text) {
      emit(line.number, [&](Record& record) {
        require_utf8(line.text);
        record.text = std::move(line.text);
      });
    } else if (row_lines_.empty() && is_blank(line.text)) {
      return;
    } else if (format_ == RecordFormat::jsonl) {
      // Each line of an indented document would fail, and none would say why.
      const std::string_view text = trim(line.text);
      require(std::exchange(saw_json_, true) || (text != "{" && !text.starts_with('[')),
              "{}:{}: expected JSON Lines, one object on each line; `jq -c '.[]'` makes them of a list", name(),
              line.number);
      emit(line.number, [&](Record& record) { fields_.read_json(line.text, record); });
    } else if (columns_.empty()) {
      seek_header(line);
    } else {
      continue_row(std::move(line));
    }
  }

  /// Makes the record of `line`. An Error from `build` spoils only that record.
  template <class Build>
  void emit(int64_t line, const Build& build) {
    try {
      build(record_.emplace(Record{line}));
    } catch (const Error& error) {
      record_ = {.line = line, .error = fmt::format("{}:{}: {}", name(), line, error.what())};
    }
  }

  /// The header is the first line that names an input, and its delimiter is the one under which it does.
  void seek_header(const Line& line) {
    for (const char delimiter : std::string_view(format_ == RecordFormat::csv ? ",;\t|" : "\t,;|")) {
      RowSplitter header(delimiter);
      const State state = header.add_line(line.text);
      require(state != State::too_wide, "{}:{}: the table has more than {} columns", name(), line.number, max_columns);
      if (state != State::complete) continue;
      std::vector<std::string>& cells = header.cells();
      // Unnamed columns at the end may be left out of rows.
      needed_cells_ = cells.rend() - std::find_if_not(cells.rbegin(), cells.rend(), is_blank);
      padded_ = cells.size() > 1 &&
                std::all_of(cells.begin() + 1, cells.end(), [](auto& cell) { return cell.starts_with(' '); });
      columns_ = within(fmt::format("{}:{}", name(), line.number), [&] { return fields_.columns(cells); });
      if (columns_.empty()) continue;
      delimiter_ = delimiter;
      return;
    }
    saw_title_ = true;
    if (line.number > max_title_lines) fail_without_header();
  }

  [[noreturn]] void fail_without_header() const {
    fail("{}: the table has no header that names a column {}", name(), fields_.inputs());
  }

  void continue_row(Line line) {
    if (row_lines_.empty()) {
      row_ = RowSplitter(delimiter_);
      row_bytes_ = 0;
    }
    const State state = row_.add_line(line.text);
    row_bytes_ += count_reading(line);
    row_lines_.push_back(std::move(line));
    if (state == State::complete) return finish_row();
    if (state == State::too_wide) return abandon_row(fmt::format("the row has more than {} cells", max_columns));
    if (state == State::stray_quote)
      return abandon_row("text follows a closing quote; write a quote inside quotes twice");
    if (row_.cells().size() > columns_.size() || row_bytes_ > max_line_bytes) abandon_row("a quote is never closed");
  }

  /// Returns the memory of `line`. Rows that each swallow the next could make the time quadratic, and end the file.
  size_t count_reading(const Line& line) {
    const size_t bytes = line.text.size() + sizeof line;
    if (line.number > newest_line_) newest_line_ = line.number, file_bytes_ += bytes;
    require((read_bytes_ += bytes) <= free_bytes + max_readings * file_bytes_,
            "{}:{}: so many quotes are out of place that the rows cannot be told apart", name(), line.number);
    return bytes;
  }

  /// Gives up on the first line of a badly quoted row. The lines that its quote swallowed are read again.
  void abandon_row(std::string_view cause) {
    for (; row_lines_.size() > 1; row_lines_.pop_back()) lines_.put_back(std::move(row_lines_.back()));
    if (delimiter_ == '\t') {  // Many TSV files do not quote at all.
      row_ = RowSplitter(delimiter_, false);
      if (row_.add_line(row_lines_[0].text) == State::complete) return finish_row();
    }
    emit(row_lines_[0].number, [&](Record&) { fail("{}", cause); });
    row_lines_.clear();
  }

  void finish_row() {
    const std::vector<Line> lines = std::exchange(row_lines_, {});
    std::vector<std::string>& cells = row_.cells();
    // Spreadsheets write an empty row as bare delimiters. An empty text of its own is written "".
    if (std::ranges::all_of(cells, is_blank) && (cells.size() > 1 || lines[0].text.find('"') == std::string::npos))
      return;
    emit(lines[0].number, [&](Record& record) {
      for (const Line& line : lines) require_utf8(line.text);
      while (cells.size() > columns_.size() && is_blank(cells.back())) cells.pop_back();
      require(cells.size() >= needed_cells_ && cells.size() <= columns_.size(),
              "the row has {} cells, but the header has {}{}", cells.size(), needed_cells_,
              cells.size() > columns_.size() ? "; quote a cell that holds the delimiter" : "");
      for (size_t i = 1; padded_ && i < cells.size(); ++i) cells[i].erase(0, cells[i].find_first_not_of(' '));
      fields_.read_row(columns_, cells, record);
    });
  }

  LineReader lines_;
  RecordFields fields_;
  std::optional<RecordFormat> format_;
  std::optional<Record> record_;
  bool saw_json_ = false, saw_title_ = false;

  std::vector<std::string> columns_;  // The member of each, or "".
  size_t needed_cells_ = 0;
  char delimiter_ = ',';
  bool padded_ = false;  // Whether the header has a space after each delimiter, as the rows then do.
  RowSplitter row_;
  std::vector<Line> row_lines_;  // Those of the unfinished row.
  size_t row_bytes_ = 0;
  size_t file_bytes_ = 0, read_bytes_ = 0;  // Of all rows so far: once each, and as often as they were read.
  int64_t newest_line_ = 0;
};

void require_utf8(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (int64_t at = 0, length = 0; at < std::ssize(text); at += length) {
    utf8proc_int32_t character = 0;
    length = bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, std::ssize(text) - at, &character);
    require(length > 0, "byte {} ({:#04x}) is not valid UTF-8; save the file as UTF-8", at + 1, bytes[at]);
  }
}

std::optional<RecordFormat> format_by_extension(const fs::path& path) {
  const std::string extension = ascii_lower(path.extension().native());
  if (extension.empty()) return std::nullopt;
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return RecordFormat::jsonl;
  return extension == ".csv" ? RecordFormat::csv : extension == ".tsv" ? RecordFormat::tsv : RecordFormat::text;
}

fs::path folder_of_records(const fs::path& path) {
  const fs::path folder = path.parent_path();
  return folder == "/dev" || folder == "/dev/fd" || folder == "/proc/self/fd" ? "" : folder;
}

RecordFormat parse_record_format(std::string_view name) {
  if (name == "text") return RecordFormat::text;
  if (name == "jsonl") return RecordFormat::jsonl;
  require(name == "csv" || name == "tsv", "unknown input format '{}'; use text, jsonl, csv or tsv", name);
  return name == "csv" ? RecordFormat::csv : RecordFormat::tsv;
}

RecordReader::RecordReader(const fs::path& path, std::optional<RecordFormat> format, RecordSchema schema)
    : parser_(std::make_unique<Parser>(path, format ? format : format_by_extension(path), std::move(schema))) {}

RecordReader::~RecordReader() = default;

std::optional<Record> RecordReader::next() {
  parser_->advance(true);
  return parser_->take();
}

bool RecordReader::ready() { return parser_->advance(false); }

const std::string& RecordReader::name() const { return parser_->name(); }

}  // namespace weft
