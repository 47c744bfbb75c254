// Lets a long command finish its step and save, when it is asked to stop.
#pragma once

namespace weft::tools {

/// From now on SIGINT and SIGTERM are only noted. Another Ctrl-C, a second or more later, ends the process at once.
void catch_stop_signals();

/// The signal that has come, or 0.
int stop_signal();

}  // namespace weft::tools
