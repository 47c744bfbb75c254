// Counts requests by path and tokens by model.
#include "weft/tools/serve/metrics.h"

#include <fmt/format.h>

namespace weft::serve {
namespace {

std::string label_value(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (character == '"' || character == '\\' || character == '\n') escaped += '\\';
    escaped += character == '\n' ? 'n' : character;
  }
  return escaped;
}

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
}

}  // namespace

void Metrics::record(std::string_view path, int status, double seconds, const Usage& usage) {
  const std::lock_guard lock(mutex_);
  Route& route = routes_[std::string(path)];
  ++route.by_status[status], ++route.count, route.seconds += seconds;
  for (size_t i = 0; i < bounds.size(); ++i) route.within[i] += seconds <= bounds[i];
  if (usage.model.empty()) return;
  Usage& total = models_[usage.model];
  total.inputs += usage.inputs, total.truncated += usage.truncated;
  total.input_tokens += usage.input_tokens, total.output_tokens += usage.output_tokens;
}

std::string Metrics::text(int requests_in_progress) const {
  const std::lock_guard lock(mutex_);
  std::string text = heading("weft_requests_in_progress", "gauge", "Requests that wait for a model or run on one.");
  text += fmt::format("weft_requests_in_progress {}\n", requests_in_progress);

  text += heading("weft_requests_total", "counter", "Requests that have ended. Status 499 means that the client left.");
  for (const auto& [path, route] : routes_)
    for (const auto& [status, count] : route.by_status)
      text += fmt::format("weft_requests_total{{path=\"{}\",status=\"{}\"}} {}\n", path, status, count);

  text += heading("weft_request_seconds", "histogram", "Time from a request's head to the end of its work.");
  for (const auto& [path, route] : routes_) {
    const auto add = [&text, &path = path](std::string_view suffix, std::string_view label, auto value) {
      text += fmt::format("weft_request_seconds_{}{{path=\"{}\"{}}} {}\n", suffix, path, label, value);
    };
    for (size_t i = 0; i < bounds.size(); ++i) add("bucket", fmt::format(",le=\"{}\"", bounds[i]), route.within[i]);
    add("bucket", ",le=\"+Inf\"", route.count);
    add("sum", "", route.seconds);
    add("count", "", route.count);
  }

  const auto add_by_model = [&](std::string_view name, int64_t Usage::*count, std::string_view help) {
    text += heading(name, "counter", help);
    for (const auto& [model, usage] : models_)
      text += fmt::format("{}{{model=\"{}\"}} {}\n", name, label_value(model), usage.*count);
  };
  add_by_model("weft_inputs_total", &Usage::inputs, "Texts, pairs and prompts that a model has read.");
  add_by_model("weft_truncated_inputs_total", &Usage::truncated, "Inputs that were too long, and were cut.");
  add_by_model("weft_input_tokens_total", &Usage::input_tokens, "Tokens that a model has read.");
  add_by_model("weft_output_tokens_total", &Usage::output_tokens, "Tokens that a model has generated.");
  return text;
}

}  // namespace weft::serve
