// OpenAI's /v1/embeddings.
#include <openssl/evp.h>

#include <bit>
#include <numeric>

#include "weft/tools/json_line.h"
#include "weft/tools/serve/call.h"

namespace weft::serve {
namespace {

using tools::JsonLine;

std::string to_base64(std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  std::string text((values.size_bytes() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()), reinterpret_cast<const uint8_t*>(values.data()),
                  values.size_bytes());
  return text;
}

/// Keeps the first values, at unit length.
void shorten(std::vector<float>& values, int64_t dimensions) {
  require(dimensions >= 1 && dimensions <= std::ssize(values), "dimensions must be from 1 to {}, not {}", values.size(),
          dimensions);
  values.resize(dimensions);
  const double length = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  for (float& value : values) value /= std::max(length, 1e-12);
}

}  // namespace

Response embed(const Call& call) {
  const auto format = field_or<std::string>(call.body, "encoding_format", "float");
  require(format == "float" || format == "base64", "encoding_format must be float or base64, not {}", excerpt(format));
  const auto dimensions = optional_field<int64_t>(call.body, "dimensions");
  const Inputs inputs = call.texts_or_ids("input");
  call.admit("input", inputs, call.model.facts().width * cost::number);
  std::vector<Embedding> embeddings =
      call.model.embed_each(inputs, {.normalize = optional_field<bool>(call.body, "normalize"),
                                     .prompt_name = optional_field<std::string>(call.body, "prompt_name"),
                                     .cancel = call.client_left});

  std::vector<JsonLine> data;
  for (Embedding& embedding : embeddings) {
    const size_t index = data.size();
    call.accept(index, embedding);
    if (dimensions) shorten(embedding.values, *dimensions);
    JsonLine& item = data.emplace_back().add("object", "embedding").add("index", index);
    format == "base64" ? item.add("embedding", to_base64(embedding.values)) : item.add("embedding", embedding.values);
    if (embedding.truncated) item.add("truncated", true);
  }
  const int64_t tokens = call.usage.input_tokens;
  JsonLine result;
  result.add("object", "list").add("model", call.usage.model).add("data", data);
  return {result.add("usage", JsonLine().add("prompt_tokens", tokens).add("total_tokens", tokens)).text()};
}

}  // namespace weft::serve
