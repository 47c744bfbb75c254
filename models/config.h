// From a definition's defaults, a checkpoint's config and a user's overrides to the values of `$variables`.
#pragma once

#include "weft/models/definition.h"

namespace weft {

/// The defaults, under `stored`, under `overrides`. Throws if it holds a value that the definition does not support.
Json merge_config(const Definition& definition, const Json& stored,
                  const std::map<std::string, std::string>& overrides);

/// Another format's config under the definition's keys. What maps to null is left out, and so keeps its default.
Json translate_config(const Format& format, const Json& foreign);

/// The config's values and those of `let`, by name.
Json resolve_variables(const Definition& definition, const Json& config);

/// The names of `count` labels: those of `id2label`, or else "LABEL_0" and so on.
std::vector<std::string> read_labels(const Json& config, int64_t count);

/// Gives a classifier these labels, if there are any. Returns whether they differ from those that it had.
bool set_labels(Json& config, const std::vector<std::string>& labels, bool for_new_head);

/// The entries of `vocabulary` that the definition reads, and its special ids.
Json vocabulary_config(const Definition& definition, const std::map<std::string, std::optional<int64_t>>& vocabulary);

}  // namespace weft
