// A picture of a job's loss.
#pragma once

#include <string>
#include <string_view>

namespace weft {

/// An SVG document with the `loss` and `eval_loss` of `metrics`, which is one JSON line or more.
std::string loss_curve(std::string_view title, std::string_view metrics);

}  // namespace weft
