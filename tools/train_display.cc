// Puts a job's numbers into words.
#include "weft/tools/train_display.h"

#include "weft/runtime/require.h"
#include "weft/tools/console.h"

namespace weft::tools {

TrainDisplay::~TrainDisplay() { show_status(""); }

bool TrainDisplay::is_due() {
  const auto now = std::chrono::steady_clock::now();
  if (now - drawn_ < std::chrono::milliseconds(100)) return false;
  drawn_ = now;
  return true;
}

std::string TrainDisplay::pace() const {
  const auto left = static_cast<int64_t>(std::min(progress_.seconds_left, 1e9));
  return fmt::format("{:.0f} {}/s  {}:{:02}:{:02} left", progress_.per_second, progress_.unit, left / 3600,
                     left / 60 % 60, left % 60);
}

void TrainDisplay::show_step(const JobProgress& progress) {
  constexpr int bar_width = 20;
  progress_ = progress;
  if (!is_due()) return;
  const std::string done(bar_width * progress.step / progress.steps, '=');
  show_status(fmt::format("[{:<{}}] {}/{}  loss {:.4f}  {}", done, bar_width, progress.step, progress.steps,
                          progress.loss, pace()));
}

void TrainDisplay::show_log(const StepLog& entry) {
  std::string text = fmt::format("step {}  loss {:.4f}  rate {:.2e}  norm {:.3f}", entry.step, entry.loss,
                                 entry.learning_rate, entry.grad_norm);
  text += progress_.step ? fmt::format("  {}\n", pace()) : "\n";
  if (const auto& evaluation = entry.evaluation) {
    text += fmt::format("step {}  evaluation: loss {:.4f}", entry.step, evaluation->loss);
    if (entry.perplexity) text += fmt::format("  perplexity {:.2f}", *entry.perplexity);
    if (evaluation->accuracy) text += fmt::format("  accuracy {:.2f}%", 100 * *evaluation->accuracy);
    text += '\n';
  }
  show_status("");
  drawn_ = {};
  try {
    if (!output_closed_) print(json_ ? entry.json() : text);
  } catch (const OutputClosed&) {
    output_closed_ = true;  // The job's result is its folder, so it goes on.
  }
}

}  // namespace weft::tools
