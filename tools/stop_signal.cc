// A handler can reach nothing but globals, so here are the command's only ones.
#include "weft/tools/stop_signal.h"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace weft::tools {
namespace {

// Wrappers such as `timeout` send one request twice: to the process, and to its group.
constexpr int64_t echo_milliseconds = 1000;

std::atomic<int> received = 0;
std::atomic<int64_t> received_at = 0;

void note(int signal) {
  timespec clock{};
  clock_gettime(CLOCK_MONOTONIC, &clock);
  const int64_t now = clock.tv_sec * 1000 + clock.tv_nsec / 1'000'000;
  if (int64_t never = 0; received_at.compare_exchange_strong(never, now)) {
    received = signal;
  } else if (signal == SIGINT && now - received_at >= echo_milliseconds) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

int stop_signal() { return received; }

}  // namespace weft::tools
