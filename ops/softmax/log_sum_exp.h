// The logarithm of a row's summed exponentials, on the CPU.
#pragma once

namespace weft::cpu {

/// Not finite if a value is NaN, or if the greatest is not finite.
float log_sum_exp(const float* values, int count);

}  // namespace weft::cpu
