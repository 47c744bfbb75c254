// The calls that the soak makes, each drawn from its number.
#pragma once

#include <array>
#include <string_view>

#include "weft/tasks/model.h"

namespace weft::soak {

enum class Kind { embed, classify, rerank, score, greedy, sampling, beams };
inline constexpr std::array<std::string_view, 7> kind_names = {"embed",  "classify", "rerank", "score",
                                                               "greedy", "sampling", "beams"};

/// What goes wrong with a call on purpose.
enum class Mishap {
  none,
  bad_input,         ///< One of its inputs must fail alone.
  bad_option,        ///< The call must throw.
  cancelled_before,  ///< Its token is stopped from the start.
  cancelled_aside,   ///< Another thread may stop its token at any moment.
  cancelled_within,  ///< Its own callback does.
  callback_throws,
  interrupted,  ///< The check of an InterruptScope throws.
};

struct Request {
  /// The same arguments give the same request. One `period` later comes one of the same task and sizes, but with other
  /// token ids, seed and mishap. In a `surge` none repeats, and many more are large.
  Request(std::span<const Model> models, uint64_t seed, int64_t number, int64_t period, bool surge = false);

  bool generates() const { return kind >= Kind::greedy; }

  int64_t number;
  size_t model = 0;
  Kind kind = Kind::embed;
  Prompts prompts;  ///< For tasks that take an Input, their `text` or `ids` alone.
  std::optional<Pooling> pooling;
  int window = 0;
  GenerateOptions generate;
  bool streams = false;
  bool nests = false;  ///< Its callback makes a call of its own.

  Mishap mishap = Mishap::none;
  size_t bad_input = 0;
  int moment = 0;  ///< How many pieces or checks come before the mishap.
};

}  // namespace weft::soak
