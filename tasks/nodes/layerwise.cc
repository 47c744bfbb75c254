// Cuts the network into stages, and takes the nodes through each in batches.
#include "weft/tasks/nodes/layerwise.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "weft/memory/pin.h"
#include "weft/ops/compile.h"
#include "weft/ops/graph_attention/op.h"
#include "weft/ops/ops.h"
#include "weft/ops/sum_to/op.h"
#include "weft/runtime/interrupt.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

constexpr int64_t gpu_batch_nodes = 1 << 16, cpu_batch_nodes = 1 << 11;
constexpr int64_t gpu_edge_bytes = 256 << 20, cpu_edge_bytes = 16 << 20;  // Of the edges that are weighed together.

/// The outputs of a stage, in order. The last is there if a residual reads it.
enum Table { values, scores, layer_inputs };
/// Those of the last stage. The sum of a node's logits shows the host whether they are finite, wherever they stay.
enum Final { result, sums };

/// Hands each attention to a function.
struct Cutter : NodeInputs {
  Variable features(Graph& graph, DType dtype, int64_t width) const override {
    return graph.input("features", dtype, {symbol("nodes"), width});
  }
  AttendedNodes attend(const GraphAttentionCall& call) const override { return cut(call); }

  std::function<AttendedNodes(const GraphAttentionCall&)> cut;
};

int64_t row_bytes(Variable rows) { return rows.width() * size_of(rows.dtype()); }

Variable to_scores(Variable logits, ScoreFunction function) {
  if (function == ScoreFunction::softmax) return softmax(logits);
  return function == ScoreFunction::sigmoid ? activate(logits, Activation::sigmoid) : logits;
}

}  // namespace

/// The memory of one call.
class LayerwisePass::Run {
 public:
  Run(LayerwisePass& pass, const Adjacency& graph, const Tensor& features, int64_t batch_nodes)
      : pass_(pass),
        context_(pass.executor_->context()),
        device_(context_.device()),
        graph_(graph),
        features_(features) {
    const std::lock_guard lock(context_);
    int64_t widest = features.width() * size_of(features.dtype), of_tables = 0;
    for (const auto& [call, resumed] : pass.cuts_) {
      widest = std::max({widest, row_bytes(call.values), row_bytes(call.inputs)});
      of_tables = std::max(of_tables, row_bytes(call.values) + (is_read(resumed.inputs) ? row_bytes(call.inputs) : 0));
    }
    // Half of the room is for two layers' tables, a quarter for a batch's rows, and an eighth for its edges.
    constexpr int64_t rows_per_node = 8;
    const int64_t room = std::min<size_t>(pass.executor_->available_bytes(), INT64_MAX);
    const bool on_gpu = device_.is_cuda();
    const int64_t usual = std::min(1 + room / 4 / (rows_per_node * widest), on_gpu ? gpu_batch_nodes : cpu_batch_nodes);
    tables_fit_ = 2 * of_tables * graph.nodes() <= room / 2;
    batch_nodes_ = std::min(batch_nodes ? batch_nodes : usual, graph.nodes());
    edge_bytes_ = std::min(room / 8, on_gpu ? gpu_edge_bytes : cpu_edge_bytes);
  }

  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  ~Run() {
    try {
      wait();
    } catch (const Error&) {  // The device has failed, and so runs nothing that reads what is freed here.
    }
  }

  static bool is_read(Variable input) { return !input.users().empty(); }

  Tensor all_stages(ScoreFunction function) {
    for (size_t index = 0; index <= pass_.cuts_.size(); ++index) {
      Program& program = start(index, function);
      for (int64_t begin = 0; begin < graph_.nodes(); begin += batch_nodes_) {
        check_interruption();
        const int64_t end = std::min(begin + batch_nodes_, graph_.nodes());
        const std::lock_guard lock(context_);
        const auto outputs = program.launch(index == 0 ? std::vector<Feed>{{"features", features_.slice(0, begin, end)}}
                                                       : resume(pass_.cuts_[index - 1], begin, end));
        for (size_t i = 0; i < outputs.size(); ++i) context_.copy(outputs[i], written_[i].slice(0, begin, end));
      }
      wait();
    }
    require_finite(written_[sums]);
    return written_[result];
  }

 private:
  void require_finite(const Tensor& of_rows) const {
    const Tensor copy(of_rows.dtype, of_rows.shape, Device::cpu());
    {
      const std::lock_guard lock(context_);
      context_.copy(of_rows, copy);
      context_.wait();
    }
    const auto of_nodes = copy.span<float>();
    const auto stray = std::ranges::find_if_not(of_nodes, [](float x) { return std::isfinite(x); });
    require(stray == of_nodes.end(), "the scores of node {} are not finite{}", stray - of_nodes.begin(),
            pass_.dtype_ == f16 ? "; try the type f32" : "");
  }

  void wait() const {
    const std::lock_guard lock(context_);
    context_.wait();
  }

  /// Makes the last stage's tables the ones to read, and finds memory for this one's.
  Program& start(size_t index, ScoreFunction function) {
    const std::lock_guard lock(context_);
    Program& program = pass_.stage(index, function);
    read_ = std::exchange(written_, {});
    for (const auto& [name, output] : program.graph().outputs()) {
      const Shape shape{graph_.nodes(), output.width()};
      if (index == pass_.cuts_.size())
        written_.emplace_back(output.dtype(), shape, written_.size() == result ? features_.device : device_);
      else if (tables_fit_ || written_.size() == scores)
        written_.emplace_back(output.dtype(), shape, device_);
      else
        written_.push_back(pin(Tensor(output.dtype(), shape), context_));
    }
    return program;
  }

