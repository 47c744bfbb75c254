// Tokenizes texts within the model's limit, and decodes images.
#include "weft/tasks/input_reader.h"

#include <utf8proc.h>

#include <algorithm>

#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

std::string lower_case(std::string_view text) {
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map_custom(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes, {},
      [](utf8proc_int32_t character, void*) { return utf8proc_tolower(character); }, nullptr);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size == UTF8PROC_ERROR_NOMEM) throw_out_of_memory();
  require(size >= 0, "the text is not UTF-8");
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
}

bool is_text(const Input& input) { return !input.ids && !input.image && input.features.empty(); }

void read_features(const Input& input, int64_t count, Example& example) {
  require(count > 0, "the model reads no features");
  require(!input.features.empty(),
          "the model reads `features`, rows of {} numbers that stand in place of any text, ids or image", count);
  for (const std::vector<float>& row : input.features) {
    require(std::ssize(row) == count, "a row has {} features, but the model reads {}", row.size(), count);
    example.features.insert(example.features.end(), row.begin(), row.end());
  }
  example.encoding = {.ids = std::vector<int32_t>(input.features.size()), .type_ids = input.type_ids};
}

}  // namespace

InputReader::InputReader(LoadedModel& model, const Inputs& inputs, ReadingOptions options)
    : model_(model), options_(std::move(options)) {
  int64_t& limit = options_.max_length;
  require(limit >= 0, "max_length must not be negative");
  const bool adds_text = !options_.prefix.empty() || !options_.query.value_or("").empty();
  if (adds_text && std::ranges::any_of(inputs, [](const Input& input) { return input.ids.has_value(); }))
    model.context().log(LogLevel::warning, "ids stand for the whole input: no query or prompt is put before them");
  if (model.facts().image) {
    model.image_processor();
  } else if (std::ranges::any_of(inputs, is_text)) {
    if (const auto& tokenizer = model.find_tokenizer(); tokenizer && !limit)
      limit = tokenizer->model_max_length().value_or(0);
    if (const auto positions = model.facts().max_positions) limit = limit ? std::min(limit, *positions) : *positions;
  }
}

void InputReader::read(const Input& input, Example& example) const {
  if (const int64_t count = model_.facts().feature_count; count || !input.features.empty())
    return read_features(input, count, example);
  const bool reads_images = model_.facts().image.has_value();
  require(input.image.has_value() == reads_images, "the model reads {}",
          reads_images ? "images, not text" : "text, not images");
  if (input.image) {
    example.pixels = pixels(*input.image);
  } else if (input.ids) {
    require(!input.text_pair || !input.text.empty(), "ids stand for the whole input, and cannot take a text_pair");
    example.encoding = {.ids = *input.ids, .type_ids = input.type_ids};
  } else if (options_.query) {
    require(!input.text_pair, "a text to rerank is paired with the query, and can have no text_pair");
    example.encoding = encode(options_.prefix + *options_.query, input.text);
  } else {
    example.encoding = encode(options_.prefix + input.text, input.text_pair);
  }
}

Encoding InputReader::encode(std::string_view text, const std::optional<std::string>& pair) const {
  const auto cased = [&](std::string_view part) { return options_.lower_case ? lower_case(part) : std::string(part); };
  const EncodeOptions settings{.max_length = static_cast<size_t>(options_.max_length), .offsets = options_.offsets};
  const Tokenizer& tokenizer = model_.tokenizer();
  Encoding encoding =
      pair ? tokenizer.encode(cased(text), cased(*pair), settings) : tokenizer.encode(cased(text), settings);
  require(options_.truncate || !encoding.truncated,
          "the text is longer than the limit of {} tokens: split it, or have it cut (--truncate)", options_.max_length);
  return encoding;
}

Tensor InputReader::pixels(const std::variant<std::filesystem::path, Image>& image) const {
  const ImageProcessor& processor = model_.image_processor();
  Shape shape = processor.shape();
  shape.insert(shape.begin(), 1);
  Tensor values(f32, shape);
  if (const auto* path = std::get_if<std::filesystem::path>(&image))
    processor.process(read_image(*path), values.span<float>());
  else
    processor.process(std::get<Image>(image), values.span<float>());
  return values;
}

}  // namespace weft
