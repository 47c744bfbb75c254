// A subcommand that answers each of its inputs with one line.
#pragma once

#include <span>

#include "weft/formats/records.h"
#include "weft/tools/json_line.h"
#include "weft/tools/model_command.h"

namespace weft::tools {

/// What is printed for one input.
struct Answer {
  std::string line;  ///< Without its line break.
  std::string error;
  std::string note;  ///< For the log.
  bool truncated = false;
  /// If set, it makes the line, on other threads and while the next chunk is answered.
  std::function<std::string()> write_line;
};

/// Inputs come from the arguments, or are streamed from a file in chunks. One that fails gets an empty line, or its
/// `error` in JSON, and the rest go on.
class RecordCommand : public ModelCommand {
 public:
  int run() override;

 protected:
  using ModelCommand::ModelCommand;

  /// Adds the positional texts, and the options for input and output.
  void add_inputs(std::string help);
  void add_images_within();
  void add_text_pair();
  void add_target(std::string help);

  /// Loads the model, and returns how many records to take at a time.
  virtual size_t open() = 0;
  /// One answer for each record. It may take their contents.
  virtual std::vector<Answer> answer(std::span<Record> records) = 0;

  bool has_inputs() const { return !texts_.empty() || !input_.empty(); }
  /// Whether the inputs are one argument, whose answer may then take several lines.
  bool has_one_argument() const { return texts_.size() == 1; }

  /// A text stands for a file where the model reads images.
  Inputs to_inputs(std::span<Record> records, const Facts& facts) const;

  /// What `plain()` returns, or the JSON that `fill(json)` makes.
  template <class Result, class Plain, class Fill>
  std::string line_for(const Result& result, const Plain& plain, const Fill& fill) const {
    if (!json_) return plain();
    JsonLine json;
    fill(json);
    if (result.truncated) json.add("truncated", true);
    return json.text();
  }

  /// Calls `plain(i)` or `fill(i, json)` for each of `results` that has no error.
  template <class Result, class Plain, class Fill>
  std::vector<Answer> format(ThreadPool& pool, const std::vector<Result>& results, const Plain& plain,
                             const Fill& fill) const {
    std::vector<Answer> answers(results.size());
    pool.for_each(std::ssize(results), [&](int64_t i) {
      Answer& answer = answers[i];
      answer = {.error = results[i].error, .truncated = results[i].truncated};
      if (answer.error.empty())
        answer.line = line_for(
            results[i], [&] { return plain(i); }, [&](JsonLine& json) { fill(i, json); });
    });
    return answers;
  }

  bool json_ = false;

 private:
  struct Tally {
    int64_t inputs = 0, failed = 0, truncated = 0;
  };

  /// Names an input by its line or number.
  using Place = std::function<std::string(int64_t)>;

  /// The file that `record` names, if the model reads images.
  std::optional<std::filesystem::path> image_of(const Record& record) const;
  /// The answers of the records that have no error. Those keep only their line.
  std::vector<Answer> process(std::span<Record> records, const Place& place);
  void print_answers(std::span<Record> records, std::vector<Answer> answers, const Place& place, ThreadPool& pool);

  std::vector<std::string> texts_;
  std::filesystem::path input_, images_within_;
  std::optional<RecordFormat> input_format_;
  std::optional<std::string> text_pair_, target_;
  bool takes_pairs_ = false;
  Tally tally_;
};

/// `text` with its backslashes, tabs and line breaks written as `\\`, `\t`, `\n` and `\r`.
std::string escape(std::string_view text);

/// The place in characters, as Python counts them, of each place in bytes from 0 to the end of `text`.
std::vector<uint32_t> character_places(std::string_view text);

}  // namespace weft::tools
