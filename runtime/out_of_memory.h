// Puts the standard library's failures to get memory, or a thread and its stack, into Weft's own terms.
#pragma once

#include <exception>

namespace weft {

bool is_out_of_memory(const std::exception& failure);
/// Its `what()`, or better words where those are the standard library's.
const char* cause_of(const std::exception& failure);

/// For the `catch (...)` around a public call. Throws the exception again, as OutOfMemory if it means that.
[[noreturn]] void rethrow_translated();
/// Needs no memory.
[[noreturn]] void throw_out_of_memory();

}  // namespace weft
