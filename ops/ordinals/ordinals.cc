// The arguments of `ordinals`.
#include "weft/ops/ordinals/ordinals.h"

#include "weft/ops/checks.h"
#include "weft/ops/ordinals/op.h"

namespace weft {

Variable ordinals(Variable ids, const Sequences& sequences, int32_t skipped) {
  require_type("ordinals", "the tensor of ids", ids, sequences.positions.type());
  return ids.graph().add<Ordinals>({ids, sequences.positions}, skipped);
}

}  // namespace weft
