// `weft bench`.
#include <algorithm>

#include "weft/runtime/spelling.h"
#include "weft/tasks/replicas.h"
#include "weft/tools/console.h"
#include "weft/tools/json_line.h"
#include "weft/tools/measure.h"
#include "weft/tools/model_command.h"

namespace weft::tools {
namespace {

constexpr int64_t max_tokens = 1 << 21;

class Bench : public ModelCommand {
 public:
  Bench()
      : ModelCommand("bench", "Times named workloads, which have random weights, or any model",
                     "  weft bench bert-64 gpt2-1 --json\n"
                     "  weft bench sentence-transformers/all-MiniLM-L6-v2 --batch 1,8,32 --length 64\n"
                     "  weft bench openai-community/gpt2 --length 16 --new-tokens 64") {
    add("workloads", names_, "Workloads or models; by default all workloads that are meant for the device");
    add("--list", list_, "Prints the names of the workloads");
    add("--seconds", seconds_, "How long to repeat each; by default 1");
    add("--json", json_, "Prints one JSON object for each");
    group("For a model");
    add_sizes("--batch", batches_, "Sequences or images; by default 1");
    add_sizes("--length", lengths_, "Tokens in each sequence; by default 128, or the model's limit");
    add("--changing", work_.changing,
        "Draws new lengths for each call, from 0.5 to 1.5 times --length, and gives the mean");
    add_count("--new-tokens", new_tokens_, "Times generation, in place of a forward pass");
    add_count("--num-beams", beams_, "By default 1");
    add("--temperature", work_.temperature, "Samples, as do --top-k and --top-p; by default the search is greedy");
    add("--top-k", work_.top_k, "As in generate");
    add("--top-p", work_.top_p, "As in generate");
    add_model_options();
  }

  int run() override {
    require_usage(device_list(model_options_.device).size() == 1, "bench measures one device, not a list");
    if (list_) {
      for (const Workload& workload : workloads_) print(workload.name + '\n');
      return 0;
    }
    if (names_.empty()) {
      const bool on_cpu = !Context(model_options_.device, {.threads = 1, .log = log}).device().is_cuda();
      for (const Workload& workload : workloads_)
        if (workload.is_for_cpu() == on_cpu) names_.push_back(workload.name);
    }
    for (const std::string& target : names_) check(target);

    int status = 0;
    for (const std::string& target : names_) {
      try {
        const Workload* workload = find(target);
        workload ? print_figures(target, measure_workload(*workload)) : measure_model(target);
      } catch (const Error& error) {
        log_error(fmt::format("{}: {}", target, error.what()));
        status = 1;
      }
    }
    return status;
  }

 private:
  void add_sizes(std::string name, std::vector<int32_t>& sizes, std::string help) {
    add(std::move(name), "N,...", std::move(help), [&sizes](std::string_view text) {
      Value<std::vector<int32_t>>::read(text, sizes);
      require(!sizes.empty() && std::ranges::min(sizes) > 0, "expected numbers from 1 up, but found '{}'", text);
    });
  }

  const Workload* find(const std::string& target) const {
    const auto found = std::ranges::find(workloads_, target, &Workload::name);
    return found == workloads_.end() ? nullptr : &*found;
  }

  void check(const std::string& target) const {
    const bool searches = beams_ || work_.temperature || work_.top_k || work_.top_p;
    if (find(target)) {
      require_usage(batches_.empty() && lengths_.empty() && !work_.changing && !new_tokens_ && !searches &&
                        model_options_.config.empty() && model_options_.definition.empty() &&
                        model_options_.architecture.empty(),
                    "{} has a model and sizes of its own; to choose them, name a model", target);
      return;
    }
    require_usage(!searches || new_tokens_, "--num-beams and sampling need --new-tokens");
    const int64_t batch = batches_.empty() ? 1 : std::ranges::max(batches_);
    const int64_t length = lengths_.empty() ? usual_length({}) : std::ranges::max(lengths_);
    require_usage(batch * length <= max_tokens, "--batch times --length may be at most {}", max_tokens);
    std::vector<std::string> known;
    for (const Workload& workload : workloads_) known.push_back(workload.name);
    const std::string hint = suggestion(target, known);
    std::error_code ignored;
    require_usage(model_options_.random_weights || target.find('/') != target.npos || exists(folder / target, ignored),
                  "'{}' is no workload, folder or hub id{}", target, hint.empty() ? "; see --list" : hint);
  }

  Measurement measure_workload(const Workload& workload) const {
    ModelOptions chosen = model_options();
    if (workload.is_for_cpu()) chosen.device = "cpu";
    if (workload.measure) return workload.measure(chosen, seconds_);
    chosen.random_weights = true;
    chosen.architecture = workload.model.architecture;
    chosen.config = workload.model.config;
    return measure(Model::load(workload.model.definition, chosen), workload.work, seconds_);
  }

  /// Each batch size at each length.
  void measure_model(const std::string& target) const {
    const Model model = Model::load(locate(target), model_options());
    Work work = work_;
    work.new_tokens = new_tokens_.value_or(0), work.beams = beams_.value_or(1);
    for (const int32_t length : lengths_.empty() ? std::vector{usual_length(model.facts())} : lengths_) {
      for (const int32_t batch : batches_.empty() ? std::vector{1} : batches_) {
        work.lengths.assign(batch, length);
        const bool several = batches_.size() > 1 || lengths_.size() > 1;
        print_figures(several ? fmt::format("{} {}x{}", target, batch, length) : target,
                      measure(model, work, seconds_));
      }
    }
  }

  void print_figures(const std::string& target, const Measurement& measured) const {
    const float milliseconds = work_.changing ? measured.mean_milliseconds : measured.milliseconds;
    const int64_t peak_mib = ceil_div(measured.peak_bytes, 1 << 20);
    if (!json_)
      return print(fmt::format("{:<16} {:>10.3f} ms {:>7} MiB  {} on {}, {} calls\n", target, milliseconds, peak_mib,
                               measured.dtype, measured.device, measured.calls));
    JsonLine json;
    json.add("workload", target).add("ms", milliseconds).add("peak_mib", peak_mib).add("calls", measured.calls);
    print(json.add("device", to_string(measured.device)).add("dtype", to_string(measured.dtype)).text() + '\n');
  }

  const std::vector<Workload> workloads_ = workloads();
  std::vector<std::string> names_;
  bool list_ = false, json_ = false;
  double seconds_ = 1;
  std::vector<int32_t> batches_, lengths_;
  std::optional<int> new_tokens_, beams_;
  Work work_;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<Bench>(); }

}  // namespace weft::tools
