#include "weft/formats/tokenizer/vocabulary.h"

#include <utility>

#include "weft/formats/json.h"

namespace weft::tokenizing {

namespace {

void require_at_most(size_t limit, std::string_view token) {
  if (token.size() > limit) fail("the token {} is longer than {} bytes", excerpt(token), limit);
}

}  // namespace

void require_searchable(std::string_view token) { require_at_most(1024, token); }

void Vocabulary::add(std::string_view token, int64_t id) {
  require_at_most(max_token_bytes, token);
  require(id >= 0 && id < max_size, "the id {} is not between 0 and {}", id, max_size - 1);
  require(bytes_.size() + token.size() <= std::numeric_limits<uint32_t>::max(), "the vocabulary is larger than 4 GiB");
  if (id >= size()) tokens_.resize(id + 1);
  require(tokens_[id] == Span{}, "two tokens have the id {}", id);
  tokens_[id] = span_of(bytes_.size(), bytes_.size() + token.size());
  bytes_ += token;
  if (token.size() > longest().size()) longest_ = tokens_[id];
  if (2 * ++count_ > slots_.size()) grow();
  const uint32_t token_hash = hash(token);
  slots_[slot_of(token, token_hash)] = {token_hash, static_cast<int32_t>(id)};
}

int32_t Vocabulary::add(std::string_view token) {
  const auto id = static_cast<int32_t>(size());
  add(token, id);
  return id;
}

void Vocabulary::grow() {
  for (const Slot slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size())))
    if (slot.id != no_token) slots_[slot_of((*this)[slot.id], slot.hash)] = slot;
}

}  // namespace weft::tokenizing
