// Another batch rounds differently, so at a near tie a search may take another path. Its tokens are then scored by the
// fresh model, which must give them the same log-probabilities, and such searches must stay rare.
#include "tests/soak/comparison.h"

#include <algorithm>
#include <cmath>

#include "weft/runtime/require.h"

namespace weft::soak {
namespace {

struct Rounding {
  float difference;  ///< The largest between two values, relative to the largest value where that is above 10.
  double near_ties;  ///< The largest share of searches that meet one.
};

Rounding rounding_of(DType dtype) {
  return dtype == f32 ? Rounding{1e-4F, 0.002} : dtype == f16 ? Rounding{0.02F, 0.05} : Rounding{0.16F, 0.3};
}

}  // namespace

void Comparison::require_near(std::span<const float> found, std::span<const float> wanted, DType dtype) {
  require(found.size() == wanted.size(), "it has {} values, and a fresh model's {}", found.size(), wanted.size());
  float scale = 1;
  for (const float value : wanted) scale = std::max(scale, std::abs(value) / 10);
  for (size_t i = 0; i < found.size(); ++i) {
    const float difference = std::abs(found[i] - wanted[i]) / scale;
    require(difference <= rounding_of(dtype).difference, "value {} is {}, and a fresh model's {}", i, found[i],
            wanted[i]);
    largest_difference_ = std::max(largest_difference_, difference);
  }
}

void Comparison::add_search(const Model& fresh, const Request& request, size_t input, const Answer& answer,
                            const Answer& wanted) {
  const size_t shared = std::ranges::mismatch(answer.ids, wanted.ids).in1 - answer.ids.begin();
  const bool same_path = shared == answer.ids.size() && (answer.cancelled || shared == wanted.ids.size());
  // The beam that leads when a search is cancelled need not be the one that would win.
  if (request.kind != Kind::beams || !answer.cancelled) {
    ++searches_;
    diverged_ += !same_path;
    expected_diverged_ += rounding_of(fresh.dtype()).near_ties;
  }
  if (same_path) return require_near(answer.values, std::span(wanted.values).first(shared), fresh.dtype());

  require(shared < std::min(answer.ids.size(), wanted.ids.size()) || request.kind == Kind::beams,
          "it has {} tokens, and a fresh model's {}", answer.ids.size(), wanted.ids.size());
  if (request.kind == Kind::greedy)
    require_near({&answer.values[shared], 1}, {&wanted.values[shared], 1}, fresh.dtype());
  Prompt scored = request.prompts[input];
  scored.target_ids = answer.ids;
  require_near(answer.values, fresh.score({scored}).at(0).logprobs, fresh.dtype());
}

void Comparison::add(const Model& fresh, const Request& request, size_t input, const Answer& answer) {
  if (answer.cancelled && answer.values.empty()) return;
  ++answers_;
  const Answer wanted = call_alone(fresh, request, input);
  require(answer.error == wanted.error, "its error is '{}', and a fresh model's '{}'", answer.error, wanted.error);
  if (request.generates() && answer.error.empty()) return add_search(fresh, request, input, answer, wanted);
  require(answer.ids == wanted.ids, "it scores other tokens than a fresh model does");
  require_near(answer.values, wanted.values, fresh.dtype());
}

void Comparison::conclude() const {
  fmt::print("\n{} results were compared with a fresh model's, and differ by at most {:.2g}.\n", answers_,
             largest_difference_);
  fmt::print("{} of their {} searches took another path.\n", diverged_, searches_);
  constexpr int by_chance = 2;
  require(answers_ > 0, "no result was compared");
  require(diverged_ <= expected_diverged_ + by_chance, "that is more than near ties explain");
}

}  // namespace weft::soak
