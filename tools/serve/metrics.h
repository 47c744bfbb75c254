// What the server has done, in Prometheus's text format.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace weft::serve {

/// What one request had a model do.
struct Usage {
  std::string model;
  int64_t inputs = 0, truncated = 0, input_tokens = 0, output_tokens = 0;
};

/// Safe to use from many threads.
class Metrics {
 public:
  /// `path` is one of a few, never a client's own text.
  void record(std::string_view path, int status, double seconds, const Usage& usage);
  std::string text(int requests_in_progress) const;

 private:
  static constexpr std::array bounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                     0.5,   1.,     2.5,   5.,   10.,   30.,  60.};

  struct Route {
    std::map<int, int64_t> by_status;
    std::array<int64_t, bounds.size()> within{};  // Requests that took at most each of the bounds.
    int64_t count = 0;
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Route> routes_;
  std::map<std::string, Usage> models_;
};

}  // namespace weft::serve
