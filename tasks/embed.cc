// Embeddings: pooled hidden states, then a sentence-transformers model's own modules.
#include "weft/tasks/embed.h"

#include <algorithm>

#include "weft/ops/ops.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"
#include "weft/runtime/spelling.h"
#include "weft/tasks/input_reader.h"
#include "weft/tasks/model.h"
#include "weft/tasks/replicas.h"

namespace weft {
namespace {

Pooling to_pooling(SentenceTransformer::Pooling pooling) {
  using enum SentenceTransformer::Pooling;
  switch (pooling) {
    case cls: return Pooling::first;
    case max: return Pooling::max;
    case mean: return Pooling::mean;
    case mean_sqrt_length: return Pooling::mean_sqrt_length;
    case last_token: return Pooling::last;
  }
  fail("unknown pooling");
}

Variable apply(const SentenceTransformer::Dense& dense, Variable x) {
  Graph& graph = x.graph();
  x = linear(x, graph.constant(dense.weight, f32), dense.bias ? graph.constant(*dense.bias, f32) : Variable());
  if (dense.activation == "identity") return x;
  using enum Activation;
  for (const Activation activation : {tanh, relu, gelu, silu, sigmoid})
    if (to_string(activation) == dense.activation) return activate(x, activation);
  fail("unknown activation '{}'", dense.activation);
}

Batcher& embedding_batcher(LoadedModel& model, const SentenceTransformer& modules, const EmbedOptions& options) {
  const bool normalize = options.normalize.value_or(modules.normalize);
  const auto readout = [&](const NetworkOutputs& outputs, const Sequences& source) {
    return embedding(outputs, source, model.facts(), modules, options);
  };
  const int chosen = options.pooling ? static_cast<int>(*options.pooling) : -1;
  return model.batcher(fmt::format("embed {} {}", chosen, normalize), readout);
}

std::string choose_prompt(const SentenceTransformer& modules, const EmbedOptions& options) {
  require(!options.prompt || !options.prompt_name, "give a prompt or a prompt_name, not both");
  if (!options.prompt_name) return options.prompt.value_or(modules.default_prompt);
  std::vector<std::string> names;
  for (const auto& [name, prompt] : modules.prompts) {
    if (name == options.prompt_name) return prompt;
    names.push_back(name);
  }
  fail("the model has no prompt named '{}'{}", *options.prompt_name, suggestion(*options.prompt_name, names));
}

// As sentence-transformers counts them: with a leading special token, but not a closing one.
int32_t count_prompt_tokens(const Tokenizer& tokenizer, const std::string& prompt) {
  const Encoding encoding = tokenizer.encode(prompt, {.offsets = true});
  return encoding.ids.empty() ? 0 : std::ssize(encoding.ids) - encoding.special.back();
}

struct Embedded {
  std::vector<Example> examples;
  int64_t width;
};

Embedded run(LoadedModel& model, const Inputs& inputs, const EmbedOptions& options) {
  const std::shared_lock version(model.weights_mutex);
  const SentenceTransformer none;
  const SentenceTransformer& modules = model.source().modules() ? *model.source().modules() : none;
  const std::string prompt = choose_prompt(modules, options);
  const InputReader reader(model, inputs,
                           {.max_length = options.max_length ? options.max_length : modules.max_seq_length.value_or(0),
                            .lower_case = modules.do_lower_case,
                            .prefix = prompt});
  const int32_t skipped = modules.include_prompt || prompt.empty() ? 0 : count_prompt_tokens(model.tokenizer(), prompt);
  Batcher& batcher = embedding_batcher(model, modules, options);
  const auto prepare = [&](size_t i, Example& example) {
    reader.read(inputs[i], example);
    if (!inputs[i].ids) example.skipped = std::min<int32_t>(skipped, std::ssize(example.encoding.ids));
  };
  return {batcher.run(inputs.size(), prepare, options.cancel), batcher.pass().width()};
}

std::vector<Example> run_shared(const Model& model, Replicas* replicas, const Inputs& inputs,
                                const EmbedOptions& options) {
  const auto on = [&](const Model& one, const Inputs& some) { return run(*one.loaded(), some, options).examples; };
  return replicas ? replicas->share(inputs, on) : on(model, inputs);
}

}  // namespace

Variable embedding(const NetworkOutputs& outputs, const Sequences& source, const Facts& facts,
                   const SentenceTransformer& modules, const EmbedOptions& options) {
  std::vector<Pooling> poolings(modules.pooling.size());
  std::ranges::transform(modules.pooling, poolings.begin(), to_pooling);
  if (options.pooling || poolings.empty())
    poolings = {options.pooling.value_or(facts.image ? Pooling::first : Pooling::mean)};

  // An encoder-decoder that cannot make its own target, as BART can, embeds with its encoder.
  const bool encoder_only = outputs.encoded && !facts.shifted_source_start;
  Sequences sequences = encoder_only ? source : outputs.sequences;
  if (!modules.include_prompt && !facts.image) sequences = ForwardPass::skipping(sequences);
  std::vector<Variable> pooled;
  for (const Pooling pooling : poolings)
    pooled.push_back(cast(pool(encoder_only ? outputs.encoded : outputs.hidden, sequences, pooling), f32));
  Variable x = pooled.size() == 1 ? pooled.front() : concat(pooled, -1);
  for (const auto& dense : modules.dense) x = within("dense module", [&] { return apply(dense, x); });
  if (options.normalize.value_or(modules.normalize)) x = unit_norm(x);
  return modules.truncate_dim ? slice(x, -1, 0, std::min(x.width(), *modules.truncate_dim)) : x;
}

std::vector<Embedding> Model::embed_each(const Inputs& inputs, const EmbedOptions& options) const try {
  std::vector<Embedding> embeddings;
  for (Example& example : run_shared(*this, replicas_.get(), inputs, options))
    embeddings.push_back({example, std::move(example.values)});
  return embeddings;
} catch (...) {
  rethrow_translated();
}

Tensor Model::embed(const Inputs& inputs, const EmbedOptions& options) const try {
  if (inputs.empty()) return Tensor(f32, {0, run(*loaded(), inputs, options).width});
  const std::vector<Example> examples = run_shared(*this, replicas_.get(), inputs, options);
  const int64_t width = std::ssize(examples.front().values);
  for (size_t i = 0; i < examples.size(); ++i) examples[i].require_success("input", i);
  Tensor vectors(f32, {std::ssize(examples), width});
  for (size_t i = 0; i < examples.size(); ++i)
    std::ranges::copy(examples[i].values, static_cast<float*>(vectors.data) + i * width);
  if (const auto cut = std::ranges::count(examples, true, &Example::truncated))
    context().log(LogLevel::warning, fmt::format("{} of {} texts were too long, and were cut", cut, examples.size()));
  return vectors;
} catch (...) {
  rethrow_translated();
}

}  // namespace weft
