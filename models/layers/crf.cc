// The layer that puts a conditional random field over a token classifier's logits.
#include "weft/models/layers/layers.h"

namespace weft {
namespace {

/// The names and the initial values are those of pytorch-crf.
Variable crf_layer(const LayerCall& call) {
  const int64_t labels = call.input().width();
  const auto scores = [&](const char* name, const Shape& shape) {
    return call.assembly.parameter({name, shape, {Initializer::Kind::uniform, 0.1}});
  };
  require(!call.assembly.crf, "crf: a model can have only one");
  call.assembly.crf = {scores("start_transitions", {labels}), scores("end_transitions", {labels}),
                       scores("transitions", {labels, labels})};
  return call.assembly.crf_logits = call.x;
}

}  // namespace

std::vector<LayerType> crf_layers() { return {{"crf", crf_layer, {"name"}}}; }

}  // namespace weft
