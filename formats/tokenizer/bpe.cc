// Byte-pair encoding, in the form of the `tokenizers` library and in that of subword-nmt.

#include <atomic>
#include <span>

#include "weft/formats/tokenizer/pair_map.h"
#include "weft/formats/tokenizer/segmenters.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing::segmenters {

namespace {

struct Merge {
  uint32_t rank;
  int32_t result;
};

/// Merges the symbols of one word at a time, lowest rank first and then leftmost first, in O(n log n).
class Merger {
 public:
  explicit Merger(const PairMap<Merge>& merges) : merges_(merges) {}

  /// Replaces the symbols from `first` on by what is left of them.
  void merge(std::vector<Token>& tokens, size_t first) {
    symbols_ = std::span(tokens).subspan(first);
    const uint32_t count = symbols_.size();
    links_.resize(count);
    for (uint32_t at = 0; at < count; ++at) {
      links_[at] = {at - 1, at + 1};
      offer(at);
    }
    while (!queue_.empty()) {
      std::ranges::pop_heap(queue_, std::greater{});
      const uint64_t entry = queue_.back();
      queue_.pop_back();
      const auto at = static_cast<uint32_t>(entry);
      if (links_[at].merge && links_[at].merge->rank == entry >> 32) join(at);
    }
    size_t kept = 0;
    for (uint32_t at = 0; at < count; at = links_[at].next) symbols_[kept++] = symbols_[at];
    tokens.resize(first + kept);
  }

 private:
  struct Link {
    uint32_t previous, next;       ///< Past the symbols if there is none.
    const Merge* merge = nullptr;  ///< With the next symbol. An entry of the queue that disagrees is stale.
  };

  void offer(uint32_t at) {
    Link& link = links_[at];
    link.merge = link.next < symbols_.size() ? merges_.find(symbols_[at].id, symbols_[link.next].id) : nullptr;
    if (!link.merge) return;
    queue_.push_back(uint64_t{link.merge->rank} << 32 | at);
    std::ranges::push_heap(queue_, std::greater{});
  }

  void join(uint32_t at) {
    Link& left = links_[at];
    Link& right = links_[left.next];
    symbols_[at] = {left.merge->result, {symbols_[at].span.begin, symbols_[left.next].span.end}};
    right.merge = nullptr;
    left.next = right.next;
    if (left.next < symbols_.size()) links_[left.next].previous = at;
    if (left.previous < symbols_.size()) offer(left.previous);
    offer(at);
  }

  const PairMap<Merge>& merges_;
  std::span<Token> symbols_;
  std::vector<Link> links_;
  std::vector<uint64_t> queue_;  // A heap of ranks above positions.
};

class Bpe final : public Segmenter {
 public:
  Bpe(Lexicon lexicon, const MergeList& merges, BpeOptions options)
      : lexicon_(std::move(lexicon)), options_(std::move(options)), merges_(merges.size()), whole_(lexicon_->size()) {
    std::string joined;
    for (uint32_t rank = 0; rank < merges.size(); ++rank) {
      const auto id = [&](std::string_view token) {
        const int32_t found = lexicon_->find(token);
        require(found != no_token, "merge {} needs '{}', which is not in the vocabulary", rank + 1, token);
        return found;
      };
      const std::string_view left = merges.left(rank), right = merges.right(rank);
      joined.assign(left).append(right.substr(right.starts_with(options_.prefix) ? options_.prefix.size() : 0));
      const int32_t first = id(left), second = id(right);
      merges_.emplace(first, second, {}) = {rank, id(joined)};
    }
    for (char32_t code = 0; code < small_.size(); ++code) small_[code] = lexicon_->find(to_utf8(code));
  }

  void segment(const Words& words, std::vector<Token>& tokens) const override {
    Merger merger(merges_);
    for (const Span word : words.spans) {
      const int32_t id = lexicon_->find(words[word]);
      if (id != no_token && (options_.ignore_merges || whole_[id].load(std::memory_order_relaxed))) {
        tokens.push_back({id, word});
        continue;
      }
      const size_t first = tokens.size();
      add_characters(words, word, tokens);
      merger.merge(tokens, first);
      if (tokens.size() == first + 1 && tokens.back().id == id) whole_[id].store(true, std::memory_order_relaxed);
    }
  }

