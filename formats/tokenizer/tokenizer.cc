#include "weft/formats/tokenizer/tokenizer.h"

#include <algorithm>

#include "weft/formats/tokenizer/dictionary.h"
#include "weft/formats/tokenizer/folder.h"
#include "weft/formats/tokenizer/pipeline.h"
#include "weft/formats/tokenizer/saved_dictionaries.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"

namespace weft {

using namespace tokenizing;

namespace {

/// How many tokens of each text fit in `room`. The longer text gives way until both are as long; a tie is the second's.
std::pair<size_t, size_t> share(size_t first, size_t second, size_t room) {
  if (first + second <= room) return {first, second};
  const size_t shorter = std::min({first, second, room / 2});
  return first > second ? std::pair(room - shorter, shorter) : std::pair(shorter, room - shorter);
}

Encoding lay_out(const Pipeline& pipeline, std::span<const Slot> slots, std::span<const Token> first,
                 std::span<const Token> second, const EncodeOptions& options) {
  Encoding encoding;
  const size_t special_count = options.add_special_tokens ? std::ranges::count(slots, Slot::token, &Slot::kind) : 0;
  if (options.max_length > 0) {
    require(options.max_length >= special_count, "max_length is {}, but the tokenizer adds {} special tokens",
            options.max_length, special_count);
    const auto [first_size, second_size] = share(first.size(), second.size(), options.max_length - special_count);
    encoding.truncated = first_size < first.size() || second_size < second.size();
    first = pipeline.truncate_left ? first.last(first_size) : first.first(first_size);
    second = pipeline.truncate_left ? second.last(second_size) : second.first(second_size);
  }
  encoding.ids.reserve(first.size() + second.size() + special_count);
  encoding.type_ids.reserve(encoding.ids.capacity());
  for (const Slot& slot : slots) {
    const bool special = slot.kind == Slot::token;
    if (special && !options.add_special_tokens) continue;
    const Token own{slot.id, {}};
    for (const Token& token : special ? std::span(&own, 1) : slot.kind == Slot::first ? first : second) {
      encoding.ids.push_back(token.id);
      if (options.offsets) encoding.offsets.push_back(token.span);
    }
    encoding.type_ids.resize(encoding.ids.size(), slot.type_id);
    if (options.offsets) encoding.special.resize(encoding.ids.size(), special);
  }
  return encoding;
}

bool same_tokens(const Pipeline& a, const Pipeline& b) {
  for (int32_t id = 0; id < a.size(); ++id)
    if (a.token(id) != b.token(id)) return false;
  return a.size() == b.size();
}

}  // namespace

Tokenizer::Tokenizer(std::shared_ptr<const Pipeline> source, std::shared_ptr<const Pipeline> target)
    : source_(std::move(source)), target_(std::move(target)) {}

Tokenizer Tokenizer::load(const ModelFolder& folder) try {
  if (const std::optional<Dictionaries> saved = read_saved_dictionaries(folder))
    return from_dictionaries(saved->source, saved->target);
  const Pipelines pipelines = read_folder(folder);
  return {pipelines.source, pipelines.target};
} catch (...) {
  rethrow_translated();
}

std::vector<std::string> Tokenizer::files(const std::function<bool(const std::string&)>& exists) {
  const std::vector<std::string> files = list_files(exists);
  return files.empty() ? list_saved_dictionaries(exists) : files;
}

Tokenizer Tokenizer::from_dictionaries(const Dictionary& source, const Dictionary& target) {
  return {read_dictionary(source), read_dictionary(target)};
}

Encoding Tokenizer::encode(std::string_view text, const EncodeOptions& options) const try {
  const Pipeline& pipeline = options.target ? *target_ : *source_;
  return lay_out(pipeline, pipeline.layout.single, pipeline.tokenize(text, options.offsets), {}, options);
} catch (...) {
  rethrow_translated();
}

Encoding Tokenizer::encode(std::string_view text, std::string_view pair, const EncodeOptions& options) const try {
  const Pipeline& pipeline = options.target ? *target_ : *source_;
  const auto holds = [&](Slot::Kind text) { return std::ranges::count(pipeline.layout.pair, text, &Slot::kind) > 0; };
  require(holds(Slot::first) && holds(Slot::second), "the tokenizer's template for a pair lacks one of the texts");
  const std::vector<Token> first = pipeline.tokenize(text, options.offsets);
  const std::vector<Token> second = within("text_pair", [&] { return pipeline.tokenize(pair, options.offsets); });
  return lay_out(pipeline, pipeline.layout.pair, first, second, options);
} catch (...) {
  rethrow_translated();
}

std::string Tokenizer::decode(std::span<const int32_t> ids, bool skip_special_tokens) const try {
  return Detokenizer(*target_, skip_special_tokens).decode(ids, true);
} catch (...) {
  rethrow_translated();
}

std::optional<int32_t> Tokenizer::id(std::string_view token) const {
  const int32_t found = target_->find(token);
  return found == no_token ? std::nullopt : std::optional(found);
}

std::string_view Tokenizer::token(int32_t id) const { return target_->token(id); }
size_t Tokenizer::size() const { return target_->size(); }
size_t Tokenizer::source_size() const { return source_->size(); }
const SpecialIds& Tokenizer::special_ids() const { return target_->special_ids; }
std::optional<size_t> Tokenizer::model_max_length() const { return source_->model_max_length; }

bool Tokenizer::same_vocabulary(const Tokenizer& other) const {
  return same_tokens(*source_, *other.source_) && same_tokens(*target_, *other.target_);
}

TextStream::TextStream(Tokenizer tokenizer, std::span<const int32_t> prompt, bool skip_special_tokens)
    : tokenizer_(std::move(tokenizer)),
      detokenizer_(std::make_unique<Detokenizer>(*tokenizer_.target_, skip_special_tokens)) {
  detokenizer_->prime(prompt);
}

TextStream::TextStream(TextStream&&) noexcept = default;
TextStream& TextStream::operator=(TextStream&&) noexcept = default;
TextStream::~TextStream() = default;

std::string TextStream::push(int32_t id) { return detokenizer_->decode({&id, 1}, false); }
std::string TextStream::flush() { return detokenizer_->decode({}, true); }

}  // namespace weft
