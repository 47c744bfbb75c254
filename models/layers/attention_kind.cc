// Reads the kind of an attention layer. The names are those of pytorch-fast-transformers.
#include "weft/models/layers/attention_kind.h"

#include <algorithm>

#include "weft/formats/json.h"
#include "weft/models/layers/layers.h"
#include "weft/runtime/spelling.h"

namespace weft {
namespace {

constexpr int64_t default_length_limit = 512;

struct NamedKind {
  std::string name;
  AttentionMethod::Kind kind;
  bool is_conditional = false, is_causal = false;
};

NamedKind find_kind(std::string name) {
  using enum AttentionMethod::Kind;
  const std::vector<NamedKind> kinds = {{"full", full},
                                        {"clustered", clustered},
                                        {"improved-clustered", improved_clustered},
                                        {"linear", linear},
                                        {"causal-linear", linear, false, true},
                                        {"conditional-full", improved_clustered, true},
                                        {"conditional-full:clustered", clustered, true},
                                        {"conditional-full:improved-clustered", improved_clustered, true},
                                        {"conditional-full:linear", linear, true}};
  std::ranges::replace(name, '_', '-');
  std::vector<std::string> names;
  for (const NamedKind& kind : kinds) {
    if (kind.name == name) return kind;
    names.push_back(kind.name);
  }
  const std::string hint = suggestion(name, names);
  fail("attention: there is no kind '{}'{}", name,
       hint.empty() ? fmt::format("; these are: {}", fmt::join(names, ", ")) : hint);
}

/// The config speaks only for the one stack of a model, or for its encoder.
template <class T>
T setting(const LayerCall& call, std::string_view argument, T fallback) {
  if (const std::optional<T> own = call.find<T>(argument)) return *own;
  if (call.assembly.in_decoder) return fallback;
  const std::string key = config_key_for(argument);
  call.assembly.found.attention_keys.insert(key);
  return field_or(call.assembly.variables(), key, fallback);
}

}  // namespace

bool switches_attention(const Json& config) {
  return field_or<std::string>(config, config_key_for("kind"), "full") != "full";
}

void read_kind(const LayerCall& call, AttentionCall& attention) {
  const NamedKind named = find_kind(setting<std::string>(call, "kind", "full"));
  require(named.kind == AttentionMethod::full || attention.kind != AttentionKind::cross,
          "attention: across to the encoder, it can only be of the kind 'full'");
  if (named.is_causal) attention.kind = AttentionKind::decoder, attention.options.causal = true;

  AttentionMethod& method = attention.method;
  method.kind = named.kind;
  if (named.is_conditional) method.length_limit = setting(call, "length_limit", default_length_limit);
  if (named.kind == AttentionMethod::improved_clustered)
    method.top_k = setting(call, "top_k", method.top_k);
  else if (named.kind != AttentionMethod::clustered)
    return;
  Clustering& clustering = method.clustering;
  clustering.clusters = setting(call, "clusters", clustering.clusters);
  clustering.iterations = setting(call, "iterations", clustering.iterations);
  clustering.bits = setting(call, "bits", clustering.bits);
  clustering.hash_bias = setting(call, "hash_bias", clustering.hash_bias);
  clustering.seed = setting<int64_t>(call, "seed", 0);
}

}  // namespace weft
