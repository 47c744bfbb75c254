#include "weft/formats/tokenizer/sentencepiece.h"

#include <sentencepiece_processor.h>

#include "weft/formats/tokenizer/model_proto.h"
#include "weft/formats/tokenizer/tokenizer_file.h"
#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

namespace {

using Processor = sentencepiece::SentencePieceProcessor;

void load(Processor& processor, std::string_view proto) try {
  require(processor.LoadFromSerializedProto(proto).ok(), "is not a SentencePiece model");
} catch (const std::exception& failure) {
  // Its trie builder throws a type of its own, which only names the cause.
  if (std::string_view(failure.what()).ends_with(": std::bad_alloc")) throw_out_of_memory();
  throw;
}

/// libsentencepiece joins unknown characters in a row into one piece, in quadratic time.
void require_short_unknown_runs(const Processor& processor, std::string_view text) {
  constexpr size_t longest_run = 1 << 14;
  if (text.size() <= longest_run) return;
  for (size_t at = 0, run = 0; at < text.size();) {
    const auto [code, size] = character_at(text, at);
    run = !is_whitespace(code) && processor.IsUnknown(processor.PieceToId(text.substr(at, size))) ? run + 1 : 0;
    require(run <= longest_run, "the text has more than {} characters in a row that the tokenizer lacks", longest_run);
    at += size;
  }
}

class PieceSegmenter final : public Segmenter {
 public:
  PieceSegmenter(std::shared_ptr<const Processor> processor, Lexicon lexicon, bool language_codes)
      : processor_(std::move(processor)), lexicon_(std::move(lexicon)), language_codes_(language_codes) {}

  void segment(const Words& words, std::vector<Token>& tokens) const override {
    for (Span word : words.spans) {
      const size_t close =
          language_codes_ && words[word].starts_with(">>") ? words[word].find("<<") : std::string::npos;
      if (close != std::string::npos) {
        const Span code = span_of(word.begin, word.begin + close + 2);
        tokens.push_back({lexicon_.find_or_unknown(words[code]), code});
        word.begin = code.end;
      }
      require_short_unknown_runs(*processor_, words[word]);
      sentencepiece::ImmutableSentencePieceText result;
      const auto status = processor_->Encode(words[word], result.mutable_proto());
      if (!status.ok()) fail("SentencePiece cannot encode the text: {}", status.message());
      for (const auto& piece : result.pieces())
        tokens.push_back(
            {lexicon_.find_or_unknown(piece.piece()), {word.begin + piece.begin(), word.begin + piece.end()}});
    }
  }

 private:
  std::shared_ptr<const Processor> processor_;
  Lexicon lexicon_;
  bool language_codes_;
};

}  // namespace

SentencePieceModel::SentencePieceModel(const std::filesystem::path& path) : processor_(std::make_shared<Processor>()) {
  const TokenizerFile file(path);
  within(path.native(), [&] { load(*processor_, checked_model_proto(file.bytes())); });
}

std::vector<std::string> SentencePieceModel::pieces() const {
  std::vector<std::string> pieces;
  for (int id = 0; id < processor_->GetPieceSize(); ++id) pieces.push_back(processor_->IdToPiece(id));
  return pieces;
}

std::vector<std::string> SentencePieceModel::control_pieces() const {
  std::vector<std::string> pieces;
  for (int id = 0; id < processor_->GetPieceSize(); ++id)
    if (processor_->IsControl(id)) pieces.push_back(processor_->IdToPiece(id));
  return pieces;
}

std::unique_ptr<Segmenter> SentencePieceModel::segmenter(Lexicon lexicon, bool language_codes) const {
  return std::make_unique<PieceSegmenter>(processor_, std::move(lexicon), language_codes);
}

}  // namespace weft::tokenizing
