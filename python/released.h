// Calls into the library while other Python threads run.
#pragma once

#include <nanobind/nanobind.h>

#include "weft/runtime/interrupt.h"

namespace weft::python {

/// While it lives, this thread has let go of the GIL, and a long call raises what a signal's handler does.
/// Whatever may wait for a model needs one, since the thread that it waits for may be calling back into Python.
class Released {
  using Clock = std::chrono::steady_clock;

  // Seldom, because another thread may keep the GIL for milliseconds.
  void handle_signals() {
    if (Clock::now() < next_look_) return;
    const nanobind::gil_scoped_acquire acquired;
    if (acquired && PyErr_CheckSignals() != 0) throw nanobind::python_error();
    next_look_ = Clock::now() + interrupt_period;
  }

  Clock::time_point next_look_ = Clock::now() + interrupt_period;
  nanobind::gil_scoped_release released_;
  InterruptScope scope_{[this] { handle_signals(); }};
};

/// For a function whose arguments and result need no Python while it runs.
using releases = nanobind::call_guard<Released>;

template <class Call>
auto released(const Call& call) {
  const Released scope;
  return call();
}

}  // namespace weft::python
