// The Unigram segmenter: a Viterbi search over the tokens that a trie finds.

#include "weft/formats/tokenizer/pair_map.h"
#include "weft/formats/tokenizer/segmenters.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing::segmenters {

namespace {

/// How much worse than the worst token an unknown character scores.
constexpr double unknown_penalty = 10;

class Unigram final : public Segmenter {
 public:
  Unigram(Lexicon lexicon, std::vector<double> scores)
      : lexicon_(std::move(lexicon)), scores_(std::move(scores)), trie_(2 * scores_.size()) {
    require(!scores_.empty() && scores_.size() == lexicon_->size(),
            "a Unigram vocabulary needs a score for each token");
    unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
    for (int32_t id = 0; id < lexicon_->size(); ++id) trie_.add((*lexicon_)[id], id);
  }

  void segment(const Words& words, std::vector<Token>& tokens) const override {
    std::vector<Step> best;
    std::vector<Token> backwards;
    for (const Span word : words.spans) {
      search(words[word], best);
      backwards.clear();
      for (uint32_t end = word.end, begin = 0; end > word.begin; end = begin) {
        const Step step = best[end - word.begin];
        begin = word.begin + step.begin;
        if (is_unknown(step.id) && !backwards.empty() && is_unknown(backwards.back().id)) {
          backwards.back() = {no_token, {begin, backwards.back().span.end}};
        } else {
          backwards.push_back({step.id, {begin, end}});
        }
      }
      for (auto token = backwards.rbegin(); token != backwards.rend(); ++token) {
        const auto [id, span] = *token;
        if (id != no_token) {
          tokens.push_back(*token);
        } else if (!lexicon_.spell(words[span], span, tokens)) {
          tokens.push_back({lexicon_.unknown(), span});
        }
      }
    }
  }

 private:
  /// The last token of the best path to a byte.
  struct Step {
    double score = -std::numeric_limits<double>::infinity();
    uint32_t begin = 0;
    int32_t id = no_token;
  };

  bool is_unknown(int32_t id) const { return id == no_token || (lexicon_.has_unknown() && id == lexicon_.unknown()); }

  void search(std::string_view word, std::vector<Step>& best) const {
    best.assign(word.size() + 1, {});
    best[0].score = 0;
    for (uint32_t at = 0, next = 0; at < word.size(); at = next) {
      next = at + character_at(word, at).size;
      const auto offer = [&](int32_t id, size_t end, double score) {
        score += best[at].score;
        if (score > best[end].score) best[end] = {score, at, id};
      };
      bool known = false;
      trie_.match(word, at, [&](int32_t id, size_t end) {
        offer(id, end, scores_[id]);
        known |= end == next;
      });
      if (!known) offer(no_token, next, unknown_score_);
    }
  }

  Lexicon lexicon_;
  std::vector<double> scores_;
  Trie trie_;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<Segmenter> unigram(Lexicon lexicon, std::vector<double> scores) {
  return std::make_unique<Unigram>(std::move(lexicon), std::move(scores));
}

}  // namespace weft::tokenizing::segmenters
