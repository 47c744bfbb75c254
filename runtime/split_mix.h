// Random numbers that can be had in any order.
#pragma once

#include <cstdint>

namespace weft {

/// Output `number` of SplitMix64 from `seed`. Neighbouring numbers give unrelated values, which can be seeds in turn.
constexpr uint64_t split_mix(uint64_t seed, uint64_t number) {
  uint64_t x = seed + (number + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace weft
