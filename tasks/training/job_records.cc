// Which fields each task reads from a record, and what its labels stand for.
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "weft/formats/ascii.h"
#include "weft/formats/confinement.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/runtime/spelling.h"
#include "weft/tasks/training/job_examples.h"

namespace weft {
namespace {

using Field = RecordSchema::Field;

constexpr size_t max_labels = 100'000;
constexpr int64_t records_between_news = 1 << 14;

std::vector<Field> fields_of(Task task) {
  const Field ids{"ids"}, features{"features"}, target_ids{"target_ids"},
      label{"label", {"label", "labels", "score"}, true};
  switch (task) {
    case Task::causal_lm: return {{"text", {"text", "prompt"}}, ids, {"target", {"target", "completion"}}, target_ids};
    case Task::masked_lm: return {{"text"}, {"text_pair"}, ids};
    case Task::seq2seq: return {{"text", {"text", "source"}}, ids, {"target"}, target_ids};
    case Task::classification:
      return {
          {"text", {"text", "sentence", "sentence1"}}, {"text_pair", {"text_pair", "sentence2"}}, ids, features, label};
    case Task::token_classification:
      return {{"words", {"tokens", "words", "text"}},
              ids,
              features,
              {"labels", {"labels", "ner_tags", "tags", "label"}, true}};
    case Task::image_classification: return {{"image"}, label};
    case Task::node_classification: return {{"node", {"node", "node_id", "id"}}, label};
    case Task::embedding:
      return {{"text", {"text", "anchor", "query"}},
              ids,
              {"target", {"text_pair", "target", "positive"}},
              target_ids,
              {"negatives", {"negative", "negatives"}}};
  }
  fail("unknown task");
}

RecordSchema schema_of(const TrainingJob& job) {
  RecordSchema schema{fields_of(job.training.task.value()), "; the job's `columns` can give the data's own name"};
  std::vector<std::string> known;
  for (const Field& field : schema.fields) known.push_back(field.names[0]);
  for (const auto& [key, name] : job.columns) {
    const auto field =
        std::ranges::find_if(schema.fields, [&key = key](const Field& f) { return std::ranges::count(f.names, key); });
    require(field != schema.fields.end(), "columns: {} reads {}, not '{}'", *job.training.task, fmt::join(known, ", "),
            key);
    *field = {field->member, {name}, true};
  }
  return schema;
}

std::optional<double> finite_number_in(std::string_view text) {
  const std::optional<double> value = number_in(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

/// Data frames and spreadsheets write the class 1 as 1.0 too.
std::string plain_label(const std::string& label) {
  const std::optional<int32_t> number = whole_number_in(label);
  return number && label.find_first_of(".eE") != label.npos ? std::to_string(*number) : label;
}

/// Without its letter case, its Unicode form, and a full stop at an end. For a whole number, its value.
std::string essence(const std::string& label) {
  if (const std::optional<int32_t> number = whole_number_in(label)) return std::to_string(*number);
  const std::unique_ptr<void, void (*)(void*)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(label.c_str())), std::free);
  if (!folded) throw_out_of_memory();  // Its reader has found it to be UTF-8.
  return std::string(trim(static_cast<const char*>(folded.get()), "."));
}

bool is_blank(const Input& input) {
  if (input.ids) return input.ids->empty();
  if (!input.features.empty()) return false;
  return !input.image && trim(input.text).empty() && trim(input.text_pair.value_or("")).empty();
}

}  // namespace

RecordExamples::RecordExamples(const TrainingJob& job, DataSource source, const JobObserver& observer)
    : job_(job),
      source_(std::move(source)),
      records_(source_, schema_of(job), [&, count = int64_t{0}](const Record& record) mutable {
        notice(record);
        if (++count % records_between_news == 0)
          observer.on_activity(fmt::format("reading {}: {} records", source_.path, count));
      }) {
  marks_.require_evident(source_.path.native(), false);
}

void RecordExamples::notice(const Record& record) {
  require(record.error.empty() || job_.skip_bad_records, "{}", record.error);
  const auto add = [&](const std::string& written) {
    const std::string label = plain_label(written);
    if (found_.contains(label)) return;
    require(found_.size() < max_labels, "{}: over {} different labels; is this the right column?", place_of(record),
            max_labels);
    found_[label] = place_of(record);
  };
  if (record.label && !job_.regression) add(*record.label);
  if (record.label && job_.regression && local_number_in(*record.label)) marks_.notice(*record.label, record.line);
  for (const std::string& label : record.labels)
    if (whole_number_in(label) != ignored_label) add(label);
}

bool RecordExamples::has_numbers() const {
  return std::ranges::any_of(found_, [](auto& entry) { return finite_number_in(entry.first).has_value(); });
}

// Each spelling would become a class of its own. Names of folders have no place, and are taken as meant.
void RecordExamples::require_evident_labels() const {
  const bool among_numbers = has_numbers();
  std::map<std::string, std::string> by_essence;
  for (const auto& [label, place] : found_) {
    if (place.empty()) continue;
    constexpr std::string_view advice = "or list the classes in `labels`";
    require(!among_numbers || finite_number_in(label), "{}: the label '{}' is among numbers; correct it, {}", place,
            label, advice);
    require(!among_numbers || whole_number_in(label),
            "{}: the label {} is a fraction; set `problem_type: regression`, {}", place, label, advice);
    const std::string& twin = by_essence.emplace(essence(label), label).first->second;
    require(twin == label, "{}: the label '{}' is nearly '{}' of {}; correct one, {}", place, label, twin,
            found_.at(twin), advice);
  }
}

std::vector<std::string> RecordExamples::found_labels() const {
  require_evident_labels();
  std::vector<std::string> labels;
  for (const auto& [label, place] : found_) labels.push_back(label);
  std::ranges::stable_sort(labels, {}, finite_number_in);
  return labels;
}

bool RecordExamples::fits(const std::vector<std::string>& names) const {
  const std::set<std::string> known(names.begin(), names.end());
  bool by_name = true, by_index = true, has_last = false;
  for (const auto& [label, place] : found_) {
    const int32_t index = whole_number_in(label).value_or(-1);
    by_name = by_name && known.contains(label);
    by_index = by_index && index >= 0 && index < std::ssize(names);
    has_last = has_last || index + 1 == std::ssize(names);
  }
  return names.size() > 1 && (by_name || (by_index && has_last));
}

void RecordExamples::use_labels(const std::vector<std::string>& names) {
  names_ = names;
  const bool are_numbers = std::ranges::any_of(names, [](auto& name) { return finite_number_in(name).has_value(); });
  for (int32_t i = 0; i < std::ssize(names); ++i) {
    indices_.emplace(plain_label(names[i]), i);
    if (!are_numbers) indices_.emplace(std::to_string(i), i);
  }
}

int32_t RecordExamples::label_index(const std::string& label) const {
  const auto found = indices_.find(plain_label(label));
  if (found == indices_.end())
    fail("'{}' is not one of the {} labels{}", label, names_.size(), suggestion(label, names_));
  return found->second;
}

std::string RecordExamples::place_of(const Record& record) const {
  return record.line ? fmt::format("{}:{}", source_.path, record.line) : "";
}

std::optional<TrainingExample> RecordExamples::at(int64_t index) const {
  Record record = records_.at(index);
  require(record.error.empty(), "{}", record.error);
  const std::string place = record.line ? place_of(record) : record.image.value_or("").native();
  return within(place, [&] { return to_example(std::move(record)); });
}

std::optional<TrainingExample> RecordExamples::to_example(Record record) const {
  const Task task = job_.training.task.value();
  TrainingExample example{.input = {.text_pair = std::move(record.text_pair), .ids = std::move(record.ids)}};
  if (record.image) {
    require_image_within(*record.image, job_.images_within);
    example.input.image = *record.image;
  }
  example.input.features = std::move(record.features);
  if (!example.input.ids && example.input.features.empty()) {
    example.input.text = std::move(record.text).value_or("");
    example.words = std::move(record.words);
  }
  if (record.target_ids) {
    example.target = {.ids = std::move(record.target_ids)};
  } else if (record.target) {
    example.target = {.text = std::move(*record.target)};
  }
  for (std::string& text : record.negatives) example.negatives.push_back({.text = std::move(text)});
  if ((is_blank(example.input) && example.words.empty()) || (example.target && is_blank(*example.target)))
    return std::nullopt;

  require(example.target || task != Task::seq2seq, "the record has no 'target'");
  require(example.target || task != Task::embedding, "the record has no 'text_pair', which is its positive");
  if (task == Task::classification || task == Task::image_classification || task == Task::node_classification) {
    require(record.label, "the record has no 'label'; a text file cannot hold one");
    if (job_.regression) {
      example.score = local_number_in(*record.label);
      require(example.score && std::isfinite(*example.score), "the label '{}' is not a number", *record.label);
    } else {
      example.label = label_index(*record.label);
    }
  }
  for (const std::string& label : record.labels)
    example.labels.push_back(whole_number_in(label) == ignored_label ? ignored_label : label_index(label));
  return example;
}

}  // namespace weft
