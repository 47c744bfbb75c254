// Names tasks, counts labels and joins batches.
#include "weft/tasks/training/batch.h"

#include <algorithm>
#include <numeric>

#include "weft/tasks/training/spellings.h"

namespace weft {
namespace {

constexpr Spellings<8> task_names = {
    "causal-lm", "masked-lm",          "seq2seq", "classification", "token-classification", "image-classification",
    "embedding", "node-classification"};

Tensor join_pixels(std::span<const Batch> parts) {
  Shape shape = parts.front().pixels.shape;
  shape[0] = 0;
  for (const Batch& part : parts) shape[0] += part.pixels.shape[0];
  Tensor pixels(f32, shape);
  for (int64_t begin = 0; const Batch& part : parts) {
    const Tensor place = pixels.slice(0, begin, begin + part.pixels.shape[0]);
    require(part.pixels.shape == place.shape, "pixels of shape {} cannot join others of shape {}", part.pixels.shape,
            parts.front().pixels.shape);
    convert(part.pixels.to(Device::cpu()), place);
    begin += place.shape[0];
  }
  return pixels;
}

}  // namespace

std::string to_string(Task task) { return std::string(task_names[static_cast<int>(task)]); }
Task parse_task(std::string_view name) { return parse_spelling<Task>("task", name, task_names); }

int64_t Batch::tokens() const { return std::reduce(lengths.begin(), lengths.end(), std::ssize(target_ids)); }

int64_t Batch::label_count() const {
  if (!tensors.empty()) return 1;
  if (group > 0) return (pixels.shape.empty() ? std::ssize(lengths) : pixels.shape[0]) / group;
  return std::ssize(scores) + std::ssize(labels) - std::ranges::count(labels, ignored_label);
}

Batch join(std::span<const Batch> parts) {
  if (parts.size() <= 1) return parts.empty() ? Batch() : parts.front();
  Batch joined{.group = parts.front().group};
  const bool has_pixels = !parts.front().pixels.shape.empty();
  for (const Batch& part : parts) {
    require(part.tensors.empty(), "batches of named tensors cannot be joined");
    require(!part.subgraph, "subgraphs cannot be joined; sample the nodes of both together");
    require(part.pixels.shape.empty() != has_pixels, "a batch holds either texts or images");
    require(part.group == joined.group, "an example of {} texts cannot join one of {}: all need equally many negatives",
            part.group, joined.group);
    if (!part.type_ids.empty()) joined.type_ids.resize(joined.ids.size());
    for (const auto field :
         {&Batch::ids, &Batch::lengths, &Batch::type_ids, &Batch::target_ids, &Batch::target_lengths, &Batch::labels})
      (joined.*field).insert((joined.*field).end(), (part.*field).begin(), (part.*field).end());
    joined.features.insert(joined.features.end(), part.features.begin(), part.features.end());
    joined.scores.insert(joined.scores.end(), part.scores.begin(), part.scores.end());
    joined.truncated += part.truncated;
  }
  if (!joined.type_ids.empty()) joined.type_ids.resize(joined.ids.size());
  if (has_pixels) joined.pixels = join_pixels(parts);
  return joined;
}

}  // namespace weft
