// Draws loss against steps, on axes with round ticks.
#include "weft/tasks/training/job_curve.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "weft/formats/json.h"
#include "weft/formats/markup.h"

namespace weft {
namespace {

constexpr int width = 760, height = 420, left = 68, right = 730, top = 56, bottom = 364;
constexpr size_t max_points = 700, max_marked_points = 40, max_title_characters = 52;

struct Point {
  double step = 0, loss = 0;
};

struct Series {
  std::string_view key, name, colour;
  std::vector<Point> points;
};

/// From a round number to a round number, in about five intervals.
struct Axis {
  Axis(double least, double most, double finest) {
    const double rough = std::max((most - least) / 5, finest), power = std::pow(10, std::floor(std::log10(rough)));
    interval = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    start = std::floor(least / interval) * interval;
    count = std::max(1.0, std::ceil((most - start) / interval));
  }

  double tick(int i) const { return start + i * interval; }
  double place(double value, double from, double to) const {
    return from + (value - start) / (count * interval) * (to - from);
  }

  double start, interval;
  int count;
};

/// Averages neighbours, where there are more points than pixels.
std::vector<Point> thinned(const std::vector<Point>& points) {
  const size_t run = (points.size() + max_points - 1) / max_points;
  std::vector<Point> means;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i % run == 0) means.emplace_back();
    const double count = std::min(run, points.size() - i / run * run);
    means.back().step += points[i].step / count;
    means.back().loss += points[i].loss / count;
  }
  return means;
}

}  // namespace

std::string loss_curve(std::string_view title, std::string_view metrics) {
  std::array<Series, 2> all{{{"loss", "training", "#2b6cb0"}, {"eval_loss", "evaluation", "#dd6b20"}}};
  double last_step = 0, least = HUGE_VAL, most = 0;
  std::istringstream lines{std::string(metrics)};
  for (std::string line; std::getline(lines, line);) {
    const Json entry = parse_json(line);
    last_step = field<double>(entry, "step");
    for (Series& series : all)
      if (const auto loss = optional_field<double>(entry, series.key)) {
        series.points.push_back({last_step, *loss});
        least = std::min(least, *loss);
        most = std::max(most, *loss);
      }
  }
  const Axis steps(0, last_step, 1), losses(least, most, std::max(most / 1000, 1e-9));

  std::string svg;
  const auto add = [&]<class... Args>(fmt::format_string<Args...> element, Args&&... args) {
    svg += fmt::format(element, std::forward<Args>(args)...) + '\n';
  };
  add(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="sans-serif" font-size="12" fill="#444">)",
      width, height);
  add(R"(<rect width="100%" height="100%" fill="white"/>)");
  add(R"(<text x="{}" y="32" font-size="15" fill="#111">{}</text>)", left,
      as_xml_text(printable(title, max_title_characters)));
  add(R"(<text x="{}" y="{}" text-anchor="middle">step</text>)", (left + right) / 2, bottom + 40);
  add(R"svg(<text transform="translate(18 {}) rotate(-90)" text-anchor="middle">loss</text>)svg", (top + bottom) / 2);
  for (int i = 0; i <= losses.count; ++i) {
    const double y = losses.place(losses.tick(i), bottom, top);
    add(R"(<path d="M{} {:.1f}H{}" stroke="{}"/>)", left, y, right, i ? "#e4e4e4" : "#888");
    add(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:.5g}</text>)", left - 8, y + 4, losses.tick(i));
  }
  for (int i = 0; i <= steps.count; ++i) {
    const double x = steps.place(steps.tick(i), left, right);
    add(R"(<path d="M{:.1f} {}v5" stroke="#888"/>)", x, bottom);
    add(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)", x, bottom + 20, steps.tick(i));
  }
  int legend = right - 190;
  for (const Series& series : all) {
    if (series.points.empty()) continue;
    std::string corners;
    for (const Point& point : thinned(series.points)) {
      const double x = steps.place(point.step, left, right), y = losses.place(point.loss, bottom, top);
      corners += fmt::format("{:.1f},{:.1f} ", x, y);
      if (series.points.size() <= max_marked_points)
        add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x, y, series.colour);
    }
    add(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5"/>)", corners, series.colour);
    add(R"(<path d="M{} 28h18" stroke="{}" stroke-width="3"/>)", legend, series.colour);
    add(R"(<text x="{}" y="32">{}</text>)", legend + 24, series.name);
    legend += 96;
  }
  return svg + "</svg>\n";
}

}  // namespace weft
