// Draws a plan's arena as SVG: kernels from left to right, bytes from the bottom up, and a box for each value.
#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "weft/formats/markup.h"
#include "weft/runtime/require.h"
#include "weft/tools/pictures.h"
#include "weft/tools/table.h"

namespace weft::tools {
namespace {

// In pixels.
constexpr double page_width = 1200, left = 90, top = 92, width = 1080, height = 420, bottom = top + height;
constexpr double legend_top = bottom + 66, legend_line = 20, character_width = 7;

/// For the kinds of value that take the most room. The rest are grey.
constexpr std::array colours{"#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee9944", "#332288"};
constexpr const char* grey = "#b4b4b4";

class MemoryPicture {
 public:
  explicit MemoryPicture(const PlanSummary& plan) : plan_(plan), makers_(plan.regions.size(), {"", "input"}) {
    for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
      for (const PlanSummary::Operand& output : step->outputs)
        if (output.region) makers_[*output.region] = {step->scope, step->op};
      if (step->scratch) makers_[*step->scratch] = {step->scope, "scratch of " + step->op};
    }
    rank_kinds();
  }

  std::string draw(std::string_view title) {
    add_text(left, 28, title, R"(font-size="17" font-weight="bold")");
    add_text(left, 50,
             fmt::format("The arena takes {}. At most {} are in use at once; with no reuse it would take {}.",
                         in_units(plan_.arena_bytes), in_units(plan_.peak_live_bytes), in_units(plan_.unshared_bytes)));
    add_layers();
    add_axes();
    for (size_t region = 0; region < plan_.regions.size(); ++region) add_region(region);
    const double page_height = add_legend() + legend_line;
    return fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
                       R"(font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#222">)"
                       "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{2}</svg>\n",
                       page_width, page_height, text_);
  }

 private:
  struct Maker {
    std::string scope, op;

    std::string name() const { return scope.empty() ? op : scope + ": " + op; }
    std::string kind() const { return Maker{without_numbers(scope), op}.name(); }
  };

  int step_count() const { return std::max<int>(1, std::ssize(plan_.steps)); }
  double x(int step) const { return left + width * std::min(step, step_count()) / step_count(); }
  double y(size_t offset) const { return bottom - height * offset / std::max<size_t>(1, plan_.arena_bytes); }

  void rank_kinds() {
    std::map<std::string, double> areas;
    for (size_t i = 0; const PlanSummary::Region& region : plan_.regions)
      areas[makers_[i++].kind()] += 1.0 * region.bytes * (region.last - region.first + 1);
    for (const auto& [kind, area] : areas) kinds_.push_back(kind);
    std::ranges::stable_sort(kinds_, std::greater(), [&](const std::string& kind) { return areas[kind]; });
  }

  void add_text(double x, double y, std::string_view text, std::string_view attributes = "") {
    text_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes, as_xml_text(text));
  }

  void add_box(double x, double y, double across, double down, std::string_view fill, std::string_view tip = "") {
    text_ += fmt::format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}")", x, y, across, down,
                         fill);
    text_ += tip.empty()
                 ? "/>\n"
                 : fmt::format(" stroke=\"white\" stroke-width=\"0.4\"><title>{}</title></rect>\n", as_xml_text(tip));
  }

  /// Shades every other layer, and names each as fully as there is room for.
  void add_layers() {
    for (bool shaded = false; const LayerSteps& layer : layers_of(plan_)) {
      if (layer.name.empty()) continue;
      const double room = x(layer.end) - x(layer.begin);
      add_box(x(layer.begin), top - 22, room, height + 22, (shaded = !shaded) ? "#e9edf2" : "#f7f8fa");
      for (const std::string_view name : {layer.name, layer.number()}) {
        if (name.size() * character_width > room) continue;
        add_text(x(layer.begin) + room / 2, top - 7, name, R"(text-anchor="middle" font-size="11")");
        break;
      }
    }
    add_text(left - 10, top - 11, "layer", R"(text-anchor="end" font-size="11")");
  }

  void add_axes() {
    const size_t bytes_per_tick = std::bit_ceil(std::max<size_t>(1, plan_.arena_bytes / 8));
    for (size_t offset = 0; offset <= plan_.arena_bytes; offset += bytes_per_tick) {
      add_box(left - 5, y(offset), width + 5, 0.5, "#b8bec6");
      add_text(left - 10, y(offset) + 4, in_units(offset), R"(text-anchor="end")");
    }
    int steps_per_tick = 1;
    for (int turn = 0; step_count() > 16 * steps_per_tick; ++turn)  // 1, 2, 5, 10, 20, 50...
      steps_per_tick = turn % 3 == 1 ? steps_per_tick * 5 / 2 : steps_per_tick * 2;
    for (int step = 0; step <= step_count(); step += steps_per_tick) {
      add_box(x(step), bottom, 0.7, 5, "#222");
      add_text(x(step), bottom + 19, std::to_string(step), R"(text-anchor="middle")");
    }
    add_text(left + width / 2, bottom + 39, "kernels, in the order in which they run", R"(text-anchor="middle")");
  }

  void add_region(size_t number) {
    const auto& [offset, bytes, first, last] = plan_.regions[number];
    const size_t rank = std::ranges::find(kinds_, makers_[number].kind()) - kinds_.begin();
    const double thickness = y(offset) - y(offset + bytes);
    add_box(x(first), y(offset) - thickness, x(last + 1) - x(first), thickness,
            rank < colours.size() ? colours[rank] : grey,
            fmt::format("{}, {} at offset {}", makers_[number].name(), in_units(bytes), offset));
  }

  /// Returns where it ends.
  double add_legend() {
    add_text(left, legend_top,
             "Each box is a value, from the kernel that makes it to the last that reads it. Made by:");
    double line = legend_top;
    for (size_t rank = 0; rank < std::min(kinds_.size(), colours.size() + 1); ++rank) {
      line += legend_line;
      add_box(left, line - 11, 22, 13, rank < colours.size() ? colours[rank] : grey);
      add_text(left + 30, line, rank < colours.size() ? kinds_[rank] : "others");
    }
    return line;
  }

  const PlanSummary& plan_;
  std::vector<Maker> makers_;       // Of each region.
  std::vector<std::string> kinds_;  // Those that take the most room, for the longest, come first.
  std::string text_;
};

}  // namespace

std::string draw_memory(const PlanSummary& plan, std::string_view title) { return MemoryPicture(plan).draw(title); }

}  // namespace weft::tools
