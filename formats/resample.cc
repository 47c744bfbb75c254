// A convolution in fixed point. Sixteen rows go at once, so that the innermost loop runs over 48 adjacent bytes.
#include "weft/formats/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>

#include "weft/formats/resample_kernels.h"

namespace weft {
namespace {

constexpr int lanes = ResampleKernels::lanes, strip_rows = lanes / 3;

double filter_weight(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Filter::bilinear) return x < 1 ? 1 - x : 0;
  constexpr double a = -0.5;  // Keys' cubic.
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

/// Each output pixel is a weighted sum of a run of input pixels.
struct Taps {
  struct Run {
    int first_pixel, first_weight, count;
  };
  std::vector<Run> runs;
  std::vector<int16_t> weights;
  int fraction_bits = 0;  // As many as let the largest weight fit.
};

Taps make_taps(int from, int to, Filter filter) {
  const double scale = static_cast<double>(from) / to, stretch = std::max(scale, 1.0);
  const double reach = (filter == Filter::bilinear ? 1 : 2) * stretch;
  Taps taps;
  std::vector<double> exact;
  for (int i = 0; i < to; ++i) {
    const double centre = scale * (i + 0.5);
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from);
    taps.runs.push_back({first, static_cast<int>(exact.size()), end - first});
    double total = 0;
    for (int x = first; x < end; ++x)
      total += exact.emplace_back(filter_weight(filter, (x - centre + 0.5) * (1 / stretch)));
    for (double& weight : std::span(exact).last(end - first)) weight /= total;
  }
  constexpr int max_fraction_bits = 22;  // Leaves room in 32 bits for a byte, a sign and overshoot.
  const double largest = std::ranges::max(exact);
  while (taps.fraction_bits < max_fraction_bits &&
         std::lround(std::ldexp(largest, taps.fraction_bits + 1)) <= INT16_MAX)
    ++taps.fraction_bits;
  for (const double weight : exact) taps.weights.push_back(std::lround(weight * (1 << taps.fraction_bits)));
  return taps;
}

/// Copies a row's pixels to every `lanes`th byte. Four bytes move faster than three; the next row covers the spare one.
void spread_row(const uint8_t* row, int width, uint8_t* columns, bool is_last) {
  int x = 0;
  for (; !is_last && x < width - 1; ++x) std::memcpy(columns + x * lanes, row + 3 * x, 4);
  for (; x < width; ++x) std::memcpy(columns + x * lanes, row + 3 * x, 3);
}

}  // namespace

Image resample_and_transpose(const Image& image, int size, int kept, Filter filter) {
  Image result = blank_image(image.height, kept);
  const Taps taps = make_taps(image.width, size, filter);
  const int skipped = (size - kept) / 2;  // Negative when black is added.
  const auto blend = dispatched<ResampleKernels>().blend;
  std::vector<uint8_t> columns(image.width * lanes);
  for (int64_t top = 0; top < image.height; top += strip_rows) {
    const int rows = std::min<int>(strip_rows, image.height - top);
    for (int row = 0; row < rows; ++row)
      spread_row(&image.pixels[3 * (top + row) * image.width], image.width, &columns[3 * row], row == strip_rows - 1);
    for (int64_t x = std::max(0, -skipped); x < std::min(kept, size - skipped); ++x) {
      const Taps::Run run = taps.runs[x + skipped];
      std::array<uint8_t, lanes> pixels;
      blend(&columns[run.first_pixel * lanes], &taps.weights[run.first_weight], run.count, taps.fraction_bits,
            pixels.data());
      std::memcpy(&result.pixels[3 * (x * result.width + top)], pixels.data(), 3 * rows);
    }
  }
  return result;
}

}  // namespace weft
