// The defaults of an op.
#include "weft/graph/op.h"

#include "weft/graph/graph.h"
#include "weft/runtime/require.h"

namespace weft {

std::string Op::recipe() const { return fmt::format("{}@{}", name(), fmt::ptr(this)); }

std::vector<Variable> Op::gradient(const Backward&) const { return {}; }

}  // namespace weft
