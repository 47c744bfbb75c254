// One or more language models, as a single one.
#pragma once

#include <span>
#include <vector>

#include "weft/models/streams.h"
#include "weft/tasks/generation/generator.h"

namespace weft::generation {

/// What one stream of tokens may hold.
struct StreamLimits {
  int64_t vocabulary = 0;
  int64_t positions = INT32_MAX;

  /// Throws unless each id is in the vocabulary. `what` names them in the message.
  void check(std::span<const int32_t> ids, std::string_view what) const;
};

class Ensemble {
 public:
  /// Throws unless the members are language models of one kind, with one size of vocabulary.
  Ensemble(std::vector<GeneratorParts::Member> members, DType dtype, bool averages_logits);

  bool has_encoder() const { return has_encoder_; }
  /// With no encoder, the two are the same.
  const StreamLimits& source() const { return source_; }
  const StreamLimits& target() const { return target_; }
  int64_t size() const { return std::ssize(members_); }

  /// Adds every member to `graph`, in its own scope. Without an encoder, `source` is not used.
  std::vector<NetworkOutputs> build(Graph& graph, const Stream& source, const Stream& target,
                                    const AttentionHook& attend = packed_attention) const;

  /// The f32 logits of the mean of the members' distributions, or else the mean of their logits.
  Variable logits(std::span<const NetworkOutputs> outputs) const;

 private:
  std::vector<GeneratorParts::Member> members_;
  DType dtype_;
  bool averages_logits_;
  bool has_encoder_ = false;
  StreamLimits source_, target_;
};

/// Adds the inputs `NAME` and `NAME_lengths`: a packed batch of `NAME_tokens` ids in `sequences` sequences.
Stream packed_input(Graph& graph, const std::string& name);

}  // namespace weft::generation
