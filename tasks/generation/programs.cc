// One network gives both graphs: the attention hook decides what they keep, and all that feeds nothing is dropped.
#include "weft/tasks/generation/programs.h"

#include <bit>

#include "weft/ops/compile.h"
#include "weft/ops/indexing/indexing.h"
#include "weft/ops/linear_attention/linear_attention.h"
#include "weft/ops/search/search.h"

namespace weft::generation {
namespace {

Variable search_cells(Graph& graph) { return graph.state("search_cells", i32, {symbol(std::string(cells_symbol))}); }

/// The cache of the attention layer that is being built.
PagedCache cache_of(const AttentionCall& call) {
  const Dim rows = symbol(std::string(call.kind == AttentionKind::cross ? sources_symbol : slots_symbol));
  Graph& graph = call.queries.graph();
  return {.keys = graph.state("cached_keys", call.keys.dtype(), {rows, call.keys.width()}),
          .values = graph.state("cached_values", call.values.dtype(), {rows, call.values.width()})};
}

bool has_running_sums(const AttentionCall& call) {
  return call.kind == AttentionKind::decoder && call.method.kind == AttentionMethod::linear;
}

/// What such a layer keeps in place of a cache.
RunningSums sums_of(const AttentionCall& call) {
  Graph& graph = call.queries.graph();
  const int64_t width = call.queries.width(), head_size = width / call.options.heads;
  return {.sums = graph.state("running_sums", f32, {symbol(std::string(sums_symbol)), width * (head_size + 1)}),
          .owners = graph.state("sum_owners", i32, {symbol(std::string(slots_symbol))})};
}

Program compile_write(const std::shared_ptr<Executor>& executor) {
  Graph graph;
  const Dims writes{symbol("writes")};
  const Variable cells = graph.input("cells", i32, writes);
  scatter(search_cells(graph), cells, graph.input("values", i32, writes));
  return compile(graph, executor);
}

Program compile_prefill(const Ensemble& model, const std::shared_ptr<Executor>& executor) {
  Graph graph;
  const Stream stream = packed_input(graph, "ids");
  const Variable targets = graph.input("targets", i32, stream.ids.shape());
  const Variable sum_rows = graph.input("sum_rows", i32, stream.sequences.first.shape());
  const AttentionKind kept = model.has_encoder() ? AttentionKind::cross : AttentionKind::decoder;
  model.build(graph, stream, stream, [&](const AttentionCall& call) {
    if (call.kind == kept && has_running_sums(call)) {
      start_sums(call.queries, call.keys, call.values, sums_of(call).sums, call.sequences, sum_rows,
                 call.options.heads);
    } else if (call.kind == kept) {
      const PagedCache cache = cache_of(call);
      scatter(cache.keys, targets, call.keys);
      scatter(cache.values, targets, call.values);
    }
    return packed_attention(call);
  });
  return compile(graph, executor);
}

Program compile_step(const Ensemble& model, const std::shared_ptr<Executor>& executor) {
  Graph graph;
  const Dim rows = symbol("rows"), requests = symbol("requests");
  const SearchInputs inputs{.cells = search_cells(graph),
                            .places = graph.input("places", i32, {rows, words_of<Place>}),
                            .requests = graph.input("requests", i32, {requests, words_of<SearchRequest>}),
                            .row_requests = graph.input("row_requests", i32, {rows})};
  const Stream stream{.ids = gather(inputs.cells, graph.input("token_cells", i32, {rows})),
                      .positions = graph.input("positions", i32, {rows})};
  const Sequences beams = pack(graph.input("beams", i32, {requests}), rows);
  const Variable sources = graph.input("sources", i32, {requests, 2});
  const Variable sum_rows = graph.input("sum_rows", i32, {rows, 2});

  const auto outputs = model.build(graph, packed_input(graph, "unused"), stream, [&](const AttentionCall& call) {
    if (call.kind == AttentionKind::encoder) return packed_attention(call);
    if (has_running_sums(call))
      return running_attention(call.queries, call.keys, call.values, sums_of(call), inputs.cells, inputs.places,
                               sum_rows, call.options.heads);
    PagedCache cache = cache_of(call);
    if (call.kind == AttentionKind::cross)
      return cross_attention(call.queries, cache.keys, cache.values, beams, sources, call.options);
    cache.table = inputs.cells, cache.places = inputs.places;
    return cached_attention(call.queries, call.keys, call.values, cache, call.options);
  });
  graph.output("records", search(model.logits(outputs), inputs));
  return compile(graph, executor);
}

}  // namespace

void StepInputs::clear() {
  places.clear(), positions.clear(), token_cells.clear(), row_requests.clear(), sum_rows.clear();
  requests.clear(), beams.clear(), sources.clear();
}

Programs::Programs(const Ensemble& model, const std::shared_ptr<Executor>& executor)
    : write_(compile_write(executor)),
      prefill_(compile_prefill(model, executor)),
      step_(compile_step(model, executor)) {}

void Programs::write(const CellWrites& writes) {
  write_feeder_.set("cells", writes.cells).set("values", writes.values).launch(write_);
}

void Programs::prefill(const PrefillInputs& inputs) {
  if (inputs.ids.empty()) return;
  prefill_feeder_.set("ids", inputs.ids)
      .set("ids_lengths", inputs.lengths)
      .set("targets", inputs.targets)
      .set("sum_rows", inputs.sum_rows)
      .launch(prefill_);
}

const TensorView& Programs::step(const StepInputs& inputs) {
  step_feeder_.set("places", inputs.places).set("positions", inputs.positions).set("token_cells", inputs.token_cells);
  step_feeder_.set("row_requests", inputs.row_requests)
      .set("requests", inputs.requests)
      .set("sum_rows", inputs.sum_rows);
  return step_feeder_.set("beams", inputs.beams).set("sources", inputs.sources).launch(step_)[0];
}

size_t Programs::arena_bytes(int64_t rows, int64_t tokens) {
  const auto arena = [](Program& program, std::map<int64_t, size_t>& known, int64_t count, const char* items,
                        const char* groups) {
    const int64_t size = std::bit_ceil<uint64_t>(count);
    if (!known.contains(size)) known[size] = program.summarize({{items, size}, {groups, 1}}).arena_bytes;
    return known[size];
  };
  return std::max(arena(step_, step_arenas_, rows, "rows", "requests"),
                  arena(prefill_, prefill_arenas_, tokens, "ids_tokens", "sequences"));
}

}  // namespace weft::generation
