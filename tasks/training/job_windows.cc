// Cuts a stream of tokens into the examples of a language model.
#include <algorithm>

#include "weft/formats/token_stream.h"
#include "weft/runtime/require.h"
#include "weft/tasks/training/job_examples.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

class Windows : public Examples {
 public:
  template <class... Arguments>
  explicit Windows(const fs::path& path, Arguments&&... arguments)
      : path_(path), stream_(path, std::forward<Arguments>(arguments)...) {}

  /// Has each window open and close as a text does, such as with [CLS] and [SEP].
  void frame_like(const Tokenizer& tokenizer) {
    const Encoding sample = tokenizer.encode("a", {.offsets = true});
    const auto first = std::ranges::find(sample.special, 0) - sample.special.begin();
    for (int64_t i = 0; i < std::ssize(sample.ids); ++i)
      if (sample.special[i]) (i < first ? opening_ : closing_).push_back(sample.ids[i]);
  }

  void cut(int64_t block_size, const LogCallback& log) {
    require(stream_.size() > 0, "{}: holds no tokens", path_);
    length_ = std::min(block_size - std::ssize(opening_) - std::ssize(closing_), stream_.size());
    require(length_ > 0, "a block_size of {} leaves no room beside the special tokens", block_size);
    log(LogLevel::info, fmt::format("{}: {} tokens in windows of {}; the last {} fill none, and are left out", path_,
                                    stream_.size(), length_, stream_.size() % length_));
  }

  int64_t size() const override { return stream_.size() / length_; }

  std::optional<TrainingExample> at(int64_t index) const override {
    std::vector<int32_t> ids = stream_.read(index * length_, length_);
    ids.insert(ids.begin(), opening_.begin(), opening_.end());
    ids.insert(ids.end(), closing_.begin(), closing_.end());
    return TrainingExample{.input = {.ids = std::move(ids)}};
  }

  std::string place(int64_t index) const override {
    return fmt::format("{}: tokens {} to {}", path_, index * length_ + 1, (index + 1) * length_);
  }

 private:
  fs::path path_;
  TokenStream stream_;
  std::vector<int32_t> opening_, closing_;
  int64_t length_ = 1;
};

}  // namespace

bool is_stream(const TrainingJob& job, const DataSource& source) {
  if (job.training.task != Task::causal_lm && job.training.task != Task::masked_lm) return false;
  if (is_token_file(source.path)) return true;
  return source.target.empty() && !job.line_by_line &&
         format_by_extension(source.path).value_or(RecordFormat::text) == RecordFormat::text;
}

std::unique_ptr<Examples> open_stream(const TrainingJob& job, const fs::path& path, const Model& model,
                                      int64_t block_size, ThreadPool& pool, const JobObserver& observer) {
  std::unique_ptr<Windows> windows;
  if (is_token_file(path)) {
    const int needed_bytes = model.facts().vocabulary_size <= 1 << 16 ? 2 : 4;
    windows = std::make_unique<Windows>(path, job.token_bytes ? job.token_bytes : needed_bytes);
  } else {
    windows = std::make_unique<Windows>(path, model.tokenizer(), pool, [&](int64_t lines) {
      observer.on_activity(fmt::format("tokenizing {}: {} lines", path, lines));
    });
    if (job.training.task == Task::masked_lm) windows->frame_like(model.tokenizer());
  }
  windows->cut(block_size, job.model_options.log);
  return windows;
}

}  // namespace weft
