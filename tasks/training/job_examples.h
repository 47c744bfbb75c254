// A job's data files as numbered examples.
#pragma once

#include <memory>

#include "weft/formats/decimal.h"
#include "weft/tasks/training/job.h"

namespace weft {

/// Any number of threads may use one.
class Examples {
 public:
  virtual ~Examples() = default;

  virtual int64_t size() const = 0;
  /// Nothing for a record with no text in it. Throws for a bad one, with its place.
  virtual std::optional<TrainingExample> at(int64_t index) const = 0;
  /// "FILE:LINE" or the like, for messages. Empty for an image in a folder, whose errors name it.
  virtual std::string place(int64_t index) const = 0;
  /// Adds what only a whole batch has. `seed` is its step's.
  virtual void complete(Batch& /*batch*/, uint64_t /*seed*/) const {}
};

/// Whether `source` is one run of tokens, and not records.
bool is_stream(const TrainingJob& job, const DataSource& source);

/// The windows of `block_size` tokens that a text or a token file is cut into.
std::unique_ptr<Examples> open_stream(const TrainingJob& job, const std::filesystem::path& path, const Model& model,
                                      int64_t block_size, ThreadPool& pool, const JobObserver& observer);

/// Records are read before there is a model, since their labels decide its head.
class RecordExamples : public Examples {
 public:
  RecordExamples(const TrainingJob& job, DataSource source, const JobObserver& observer);

  /// Those that occur, sorted; numbers by value. Throws if one looks like a mistake.
  std::vector<std::string> found_labels() const;
  /// Whether any of them is a number.
  bool has_numbers() const;
  /// Each label must be one of `names`, or else, if those are not numbers, an index into them.
  void use_labels(const std::vector<std::string>& names);
  /// Whether a head with `names` was evidently made for these labels.
  bool fits(const std::vector<std::string>& names) const;

  int64_t size() const override { return records_.size(); }
  std::optional<TrainingExample> at(int64_t index) const override;
  std::string place(int64_t index) const override { return place_of(records_.at(index)); }

 private:
  void notice(const Record& record);
  void require_evident_labels() const;
  std::string place_of(const Record& record) const;
  std::optional<TrainingExample> to_example(Record record) const;
  int32_t label_index(const std::string& label) const;

  const TrainingJob& job_;
  DataSource source_;
  std::map<std::string, std::string> found_;  // Each label, and where it first occurs.
  std::map<std::string, int32_t> indices_;
  std::vector<std::string> names_;
  DecimalMarks marks_;  // Of the labels of a regression.
  RecordSet records_;
};

}  // namespace weft