  /// The start of `buffer`, which grows to hold `bytes`.
  std::byte* room_in(Buffer& buffer, size_t bytes) const {
    if (buffer.size() < bytes) {
      context_.wait();
      buffer = {};
      buffer = Buffer(device_, bytes + bytes / 16);
    }
    return buffer.data();
  }

  TensorView place_in(Buffer& buffer, DType dtype, const Shape& shape) const {
    return {room_in(buffer, shape.elements() * size_of(dtype)), dtype, shape, device_};
  }

  TensorView on_device(const TensorView& integers, Buffer& buffer) const {
    if (integers.device == device_) return integers;
    TensorView copy = place_in(buffer, i32, integers.shape);
    context_.copy(integers, copy);
    return copy;
  }

  /// The inputs of the stage after `cut`, for the nodes from `begin` to `end`.
  std::vector<Feed> resume(const Cut& cut, int64_t begin, int64_t end) {
    const TensorView attended = place_in(attended_, read_[values].dtype, {end - begin, read_[values].width()});
    const int32_t* const offsets = graph_.offsets().data();
    const int64_t heads = read_[scores].width() / 2, most_edges = edge_bytes_ / sizeof(float) / heads;
    for (int64_t first = begin, last = 0; first < end; first = last) {
      // At least one node, however many edges it has.
      last = std::upper_bound(offsets + first + 2, offsets + end + 1, offsets[first] + most_edges) - offsets - 1;
      attend(cut.call.options, first, last, attended.slice(0, first - begin, last - begin));
    }
    std::vector<Feed> feeds{{cut.resumed.values.name(), attended}};
    if (read_.size() > layer_inputs)
      feeds.push_back({cut.resumed.inputs.name(), read_[layer_inputs].slice(0, begin, end)});
    return feeds;
  }

  void attend(const GraphAttentionOptions& options, int32_t first, int32_t last, const TensorView& out) {
    std::vector<int32_t> offsets(graph_.offsets().begin() + first, graph_.offsets().begin() + last + 1);
    const TensorView sources = on_device(graph_.sources().slice(0, offsets.front(), offsets.back()), sources_);
    for (const int32_t origin = offsets.front(); int32_t & offset : offsets) offset -= origin;
    const TensorView bounds = on_device(view_of(offsets), offsets_);
    const TensorView begins = bounds.slice(0, 0, last - first), ends = bounds.slice(0, 1, last - first + 1);

    const GraphAttention op({options.negative_slope, options.self_loops, {}, first});
    Operands operands{context_, {read_[values], read_[scores], begins, ends, sources, {}}, {out}};
    operands.settled.resize(operands.inputs.size());
    const Kernel kernel = op.bind(operands);
    operands.scratch = room_in(scratch_, kernel.scratch_bytes);
    kernel.run(operands);
  }

  LayerwisePass& pass_;
  const Context& context_;
  Device device_;
  const Adjacency& graph_;
  const Tensor& features_;
  bool tables_fit_ = false;  // On the device. Or else they are pinned on the host.
  int64_t batch_nodes_ = 0, edge_bytes_ = 0;
  std::vector<Tensor> read_, written_;
  Buffer attended_, offsets_, sources_, scratch_;
};

LayerwisePass::LayerwisePass(const Network& network, DType dtype, std::shared_ptr<Executor> executor)
    : executor_(std::move(executor)), dtype_(dtype) {
  Cutter cutter;
  cutter.cut = [&](const GraphAttentionCall& call) {
    const auto input_like = [&](std::string_view name, Variable rows) {
      return whole_.input(of_layer(name, call.layer), rows.dtype(), rows.shape());
    };
    cuts_.push_back({call, {input_like("attended", call.values), input_like("inputs", call.inputs)}});
    return cuts_.back().resumed;
  };
  logits_ = cast(network.build(whole_, dtype, {.nodes = &cutter}).logits, f32);
}

Program& LayerwisePass::stage(size_t index, ScoreFunction function) {
  const bool is_last = index == cuts_.size();
  const std::pair key(index, is_last ? function : ScoreFunction::none);
  if (const auto found = stages_.find(key); found != stages_.end()) return found->second;
  Graph graph(whole_);
  if (is_last) {
    const Variable logits = graph.counterpart(logits_);
    graph.output("result", to_scores(logits, function));
    graph.output("sums", sum_to(logits, {logits.shape()[0], 1}));
  } else {
    const auto& [call, resumed] = cuts_[index];
    graph.output("values", graph.counterpart(call.values));
    graph.output("scores", graph.counterpart(call.scores));
    if (Run::is_read(resumed.inputs)) graph.output("inputs", graph.counterpart(call.inputs));
  }
  return stages_.emplace(key, compile(graph, executor_)).first->second;
}

Tensor LayerwisePass::run(const Adjacency& graph, const Tensor& features, ScoreFunction function, int64_t batch_nodes) {
  if (graph.nodes() == 0) return {f32, {0, logits_.width()}, features.device};
  return Run(*this, graph, features, batch_nodes).all_stages(function);
}

}  // namespace weft
