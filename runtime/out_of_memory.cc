// Nothing here allocates: a copy of an exception shares its message, and the C++ runtime has a reserve for throwing.
#include "weft/runtime/out_of_memory.h"

#include <new>
#include <system_error>

#include "weft/runtime/error.h"

namespace weft {
namespace {

const OutOfMemory no_memory("out of host memory");
const OutOfMemory no_thread("cannot start a thread: the process is out of memory, or at its limit of threads");

const OutOfMemory* translation_of(const std::exception& failure) {
  if (dynamic_cast<const std::bad_alloc*>(&failure)) return &no_memory;
  const auto* const refusal = dynamic_cast<const std::system_error*>(&failure);
  if (refusal && refusal->code() == std::errc::not_enough_memory) return &no_memory;
  if (refusal && refusal->code() == std::errc::resource_unavailable_try_again) return &no_thread;
  return dynamic_cast<const OutOfMemory*>(&failure);
}

}  // namespace

bool is_out_of_memory(const std::exception& failure) { return translation_of(failure) != nullptr; }

const char* cause_of(const std::exception& failure) {
  const OutOfMemory* const translation = translation_of(failure);
  return translation ? translation->what() : failure.what();
}

void rethrow_translated() try { throw; } catch (const std::exception& failure) {
  if (const OutOfMemory* const translation = translation_of(failure)) throw OutOfMemory(*translation);
  throw;
}

void throw_out_of_memory() { throw OutOfMemory(no_memory); }

}  // namespace weft
