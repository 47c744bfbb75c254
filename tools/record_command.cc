// Streams records through a subcommand, and prints its answers in their order.
#include "weft/tools/record_command.h"

#include <unistd.h>
#include <future>

#include "weft/formats/confinement.h"
#include "weft/tools/console.h"

namespace weft::tools {
namespace {

// Long records end a chunk early, so that memory does not follow the file.
constexpr size_t max_chunk_bytes = 16 << 20;
constexpr size_t bytes_per_write = 64 << 10;

size_t bytes_of(const Record& record) {
  size_t bytes = record.ids ? record.ids->size() * sizeof(int32_t) : 0;
  for (const auto* text : {&record.text, &record.text_pair, &record.target}) bytes += *text ? (*text)->size() : 0;
  constexpr size_t row_overhead = 3 * sizeof(void*);
  for (const std::vector<float>& row : record.features) bytes += row_overhead + row.size() * sizeof(float);
  return bytes;
}

// It waits for the first record only, so a writer who waits for an answer gets one.
std::vector<Record> read_chunk(RecordReader& reader, size_t limit) {
  std::vector<Record> records;
  for (size_t bytes = 0; records.empty() || (records.size() < limit && bytes < max_chunk_bytes && reader.ready());) {
    std::optional<Record> record = reader.next();
    if (!record) break;
    bytes += bytes_of(*record);
    records.push_back(std::move(*record));
  }
  return records;
}

}  // namespace

void RecordCommand::add_inputs(std::string help) {
  add("texts", texts_, std::move(help));
  add_file("--input", input_, "Streams text lines, JSON Lines, CSV or TSV; - is standard input");
  add("--input-format", "text|jsonl|csv|tsv", "By default, what the file's extension says",
      [&](std::string_view text) { input_format_ = parse_record_format(text); });
  add("--json", json_, "Prints one JSON object for each input");
}

void RecordCommand::add_images_within() {
  add_file("--images-within", images_within_, "Refuses an image that lies outside this folder").value_name = "FOLDER";
}

void RecordCommand::add_text_pair() {
  takes_pairs_ = true;
  add("--text-pair", text_pair_, "The second text of each input that has none");
}

void RecordCommand::add_target(std::string help) { add("--target", target_, std::move(help)); }

int RecordCommand::run() {
  require_usage(has_inputs(), "there is no input: give it as arguments, or with --input");
  require_usage(texts_.empty() || input_.empty(), "give the input as arguments or with --input, not both");
  if (input_.empty()) {
    std::vector<Record> records;
    for (const std::string& text : texts_) records.push_back({.line = std::ssize(records) + 1, .text = text});
    open();
    const Place place = [](int64_t number) { return fmt::format("input {}", number); };
    ThreadPool alone(1);
    print_answers(records, process(records, place), place, alone);
  } else {
    RecordReader reader(input_, input_format_);
    const Place place = [name = reader.name()](int64_t line) { return fmt::format("{}:{}", name, line); };
    const size_t limit = open();
    ThreadPool writers(model_options_.threads);
    std::future<void> printing;  // One chunk is printed while the next is answered.
    for (std::vector<Record> records; !(records = read_chunk(reader, limit)).empty();) {
      std::vector<Answer> answers = process(records, place);
      if (printing.valid()) printing.get();
      printing =
          std::async(std::launch::async, [&, records = std::move(records), answers = std::move(answers)]() mutable {
            print_answers(records, std::move(answers), place, writers);
            if (!isatty(STDOUT_FILENO)) show_status(fmt::format("{} inputs", tally_.inputs));
          });
      if (!reader.ready()) printing.get();
    }
    if (printing.valid()) printing.get();
    show_status("");
  }
  if (tally_.truncated)
    log(LogLevel::warning, fmt::format("{} of {} inputs were too long, and were cut", tally_.truncated, tally_.inputs));
  return tally_.failed ? 1 : 0;
}

std::optional<std::filesystem::path> RecordCommand::image_of(const Record& record) const {
  if (record.image || !record.text || record.text->empty()) return record.image;
  return (input_.empty() ? folder : folder_of_records(input_)) / *record.text;
}

std::vector<Answer> RecordCommand::process(std::span<Record> records, const Place& place) {
  std::vector<Record> sound;
  for (Record& record : records) {
    try {
      require(!record.text_pair || takes_pairs_, "{} takes no text_pair", name);
      if (const auto image = images_within_.empty() ? std::nullopt : image_of(record))
        require_image_within(*image, images_within_);
    } catch (const Error& error) {
      record.error = fmt::format("{}: {}", place(record.line), error.what());
    }
    if (!record.text_pair) record.text_pair = text_pair_;
    if (!record.target) record.target = target_;
    if (record.error.empty()) sound.push_back(std::exchange(record, {.line = record.line}));
  }
  return sound.empty() ? std::vector<Answer>() : answer(sound);
}

void RecordCommand::print_answers(std::span<Record> records, std::vector<Answer> answers, const Place& place,
                                  ThreadPool& pool) {
  pool.for_each(std::ssize(answers), [&](int64_t i) {
    if (answers[i].write_line) answers[i].line = std::exchange(answers[i].write_line, {})();
  });
  std::string lines;
  std::vector<std::string> notes;
  auto next = answers.begin();
  for (Record& record : records) {
    if (record.error.empty()) {
      const Answer& given = *next++;
      lines += given.line;
      tally_.truncated += given.truncated;
      if (!given.note.empty()) notes.push_back(fmt::format("{}: {}", place(record.line), given.note));
      if (!given.error.empty()) record.error = fmt::format("{}: {}", place(record.line), given.error);
    }
    if (!record.error.empty()) {
      ++tally_.failed;
      log_error(record.error);
      if (json_) lines += JsonLine().add("error", record.error).text();
      if (!json_ && has_one_argument()) return;
    }
    lines += '\n';
    if (lines.size() >= bytes_per_write) print(lines), lines.clear();
  }
  tally_.inputs += std::ssize(records);
  print(lines);
  for (const std::string& note : notes) log(LogLevel::info, note);
}

Inputs RecordCommand::to_inputs(std::span<Record> records, const Facts& facts) const {
  Inputs inputs;
  for (Record& record : records) {
    const auto image = facts.image ? image_of(record) : record.image;
    Input& input = inputs.emplace_back(Input{.text = std::move(record.text).value_or(""),
                                             .text_pair = std::move(record.text_pair),
                                             .ids = std::move(record.ids),
                                             .features = std::move(record.features)});
    if (image) input.image = *image;
  }
  return inputs;
}

std::string escape(std::string_view text) {
  constexpr std::string_view special = "\\\t\n\r", letters = "\\tnr";
  std::string escaped;
  for (const char character : text) {
    const size_t which = special.find(character);
    if (which != special.npos) escaped += '\\';
    escaped += which == special.npos ? character : letters[which];
  }
  return escaped;
}

std::vector<uint32_t> character_places(std::string_view text) {
  std::vector<uint32_t> places{0};
  for (const char byte : text) places.push_back(places.back() + ((byte & 0xc0) != 0x80));
  return places;
}

}  // namespace weft::tools
