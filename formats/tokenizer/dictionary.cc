#include "weft/formats/tokenizer/dictionary.h"

#include "weft/formats/tokenizer/lines.h"
#include "weft/formats/tokenizer/sentencepiece.h"

namespace weft::tokenizing {

namespace {

constexpr SpecialIds fairseq_ids{.bos = 0, .eos = 2, .pad = 1, .unk = 3};

Decoder strip_spaces() { return decoders::strip_text(" ", std::string::npos, std::string::npos); }

Vocabulary read_tokens(const std::filesystem::path& path) {
  Vocabulary vocabulary;
  for (const char* token : {"<s>", "<pad>", "</s>", "<unk>"}) vocabulary.add(token);
  for_each_line(path, [&](std::string_view line) {
    constexpr std::string_view flag = " #fairseq:overwrite";
    line = line.substr(0, skip_whitespace_back(line, line.size()));
    const bool overwrites = line.ends_with(flag);
    if (overwrites) line.remove_suffix(flag.size());
    const size_t space = line.rfind(' ');
    require(space != line.npos && is_count(line.substr(space + 1)), "expected a token, a space and a count");
    const std::string_view token = line.substr(0, space);
    require(overwrites || vocabulary.find(token) == no_token, "'{}' is in the dictionary already", token);
    vocabulary.add(token);
  });
  return vocabulary;
}

Vocabulary read_tokens(const std::vector<std::string>& tokens) {
  Vocabulary vocabulary;
  for (const std::string& token : tokens) {
    within("a token of the dictionary", [&] { require_utf8(token); });
    vocabulary.add(token);
  }
  return vocabulary;
}

Vocabulary read_tokens(const Dictionary& dictionary) {
  return std::visit([](const auto& tokens) { return read_tokens(tokens); }, dictionary.tokens);
}

void set_segmentation(Pipeline& pipeline, const Dictionary& dictionary, const Lexicon& lexicon) {
  switch (dictionary.segmentation) {
    case Segmentation::none:
      pipeline.pre_tokenizers = {pre_tokenizers::python_whitespace()};
      pipeline.segmenter = segmenters::whole_words(lexicon);
      pipeline.decoders = {decoders::join_with_spaces()};
      break;
    case Segmentation::bpe: {
      const MergeList merges = MergeList::read(dictionary.segmentation_file);
      pipeline.pre_tokenizers = {pre_tokenizers::python_whitespace()};
      pipeline.segmenter = segmenters::subwords(
          lexicon, merges, {.inner_marker = "@@", .suffix_is_attached = merges.suffix_is_attached()});
      pipeline.decoders = {decoders::continued_word("@@"), strip_spaces()};
      break;
    }
    case Segmentation::sentencepiece:
      pipeline.segmenter = SentencePieceModel(dictionary.segmentation_file).segmenter(lexicon);
      pipeline.decoders = marked_space_decoders(space_marker);
      break;
  }
}

}  // namespace

std::vector<std::string> list_tokens(const Dictionary& dictionary) {
  const Vocabulary vocabulary = read_tokens(dictionary);
  std::vector<std::string> tokens;
  for (int32_t id = 0; id < vocabulary.size(); ++id) tokens.emplace_back(vocabulary[id]);
  return tokens;
}

SpecialIds special_ids_of(const Dictionary& dictionary) {
  return std::holds_alternative<std::filesystem::path>(dictionary.tokens) ? fairseq_ids : dictionary.special;
}

std::shared_ptr<const Pipeline> read_dictionary(const Dictionary& dictionary) {
  auto pipeline = std::make_shared<Pipeline>();
  pipeline->vocabulary = std::make_shared<Vocabulary>(read_tokens(dictionary));
  const SpecialIds& special = pipeline->special_ids = special_ids_of(dictionary);
  for (const std::optional<int32_t> id : {special.bos, special.eos, special.pad, special.unk, special.mask}) {
    if (!id) continue;
    require(size_t(*id) < pipeline->size(), "the special id {} is not among the dictionary's {} tokens", *id,
            pipeline->size());
    if (id != special.unk) pipeline->skipped.insert(*id);  // The toolkits show an unknown word to the reader.
  }
  if (dictionary.append_eos) {
    if (!special.eos) fail("the dictionary has no EOS to append");
    pipeline->layout = layout_ending_in(*special.eos);
  }
  set_segmentation(*pipeline, dictionary, Lexicon(pipeline->vocabulary, special.unk.value_or(no_token)));
  return pipeline;
}

Layout layout_ending_in(int32_t eos) {
  const Slot end{Slot::token, 0, eos};
  return {{{Slot::first}, end}, {{Slot::first}, end, {Slot::second}, end}};
}

std::vector<Decoder> marked_space_decoders(const std::string& marker) {
  return {decoders::byte_fallback(), decoders::replace_in_tokens(marker, " "), strip_spaces()};
}

}  // namespace weft::tokenizing
