// Faults that no exception can carry.
#pragma once

namespace weft::tools {

/// From now on these end the process with an error and status 1, in place of a crash: reading a mapped file that has
/// been cut short, and running out of memory where nothing may throw.
void explain_fatal_faults();

}  // namespace weft::tools
