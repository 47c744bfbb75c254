// The inputs of a program that is launched again and again.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weft/graph/program.h"
#include "weft/ops/search/step.h"

namespace weft::generation {

/// It keeps its views from one launch to the next, and so allocates only for a name that is new.
class Feeder {
 public:
  /// Feeds `rows`, each an int32_t or a struct of 32-bit fields, to an i32 input. `name` must outlive the feeder.
  template <class Row>
  Feeder& set(std::string_view name, const std::vector<Row>& rows) {
    auto feed = std::ranges::find(feeds_, name, &Feed::name);
    if (feed == feeds_.end())
      feed = feeds_.insert(feed, {name, {nullptr, i32, words_of<Row> == 1 ? Shape{0} : Shape{0, words_of<Row>}}});
    feed->values.data = const_cast<Row*>(rows.data());
    feed->values.shape[0] = std::ssize(rows);
    return *this;
  }

  std::span<const TensorView> launch(Program& program) const { return program.launch(feeds_); }

 private:
  std::vector<Feed> feeds_;
};

}  // namespace weft::generation
