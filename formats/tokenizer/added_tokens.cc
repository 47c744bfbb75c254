#include "weft/formats/tokenizer/added_tokens.h"

namespace weft::tokenizing {

namespace {

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(character_before(text, begin).code)) ||
         (end < text.size() && is_word_character(character_at(text, end).code));
}

}  // namespace

void AddedTokenFinder::add(const AddedToken& token, int32_t id) {
  if (token.content.empty()) return;
  trie_.add(token.content, static_cast<int32_t>(tokens_.size()));
  first_bytes_.set(static_cast<uint8_t>(token.content[0]));
  tokens_.emplace_back(token, id);
}

std::vector<Token> AddedTokenFinder::find_all(std::string_view text) const {
  std::vector<Token> found;
  if (tokens_.empty()) return found;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = at + 1;
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) continue;
    int32_t longest = no_token;
    trie_.match(text, at, [&](int32_t index, size_t match_end) {
      longest = index;
      end = match_end;
    });
    if (longest == no_token) continue;
    const auto& [token, id] = tokens_[longest];
    if (token.single_word && touches_word(text, at, end)) continue;
    if (token.lstrip) at = skip_whitespace_back(text, at, found.empty() ? 0 : found.back().span.end);
    if (token.rstrip) end = skip_whitespace(text, end);
    found.push_back({id, span_of(at, end)});
  }
  return found;
}

}  // namespace weft::tokenizing
