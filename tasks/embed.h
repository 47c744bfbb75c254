// From hidden states to embeddings, for inference and for training.
#pragma once

#include "weft/formats/sentence_transformer.h"
#include "weft/models/facts.h"
#include "weft/models/streams.h"
#include "weft/tasks/requests.h"

namespace weft {

/// f32 [sequences, width]. `source` holds the sequences of the network's text, if it reads any.
Variable embedding(const NetworkOutputs& outputs, const Sequences& source, const Facts& facts,
                   const SentenceTransformer& modules, const EmbedOptions& options);

}  // namespace weft