 private:
  void add_characters(const Words& words, Span word, std::vector<Token>& tokens) const {
    const bool affixed = !options_.prefix.empty() || !options_.suffix.empty();
    std::string with_affixes;
    bool after_unknown = false;
    for (Span span{word.begin, word.begin}; span.end < word.end;) {
      const Character character = character_at(words.text.bytes, span.end);
      span = {span.end, span.end + character.size};
      std::string_view symbol = words[span];
      if (affixed) {
        with_affixes.assign(span.begin > word.begin ? options_.prefix : "").append(symbol);
        symbol = with_affixes.append(span.end == word.end ? options_.suffix : "");
      }
      const int32_t id = !affixed && character.code < small_.size() ? small_[character.code] : lexicon_->find(symbol);
      if (id != no_token) tokens.push_back({id, span});
      // With no unknown token the character is dropped, as the reference drops it.
      const bool unknown = id == no_token && !lexicon_.spell(symbol, span, tokens) && lexicon_.has_unknown();
      if (unknown && after_unknown && options_.fuse_unknown) {
        tokens.back().span.end = span.end;
      } else if (unknown) {
        tokens.push_back({lexicon_.unknown(), span});
      }
      after_unknown = unknown;
    }
  }

  Lexicon lexicon_;
  BpeOptions options_;
  PairMap<Merge> merges_;
  std::array<int32_t, 0x180> small_{};  // The ids of the first characters, which include every byte's symbol.
  // Tokens whose own text has been seen to merge into them. Most words are such, and then cost one look-up.
  mutable std::vector<std::atomic<bool>> whole_;
};

class Subwords final : public Segmenter {
 public:
  Subwords(Lexicon lexicon, const MergeList& merges, SubwordOptions options)
      : lexicon_(std::move(lexicon)), options_(std::move(options)), merges_(merges.size()) {
    const auto id = [&](std::string_view symbol) {
      const int32_t found = symbols_.find(symbol);
      return found == no_token ? symbols_.add(symbol) : found;
    };
    for (uint32_t rank = 0; rank < merges.size(); ++rank)
      merges_.emplace(id(merges.left(rank)), id(merges.right(rank)), {rank, id(merges.joined(rank))});
  }

  void segment(const Words& words, std::vector<Token>& tokens) const override {
    constexpr std::string_view suffix = "</w>";
    Merger merger(merges_);
    std::string text;
    for (const Span word : words.spans) {
      const size_t first = tokens.size();
      for (Span span{word.begin, word.begin}; span.end < word.end;) {
        span = {span.end, span.end + character_at(words.text.bytes, span.end).size};
        text.assign(words[span]).append(span.end == word.end && options_.suffix_is_attached ? suffix : "");
        tokens.push_back({symbols_.find(text), span});
      }
      if (!options_.suffix_is_attached) tokens.push_back({symbols_.find(suffix), {word.end, word.end}});
      merger.merge(tokens, first);
      if (tokens.back().span.begin == word.end) tokens.pop_back();
      for (auto& [id, span] : std::span(tokens).subspan(first)) {
        text.assign(words[span]).append(span.end == word.end ? options_.final_marker : options_.inner_marker);
        id = lexicon_.find_or_unknown(text);
      }
    }
  }

 private:
  Lexicon lexicon_;
  SubwordOptions options_;
  Vocabulary symbols_;
  PairMap<Merge> merges_;
};

}  // namespace

std::unique_ptr<Segmenter> bpe(Lexicon lexicon, const MergeList& merges, BpeOptions options) {
  return std::make_unique<Bpe>(std::move(lexicon), merges, std::move(options));
}

std::unique_ptr<Segmenter> subwords(Lexicon lexicon, const MergeList& merges, SubwordOptions options) {
  return std::make_unique<Subwords>(std::move(lexicon), merges, std::move(options));
}

}  // namespace weft::tokenizing::segmenters
