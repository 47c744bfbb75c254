// The passes of a model of images, for the sizes that callers have lately given it.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "weft/tasks/batcher.h"

namespace weft {

/// Each size has a graph of its own, with its own resized positions. Only so many are kept.
class ImageBatchers {
 public:
  template <class Make>
  std::shared_ptr<Batcher> get(ModelOutput output, const ImageSize& size, const Make& make) {
    const std::lock_guard lock(mutex_);
    auto entry = entries_.begin();
    while (entry != entries_.end() && (entry->output != output || entry->size != size)) ++entry;
    if (entry == entries_.end())
      entries_.push_front({output, size, std::shared_ptr<Batcher>(new Batcher(make()))});
    else
      entries_.splice(entries_.begin(), entries_, entry);
    if (entries_.size() > most_entries) entries_.pop_back();
    return entries_.front().batcher;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
  }

 private:
  static constexpr size_t most_entries = 16;

  struct Entry {
    ModelOutput output;
    ImageSize size;
    std::shared_ptr<Batcher> batcher;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // The latest used comes first.
};

}  // namespace weft
