// Measures what a device can do, and sets each op's time against that.
#include "weft/tools/profile_report.h"

#include <algorithm>

#include "weft/formats/file.h"
#include "weft/ops/quantize/codes.h"
#include "weft/runtime/require.h"
#include "weft/tools/console.h"
#include "weft/tools/json_line.h"
#include "weft/tools/table.h"
#include "weft/tools/timing.h"

namespace weft::tools {
namespace {

constexpr double seconds_per_probe = 0.05;

/// The flops and bytes a second of the fastest run of a product [rows, depth] x [depth, width].
Cost best_rates(ModelOptions options, int64_t rows, int64_t depth, int64_t width) {
  options.profile = std::make_shared<Profile>();
  TimedGraph graph(options);
  const Variable result = linear(graph.input("x", {rows, depth}), graph.weight({width, depth}, 0.02f));
  // A small product follows, since the last one of a graph is never quantized.
  graph.time(linear(result, graph.weight({16, width}, 0.02f)), seconds_per_probe);
  const std::vector<Profile::Site> sites = options.profile->sites();
  const auto product = std::ranges::max_element(sites, {}, [](const Profile::Site& site) { return site.cost.flops; });
  double seconds = product->seconds;
  for (const Profile::Run& run : options.profile->runs())
    if (run.site == product - sites.begin()) seconds = std::min(seconds, run.seconds);
  return {product->cost.flops / product->runs / seconds, product->cost.bytes / product->runs / seconds};
}

/// The peaks of one device, each measured when it is first needed.
class Peaks {
 public:
  Peaks(Device device, const ModelOptions& used)
      : options_{.device = to_string(device), .threads = used.threads},
        quantize_(used.quantize),
        side_(device.is_cuda() ? 4096 : 1024),
        // One row, times weights that no cache holds.
        bandwidth_(best_rates(options_, 1, 8192, device.is_cuda() ? 16384 : 8192).bytes) {}

  double floor(const Profile::Site& site) {
    return std::max(site.cost.bytes / bandwidth_, site.cost.flops > 0 ? site.cost.flops / flops(site.dtype) : 0);
  }

  std::string text() const {
    std::string text = fmt::format("{:.0f} GB/s", bandwidth_ / 1e9);
    for (const auto& [dtype, rate] : flops_)
      text += fmt::format(", {:.3g} TFLOP/s in {}", rate / 1e12, dtype == fp8_codes ? "fp8" : to_string(dtype));
    return text;
  }

 private:
  double flops(DType dtype) {
    if (flops_.contains(dtype)) return flops_[dtype];
    ModelOptions options = options_;
    if (is_coded(dtype))
      options.quantize = quantize_;
    else
      options.dtype = dtype;
    return flops_[dtype] = best_rates(options, 2 * side_, side_, side_).flops;
  }

  ModelOptions options_;
  Quantization quantize_;
  int64_t side_;
  double bandwidth_;
  std::map<DType, double> flops_;
};

/// The same op of all repeated layers, at all sizes.
struct Total {
  std::string layer, op;
  int64_t runs = 0;
  double seconds = 0, floor = 0;

  void add(const Profile::Site& site, double its_floor) {
    runs += site.runs, seconds += site.seconds, floor += its_floor;
  }

  Row row(double all_seconds) const {
    return {fmt::format("{:.1f}%", 100 * seconds / all_seconds),
            fmt::format("{:.3f}", 1e3 * seconds),
            std::to_string(runs),
            fmt::format("{:.1f}", 1e6 * seconds / runs),
            fmt::format("{:.1f}", 1e6 * floor / runs),
            op,
            layer};
  }
};

}  // namespace

std::string describe(const Profile& profile, const ModelOptions& options) {
  const std::vector<Profile::Site> sites = profile.sites();
  if (sites.empty()) return "\nProfile\n  No kernel ran.\n";
  Peaks peaks(sites.front().device, options);
  Total all{.op = "all"};
  std::map<std::pair<std::string, std::string>, Total> by_name;
  for (const Profile::Site& site : sites) {
    const std::string layer = without_numbers(site.scope);
    const double floor = peaks.floor(site);
    by_name.try_emplace({layer, site.op}, Total{layer, site.op}).first->second.add(site, floor);
    all.add(site, floor);
  }

  std::vector<Total> totals;
  for (const auto& [name, total] : by_name) totals.push_back(total);
  std::ranges::stable_sort(totals, std::greater(), &Total::seconds);
  std::vector<Row> rows{{"share", "ms", "runs", "us/run", "floor", "op", "layer"}};
  for (const Total& total : totals) rows.push_back(total.row(all.seconds));
  return fmt::format("\nProfile\n{}  Kernels took {:.3f} ms, and their floors sum to {:.3f} ms. Measured on {}: {}.\n",
                     table(rows, 5), 1e3 * all.seconds, 1e3 * all.floor, sites.front().device, peaks.text());
}

void write_trace(const Profile& profile, const std::filesystem::path& path, bool overwrite) {
  const std::vector<Profile::Run> runs = profile.runs();
  const std::vector<Profile::Site> sites = profile.sites();
  if (runs.size() == Profile::most_runs)
    log(LogLevel::warning, fmt::format("the trace holds only the first {} kernels", runs.size()));

  std::vector<Device> devices;
  std::string events;
  const auto add = [&](JsonLine& event, Device device) {
    event.add("pid", 0).add("tid", std::ranges::find(devices, device) - devices.begin());
    events += (events.empty() ? "" : ",\n") + event.text();
  };
  for (const Profile::Run& run : runs) {
    const Profile::Site& site = sites[run.site];
    if (std::ranges::count(devices, site.device) == 0) {
      devices.push_back(site.device);
      const JsonLine name = JsonLine().add("name", to_string(site.device));
      add(JsonLine().add("ph", "M").add("name", "thread_name").add("args", name), site.device);
    }
    JsonLine event;
    event.add("ph", "X").add("name", site.op);
    event.add("ts", std::round(1e9 * run.start) / 1e3).add("dur", std::round(1e9 * run.seconds) / 1e3);
    add(event.add("args", JsonLine().add("layer", site.scope).add("shape", site.shape)), site.device);
  }
  write_atomically(path, overwrite, "{\"traceEvents\": [\n" + events + "\n]}\n");
}

}  // namespace weft::tools
