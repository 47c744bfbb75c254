// Sequences are packed, so batches are filled in the shuffled order: sorting by length would save nothing.
#include "weft/formats/data_order.h"

#include <cmath>
#include <numeric>
#include <random>

#include "weft/runtime/require.h"

namespace weft {

DataOrder::DataOrder(std::vector<int32_t> tokens, OrderOptions options)
    : tokens_(std::move(tokens)), options_(options), order_(tokens_.size()) {
  require(!tokens_.empty(), "there are no examples");
}

void DataOrder::arrange(int64_t epoch) {
  if (std::exchange(epoch_, epoch) == epoch) return;
  std::iota(order_.begin(), order_.end(), 0);
  if (!options_.shuffle) return;
  // The standard fixes this generator's values, but not what std::shuffle makes of them.
  std::seed_seq seeds{options_.seed, options_.seed >> 32, static_cast<uint64_t>(epoch)};
  std::mt19937_64 random(seeds);
  for (size_t left = order_.size(); left > 1; --left) std::swap(order_[left - 1], order_[random() % left]);
}

int64_t DataOrder::batch_end(int64_t begin) const {
  int64_t tokens = 0;
  for (int64_t end = begin; end < std::ssize(order_); ++end) {
    tokens += tokens_[order_[end]];
    if (options_.batch_tokens && tokens > options_.batch_tokens && end > begin) return end;
    if (end + 1 - begin == options_.batch_size || (options_.batch_tokens && tokens == options_.batch_tokens))
      return end + 1;
  }
  return options_.drop_last && begin > 0 ? begin : std::ssize(order_);
}

StepExamples DataOrder::step_at(DataPosition position) {
  arrange(position.epoch);
  require(position.epoch >= 0 && position.taken >= 0 && position.taken < std::ssize(order_) &&
              batch_end(position.taken) > position.taken,
          "no batch starts at example {} of epoch {}", position.taken, position.epoch);
  StepExamples step{.epoch = position.epoch};
  int64_t begin = position.taken, end = batch_end(begin);
  for (; end > begin && std::ssize(step.batches) < options_.batches_per_step;
       begin = std::exchange(end, batch_end(end)))
    step.batches.emplace_back(order_.begin() + begin, order_.begin() + end);
  step.after = end > begin ? DataPosition{position.epoch, begin} : DataPosition{position.epoch + 1, 0};
  return step;
}

int64_t DataOrder::steps_of(int64_t epoch) {
  int64_t steps = 0;
  for (DataPosition position{epoch}; position.epoch == epoch; position = step_at(position).after) ++steps;
  return steps;
}

int64_t DataOrder::steps_in(double epochs) {
  if (!options_.shuffle || !options_.batch_tokens) return std::ceil(epochs * steps_of(0));
  int64_t steps = 0;
  for (int64_t epoch = 0; epoch < epochs; ++epoch) steps += std::ceil(std::min(1.0, epochs - epoch) * steps_of(epoch));
  return steps;
}

}  // namespace weft
