// The defaults of an op.
#include "weft/graph/op.h"

#include "weft/runtime/require.h"

namespace weft {

std::string Op::recipe() const { return fmt::format("{}@{}", name(), fmt::ptr(this)); }

}  // namespace weft
