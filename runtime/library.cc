// Opens a shared library, and finds its symbols.
#include "weft/runtime/library.h"

#include <dlfcn.h>

#include "weft/runtime/require.h"

namespace weft {

Library::Library(const std::string& file, std::string_view otherwise)
    : library_(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (!library_) fail("{}; put its folder in LD_LIBRARY_PATH, or {}", dlerror(), otherwise);
}

void* Library::address(const char* name) const {
  void* found = dlsym(library_, name);
  if (!found) fail("{}", dlerror());
  return found;
}

}  // namespace weft
