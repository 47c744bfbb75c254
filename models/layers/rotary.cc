// The rotary layer, and the rules that stretch its frequencies over longer texts.
#include "weft/ops/rotary/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "weft/formats/json.h"
#include "weft/models/layers/layers.h"

namespace weft {
namespace {

constexpr int64_t max_rotary_size = 1 << 16;
constexpr double full_turn = 2 * std::numbers::pi;

struct Spectrum {
  std::vector<double> frequencies;  // Radians per position, for each pair.
  double base = 0;
  double positions = 0;
  double amplitude = 1;

  /// Divides frequency i by `factor` to the degree `share(i)`, which is cut to the range from 0 to 1.
  void slow_down(double factor, const std::function<double(size_t)>& share) {
    for (size_t i = 0; i < frequencies.size(); ++i)
      frequencies[i] = std::lerp(frequencies[i], frequencies[i] / factor, std::clamp(share(i), 0.0, 1.0));
  }
};

double positive_field(const Json& scaling, std::string_view key, std::optional<double> fallback = std::nullopt) {
  const double number = fallback ? field_or(scaling, key, *fallback) : field<double>(scaling, key);
  require(number > 0, "{} must be above 0, not {}", key, number);
  return number;
}

void require_keys(const Json& scaling, std::vector<std::string> known) {
  known.insert(known.end(), {"rope_type", "type", "rope_theta"});
  for (const auto& [key, value] : scaling.items())
    require(value.is_null() || std::ranges::count(known, key) || (key == "partial_rotary_factor" && value == 1),
            "{} is not implemented", excerpt(key));
}

void stretch_linearly(Spectrum& spectrum, const Json& scaling) {
  require_keys(scaling, {"factor"});
  const double factor = positive_field(scaling, "factor");
  spectrum.slow_down(factor, [](size_t) { return 1; });
  spectrum.positions *= std::max(factor, 1.0);
}

/// Slows the pairs that turn only a few times within the original length.
void stretch_by_turns(Spectrum& spectrum, const Json& scaling) {
  require_keys(scaling, {"factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"});
  const double original = positive_field(scaling, "original_max_position_embeddings", spectrum.positions);
  const double low = positive_field(scaling, "low_freq_factor"), high = positive_field(scaling, "high_freq_factor");
  require(low < high, "low_freq_factor must be below high_freq_factor");
  spectrum.slow_down(positive_field(scaling, "factor"),
                     [&](size_t i) { return (high - original * spectrum.frequencies[i] / full_turn) / (high - low); });
}

/// YaRN (arXiv 2309.00071): the same with a ramp over the pairs' indices, and sharper scores.
void stretch_as_yarn(Spectrum& spectrum, const Json& scaling) {
  require_keys(scaling, {"factor", "original_max_position_embeddings", "attention_factor", "beta_fast", "beta_slow",
                         "truncate"});
  const double original = positive_field(scaling, "original_max_position_embeddings", spectrum.positions);
  const double factor = positive_field(scaling, "factor", spectrum.positions / original);
  const auto pairs = static_cast<double>(spectrum.frequencies.size());
  const auto pair_with_turns = [&](std::string_view key, double fallback) {
    return pairs * std::log(original / (positive_field(scaling, key, fallback) * full_turn)) / std::log(spectrum.base);
  };
  double low = pair_with_turns("beta_fast", 32), high = pair_with_turns("beta_slow", 1);
  if (field_or(scaling, "truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  spectrum.slow_down(factor,
                     [&](size_t i) { return (static_cast<double>(i) - low) / (high == low ? 1e-3 : high - low); });
  spectrum.amplitude = positive_field(scaling, "attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
  spectrum.positions = std::max(spectrum.positions, original * factor);
}

/// `scaling` is transformers' `rope_parameters`.
void stretch(Spectrum& spectrum, const Json& scaling) {
  const auto type = field_or(scaling, "rope_type", field_or<std::string>(scaling, "type", "default"));
  if (type == "default") return require_keys(scaling, {});
  if (type == "linear") return stretch_linearly(spectrum, scaling);
  if (type == "llama3") return stretch_by_turns(spectrum, scaling);
  if (type == "yarn") return stretch_as_yarn(spectrum, scaling);
  fail("the rope_type {} is not implemented; these are: default, linear, llama3, yarn", excerpt(type));
}

Variable rotary_layer(const LayerCall& call) {
  const int64_t head_size = call.size("head_size"), size = call.size("size", head_size);
  require(size % 2 == 0 && size <= max_rotary_size, "rotary: turns an even number of values up to {}, not {}",
          max_rotary_size, size);
  call.assembly.allowance.spend(size);
  Spectrum spectrum{.base = call.positive("base", 10'000), .positions = static_cast<double>(call.size("count"))};
  for (int64_t i = 0; i < size; i += 2)
    spectrum.frequencies.push_back(std::pow(spectrum.base, -static_cast<double>(i) / size));
  const Json scaling = call.value("scaling");
  if (!scaling.is_null()) within("rotary: scaling", [&] { stretch(spectrum, scaling); });
  const auto is_float = [](double value) { return std::abs(value) <= std::numeric_limits<float>::max(); };
  require(std::ranges::all_of(spectrum.frequencies, is_float) && is_float(spectrum.amplitude),
          "rotary: this base and scaling give values that are not finite");

  Assembly& assembly = call.assembly;
  require(assembly.stream.positions, "rotary: the stream has no positions");
  if (call.find<int64_t>("limit")) assembly.limit_positions(call.size("limit"));
  assembly.limit_positions(static_cast<int64_t>(std::min<double>(spectrum.positions, max_dimension)));
  const Variable frequencies = assembly.constant(fmt::format("frequencies {}", fmt::join(spectrum.frequencies, " ")),
                                                 f32, [&] { return Tensor::from(spectrum.frequencies).to(f32); });
  return rotary(call.input(), assembly.stream.positions, frequencies,
                {head_size, call.get("interleaved", false), static_cast<float>(spectrum.amplitude)});
}

}  // namespace

std::vector<LayerType> rotary_layers() {
  return {{"rotary", rotary_layer, {"head_size", "size", "count", "limit", "base", "scaling", "interleaved"}}};
}

}  // namespace weft
