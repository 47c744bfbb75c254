// How engines hold the ops of a Transformer. A name or an attribute that is here never changes its meaning.
//
// The kernels trust the spans and positions that they are given, and a file is not to be trusted. So these must come
// straight from `pack`, and the ops of decoding, which read through tables of the caller's, cannot be stored.
#include <algorithm>

#include "weft/graph/stored_op.h"
#include "weft/ops/attention/op.h"
#include "weft/ops/checks.h"
#include "weft/ops/dropout/op.h"
#include "weft/ops/elementwise/names.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/indexing/op.h"
#include "weft/ops/indexing/padded.h"
#include "weft/ops/layout/cast.h"
#include "weft/ops/loss/op.h"
#include "weft/ops/matmul/op.h"
#include "weft/ops/norm/op.h"
#include "weft/ops/ops.h"
#include "weft/ops/ordinals/op.h"
#include "weft/ops/ordinals/ordinals.h"
#include "weft/ops/reduce/op.h"
#include "weft/ops/rotary/op.h"
#include "weft/ops/sequence/op.h"
#include "weft/ops/sequence/stored.h"
#include "weft/ops/softmax/op.h"

namespace weft {
namespace {

Dim read_dim(const StoredNode& node, std::string_view name) {
  const auto dims = node.get<Dims>(name);
  require(dims.rank() == 1, "the attribute '{}' must be one dimension", name);
  return dims[0];
}

const StoredOp& stored_cast = StoredOp::define<Cast>(
    "cast",
    [](const Cast& op) {
      return Attributes{{"dtype", to_string(op.dtype)}};
    },
    [](const StoredNode& node) {
      return cast(node[0], node.one_of("dtype", {f32, f16, bf16, i32}));
    });

const StoredOp& stored_elementwise = StoredOp::define<Elementwise>(
    "elementwise",
    [](const Elementwise& op) -> Attributes {
      const Elementwise::Formula& formula = op.formula;
      if (formula.combine != Combine::none) return {{"function", formula.combine == Combine::add ? "add" : "multiply"}};
      if (formula.activation == Activation::none) return {{"function", "scale"}, {"factor", formula.factor}};
      return {{"function", to_string(formula.activation)}};
    },
    [](const StoredNode& node) {
      const auto function = node.get<std::string>("function");
      if (function == "add") return node[0] + node[1];
      if (function == "multiply") return node[0] * node[1];
      if (function == "scale") return scale(node[0], node.get<float>("factor"));
      const auto* name = std::ranges::find(activation_names, function);
      require(name != activation_names.end(), "there is no function '{}'", function);
      return activate(node[0], static_cast<Activation>(name - activation_names.begin()));
    });

const StoredOp& stored_linear =
    StoredOp::define<Matmul>("linear", [](const StoredNode& node) { return linear(node[0], node[1], node[2]); });

const StoredOp& stored_norm = StoredOp::define<Norm>(
    "norm",
    [](const Norm& op) {
      using enum NormFormula::Kind;
      const char* kind = op.formula.kind == layer ? "layer" : op.formula.kind == rms ? "rms" : "unit";
      return Attributes{{"kind", kind}, {"eps", op.formula.eps}};
    },
    [](const StoredNode& node) {
      const auto kind = node.get<std::string>("kind");
      const auto eps = node.get<float>("eps");
      if (kind == "layer") return layer_norm(node[0], node[1], node[2], eps);
      if (kind == "rms") return rms_norm(node[0], node[1], eps);
      require(kind == "unit", "there is no norm of the kind '{}'", kind);
      return unit_norm(node[0], eps);
    });

const StoredOp& stored_gather = StoredOp::define<Gather>(
    "gather",
    [](const Gather& op) {
      return Attributes{{"selects", op.selects}, {"padding", op.padding}};
    },
    [](const StoredNode& node) {
      return node.get<bool>("selects") ? select_rows(node[0], node[1])
                                       : gather_padded(node[0], node[1], node.get<int32_t>("padding"));
    });

const StoredOp& stored_scatter =
    StoredOp::define<Scatter>("scatter", [](const StoredNode& node) { return scatter(node[0], node[1], node[2]); });

const StoredOp& stored_sum_rows = StoredOp::define<SumRows>(
    "sum_rows",
    [](const SumRows& op) {
      return Attributes{{"dtype", to_string(op.dtype)}, {"exact", op.exact}};
    },
    [](const StoredNode& node) {
      require_floats("sum_rows", node[0]);
      require_matrix("sum_rows", "x", node[0]);
      const DType dtype = node.one_of("dtype", {f32, node[0].dtype()});
      return node.graph.add<SumRows>({node[0]}, dtype, node.get<bool>("exact"));
    });

const StoredOp& stored_softmax = StoredOp::define<Softmax>(
    "softmax",
    [](const Softmax& op) {
      return Attributes{{"logarithm", op.logarithm}};
    },
    [](const StoredNode& node) {
      if (node[Softmax::indices]) return log_probability(node[0], node[Softmax::indices]);
      return node.get<bool>("logarithm") ? log_softmax(node[0], node[Softmax::others]) : softmax(node[0]);
    });

const StoredOp& stored_loss = StoredOp::define<Loss>(
    "cross_entropy",
    [](const Loss& op) {
      return Attributes{{"smoothing", op.smoothing}};
    },
    [](const StoredNode& node) { return cross_entropy(node[0], node[1], node[2], node.get<float>("smoothing")).loss; });

const StoredOp& stored_dropout = StoredOp::define<Dropout>(
    "dropout",
    [](const Dropout& op) {
      return Attributes{{"rate", op.site.rate}};
    },
    [](const StoredNode& node) { return dropout(node[0], node.get<float>("rate")); });

const StoredOp& stored_rotary = StoredOp::define<Rotary>(
    "rotary",
    [](const Rotary& op) {
      return Attributes{{"head_size", op.options.head_size},
                        {"interleaved", op.options.interleaved},
                        {"amplitude", op.options.amplitude}};
    },
    [](const StoredNode& node) {
      return rotary(node[0], node[1], node[2],
                    {node.get<int64_t>("head_size"), node.get<bool>("interleaved"), node.get<float>("amplitude")});
    });

const StoredOp& stored_pack = StoredOp::define<PackSequences>(
    "pack",
    [](const PackSequences& op) {
      return op.length ? Attributes{{"count", Dims{op.count}}, {"length", op.length}}
                       : Attributes{{"tokens", Dims{op.tokens}}};
    },
    [](const StoredNode& node) {
      if (node[0]) return pack(node[0], read_dim(node, "tokens")).spans;
      return pack_evenly(node.graph, read_dim(node, "count"), node.get<int64_t>("length")).spans;
    });

const StoredOp& stored_pool = StoredOp::define<Pool>(
    "pool",
    [](const Pool& op) {
      using enum Pooling;
      return Attributes{{"by", op.pooling == mean ? "mean" : op.pooling == max ? "max" : "mean_sqrt_length"}};
    },
    [](const StoredNode& node) {
      using enum Pooling;
      const auto by = node.get<std::string>("by");
      require(by == "mean" || by == "max" || by == "mean_sqrt_length", "there is no pooling by '{}'", by);
      return pool(node[0], packed_with(node[1]), by == "mean" ? mean : by == "max" ? max : mean_sqrt_length);
    });

const StoredOp& stored_ordinals = StoredOp::define<Ordinals>(
    "ordinals",
    [](const Ordinals& op) {
      return Attributes{{"skipped", op.skipped}};
    },
    [](const StoredNode& node) { return ordinals(node[0], packed_with(node[1]), node.get<int32_t>("skipped")); });

const StoredOp& stored_attention = StoredOp::define<PackedAttention>(
    "attention",
    [](const PackedAttention& op) {
      return Attributes{{"heads", op.heads.count},
                        {"causal", op.causal},
                        {"scale", op.heads.scale},
                        {"dropout", op.dropout.rate},
                        {"longest", op.longest}};
    },
    [](const StoredNode& node) {
      const Sequences of_keys = packed_with(node[PackedAttention::key_spans]);
      require_matrix("attention", "the tensor of keys", node[1]);
      require(of_keys.positions.shape()[0] == node[1].shape()[0], "attention: the keys' spans are of other rows");
      return cross_attention(node[0], node[1], node[2], packed_with(node[PackedAttention::query_spans]), of_keys.spans,
                             {.heads = node.get<int64_t>("heads"),
                              .causal = node.get<bool>("causal"),
                              .scale = node.get<float>("scale"),
                              .distance_bias = node[AttentionInput::distance_bias],
                              .dropout = node.get<float>("dropout"),
                              .longest = node.get<int32_t>("longest")});
    });

}  // namespace

Sequences packed_with(Variable part) {
  const Node* packing = part.producer();
  require(packing && packing->as<PackSequences>(),
          "the spans and positions of sequences must come straight from `pack`");
  const std::vector<Variable>& parts = packing->outputs;
  return {parts[PackSequences::spans], parts[PackSequences::first], parts[PackSequences::last],
          parts[PackSequences::positions]};
}

}  // namespace weft
