// Handlers that write one line and exit. They leave the log alone, whose lock the thread may hold.
#include "weft/tools/last_words.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "weft/runtime/out_of_memory.h"
#include "weft/tools/mapped_files.h"

namespace weft::tools {
namespace {

std::terminate_handler usual_termination = nullptr;

[[noreturn]] void exit_with(const char* subject, const char* cause) {
  static std::atomic_flag said;
  while (said.test_and_set()) pause();  // The threads of a pool meet a fault together.
  dprintf(STDERR_FILENO, "weft: error: %s%s\n", subject, cause);
  _exit(1);
}

/// The signal comes from the thread's own read of the file, which is never within the allocator. So it may allocate.
void on_bus_error(int signal, siginfo_t* fault, void*) {
  const auto address = reinterpret_cast<uintptr_t>(fault->si_addr);
  if (fault->si_code == BUS_ADRERR)
    for (const Mapping& mapping : mapped_files())
      if (mapping.begin <= address && address < mapping.end)
        exit_with(mapping.file.c_str(), ": was cut short while in use, or its disk has failed");
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// For memory that runs out where no exception may pass, as in a thread of the HTTP library.
void on_termination() {
  try {
    if (const std::exception_ptr failure = std::current_exception()) std::rethrow_exception(failure);
  } catch (const std::exception& failure) {
    if (is_out_of_memory(failure)) exit_with("", cause_of(failure));
  } catch (...) {  // The usual handler names its type.
  }
  usual_termination();
}

}  // namespace

void explain_fatal_faults() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
  usual_termination = std::set_terminate(on_termination);
}

}  // namespace weft::tools
