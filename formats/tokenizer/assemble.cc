// Builds the stages that a tokenizer.json names.

#include <utility>

#include "weft/formats/tokenizer/description.h"

namespace weft::tokenizing {

namespace {

using pre_tokenizers::Behavior;
using pre_tokenizers::Prepend;
using std::string;

constexpr std::string_view gpt2_words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr int max_stages = 1000;  // Of one kind.
constexpr size_t max_string_bytes = 256, max_slots = 256;

[[noreturn]] void unsupported() { fail("not supported"); }

const Json& list_field(const Json& object, std::string_view key) {
  const Json& list = field(object, key);
  require(list.is_array(), "'{}' is not a list", key);
  return list;
}

/// Calls `build(type, stage)` on the stage under `key`, or on the members of a Sequence, which lists them as `members`.
void for_each_stage(const Json& stages, std::string_view key, std::string_view members,
                    const std::function<void(const string&, const Json&)>& build) {
  int count = 0;
  const std::function<void(const Json&)> visit = [&](const Json& stage) {
    require(++count <= max_stages, "there are more than {} stages", max_stages);
    const auto type = field<string>(stage, "type");
    if (type != "Sequence") return within(type, [&] { build(type, stage); });
    for (const Json& member : list_field(stage, members)) visit(member);
  };
  if (const Json* stage = find_field(stages, key)) within(key, [&] { visit(*stage); });
}

template <class Value>
Value choose(const string& name, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  for (const auto& [known, value] : choices)
    if (name == known) return value;
  fail("'{}' is not supported", name);
}

/// A string that is put into texts, or sought in them.
string string_field(const Json& stage, std::string_view key) {
  auto text = field<string>(stage, key);
  require(text.size() <= max_string_bytes, "'{}' is longer than {} bytes", key, max_string_bytes);
  return text;
}

string nonempty_field(const Json& stage, std::string_view key) {
  string text = string_field(stage, key);
  require(!text.empty(), "'{}' is empty", key);
  return text;
}

Pattern read_pattern(const Json& stage) {
  const Json& pattern = field(stage, "pattern");
  const auto regex = optional_field<string>(pattern, "Regex");
  return regex ? Pattern::regex(*regex) : Pattern::literal(nonempty_field(pattern, "String"));
}

Behavior read_behavior(const Json& stage) {
  return choose<Behavior>(field_or<string>(stage, "behavior", "Isolated"),
                          {{"Removed", Behavior::removed},
                           {"Isolated", Behavior::isolated},
                           {"MergedWithPrevious", Behavior::merged_with_previous},
                           {"MergedWithNext", Behavior::merged_with_next},
                           {"Contiguous", Behavior::contiguous}});
}

Prepend read_prepend(const Json& stage) {
  if (!field_or(stage, "add_prefix_space", true)) return Prepend::never;
  return choose<Prepend>(field_or<string>(stage, "prepend_scheme", "always"),
                         {{"always", Prepend::always}, {"first", Prepend::first}, {"never", Prepend::never}});
}

void add_normalizer(const string& type, const Json& stage, std::vector<Normalizer>& list) {
  using namespace normalizers;
  if (type == "BertNormalizer") {
    const bool lower = field<bool>(stage, "lowercase");
    if (field<bool>(stage, "clean_text")) list.emplace_back(clean);
    if (field<bool>(stage, "handle_chinese_chars")) list.emplace_back(isolate_ideographs);
    if (field_or(stage, "strip_accents", lower))
      list.insert(list.end(), {normal_form(false, false), drop_nonspacing_marks});
    if (lower) list.emplace_back(lowercase);
  } else if (type == "NFD" || type == "NFC" || type == "NFKD" || type == "NFKC") {
    list.push_back(normal_form(type[2] == 'K', type.back() == 'C'));
  } else if (type == "Lowercase") {
    list.emplace_back(lowercase);
  } else if (type == "StripAccents") {
    list.emplace_back(drop_marks);
  } else if (type == "Strip") {
    list.push_back(strip(field<bool>(stage, "strip_left"), field<bool>(stage, "strip_right")));
  } else if (type == "Prepend") {
    list.push_back(prepend(string_field(stage, "prepend")));
  } else if (type == "Replace") {
    list.push_back(replace(read_pattern(stage), string_field(stage, "content")));
  } else if (type == "Precompiled") {
    const auto map = field_or<string>(stage, "precompiled_charsmap", "");
    if (!map.empty()) list.push_back(character_map(map));
  } else {
    unsupported();
  }
}

void add_pre_tokenizer(const string& type, const Json& stage, Pipeline& pipeline) {
  using namespace pre_tokenizers;
  std::vector<PreTokenizer>& list = pipeline.pre_tokenizers;
  if (type == "BertPreTokenizer") {
    list.insert(list.end(), {whitespace(), punctuation(Behavior::isolated)});
  } else if (type == "ByteLevel") {
    if (field<bool>(stage, "add_prefix_space")) list.push_back(mark_spaces(" ", Prepend::always));
    if (field_or(stage, "use_regex", true)) list.push_back(split(Pattern::regex(gpt2_words), Behavior::isolated));
    list.emplace_back(spell_bytes);
  } else if (type == "Metaspace") {
    const string marker = nonempty_field(stage, "replacement");
    list.push_back(mark_spaces(marker, read_prepend(stage)));
    pipeline.needs_origins |= read_prepend(stage) == Prepend::first;
    if (field_or(stage, "split", true)) list.push_back(split(Pattern::literal(marker), Behavior::merged_with_next));
  } else if (type == "Split") {
    list.push_back(split(read_pattern(stage), read_behavior(stage), field_or(stage, "invert", false)));
  } else if (type == "WhitespaceSplit") {
    list.push_back(whitespace());
  } else if (type == "Whitespace") {
    list.push_back(split(Pattern::regex(R"([\w\p{Join_Control}]+|[^\w\p{Join_Control}\s]+)"), Behavior::removed, true));
  } else if (type == "Punctuation") {
    list.push_back(punctuation(read_behavior(stage)));
  } else if (type == "Digits") {
    list.push_back(digits(field<bool>(stage, "individual_digits") ? Behavior::isolated : Behavior::contiguous));
  } else if (type == "CharDelimiterSplit") {
    list.push_back(split(Pattern::literal(nonempty_field(stage, "delimiter")), Behavior::removed));
  } else {
    unsupported();
  }
}

std::unique_ptr<Segmenter> read_segmenter(const Json& model, const Description& description) {
  const string type = model_type(description);
  const Vocabulary& vocabulary = *description.vocabulary;
  require(vocabulary.size() > 0, "the vocabulary is empty");
  const auto unknown_token = optional_field<string>(model, "unk_token");
  const int32_t unknown = unknown_token ? vocabulary.find(*unknown_token) : field_or(model, "unk_id", no_token);
  require(unknown == no_token || size_t(unknown) < vocabulary.size(), "unk_id {} is not in the vocabulary", unknown);
  require(unknown != no_token || !unknown_token || type == "BPE", "the vocabulary lacks its unknown token '{}'",
          unknown_token.value_or(""));
  const Lexicon lexicon(description.vocabulary, unknown, field_or(model, "byte_fallback", false));
  const auto affix = [&](std::string_view key) { return find_field(model, key) ? string_field(model, key) : ""; };
  const string prefix = affix("continuing_subword_prefix");
  if (type == "WordPiece")
    return segmenters::word_piece(lexicon, prefix, field<size_t>(model, "max_input_chars_per_word"));
  if (type == "Unigram") return segmenters::unigram(lexicon, description.scores);
  if (type == "WordLevel") return segmenters::whole_words(lexicon);
  require(type == "BPE", "{}: not supported", type);
  require(field_or(model, "dropout", 0.0) == 0, "BPE dropout is not supported");
  return segmenters::bpe(lexicon, description.merges,
                         {.prefix = prefix,
                          .suffix = affix("end_of_word_suffix"),
                          .fuse_unknown = field_or(model, "fuse_unk", false),
                          .ignore_merges = field_or(model, "ignore_merges", false)});
}

std::vector<Slot> read_template(const Json& stage, std::string_view key) {
  std::vector<Slot> slots;
  for (const Json& item : list_field(stage, key)) {
    const Json* text = find_field(item, "Sequence");
    const Json& part = text ? *text : field(item, "SpecialToken");
    const auto name = field<string>(part, "id");
    const auto type_id = field<uint16_t>(part, "type_id");
    if (text) {
      slots.push_back({choose<Slot::Kind>(name, {{"A", Slot::first}, {"B", Slot::second}}), type_id});
    } else {
      for (const int32_t id : field<std::vector<int32_t>>(field(field(stage, "special_tokens"), name), "ids"))
        slots.push_back({Slot::token, type_id, id});
    }
    require(slots.size() <= max_slots, "'{}' has more than {} tokens", key, max_slots);
  }
  const auto count = [&](Slot::Kind text) { return std::ranges::count(slots, text, &Slot::kind); };
  require(key == "single" ? count(Slot::first) == 1 : count(Slot::first) <= 1 && count(Slot::second) <= 1,
          "'{}' must hold each text once", key);
  return slots;
}

void add_post_processor(const string& type, const Json& stage, Layout& layout) {
  const auto id = [&](std::string_view key) {
    const Json& pair = list_field(stage, key);
    require(pair.size() == 2, "'{}' is not a token and its id", key);
    return as<int32_t>(pair[1]);
  };
  if (type == "ByteLevel" || type == "RobertaProcessing") {
    layout.trim_offsets = field_or(stage, "trim_offsets", true);
    layout.keep_prefix_space = field_or(stage, "add_prefix_space", true);
    if (type == "ByteLevel") return;
  }
  require(layout.single.size() == 1, "only one stage may add special tokens");
  const Layout read =
      type == "TemplateProcessing"
          ? Layout{read_template(stage, "single"), read_template(stage, "pair")}
          : choose<Layout (*)(int32_t, int32_t)>(
                type, {{"BertProcessing", bert_layout}, {"RobertaProcessing", roberta_layout}})(id("cls"), id("sep"));
  layout.single = read.single;
  layout.pair = read.pair;
}

/// What the decoders so far do to tokens.
struct Decoded {
  bool fused = false;          // They are joined into one.
  double growth = 1;           // They are at most so many times as long.
  bool ends_in_bytes = false;  // The last is ByteFallback.
};

void add_decoder(const string& type, const Json& stage, std::vector<Decoder>& list, Decoded& decoded) {
  using namespace decoders;
  auto& [fused, growth, ends_in_bytes] = decoded;
  // Any other stage would notice where a stream has cut a run of bytes.
  if (std::exchange(ends_in_bytes, type == "ByteFallback") && type != "Fuse") list.back() = byte_fallback(true);
  if (type == "Fuse") {
    fused = true;
  } else if (type == "Replace") {
    const auto make = fused ? replace_in_text : replace_in_tokens;
    require(!find_field(field(stage, "pattern"), "Regex"), "a Regex is not supported");
    const string from = nonempty_field(field(stage, "pattern"), "String"), to = string_field(stage, "content");
    growth *= std::max(1.0, static_cast<double>(to.size()) / static_cast<double>(from.size()));
    require(growth <= max_growth, "the replacements could make a text over {} times as long", max_growth);
    list.push_back(make(from, to));
  } else if (type == "Strip") {
    const auto make = fused ? strip_text : strip_tokens;
    list.push_back(make(nonempty_field(stage, "content"), field<size_t>(stage, "start"), field<size_t>(stage, "stop")));
  } else if (fused) {
    fail("not supported once the tokens are fused");
  } else if (type == "ByteLevel") {
    list.push_back(byte_level());
    fused = true;
  } else if (type == "ByteFallback") {
    list.push_back(byte_fallback());
  } else if (type == "WordPiece") {
    list.push_back(word_piece(string_field(stage, "prefix"), field<bool>(stage, "cleanup")));
  } else if (type == "Metaspace") {
    list.push_back(metaspace(nonempty_field(stage, "replacement"), read_prepend(stage) != Prepend::never));
  } else if (type == "BPEDecoder") {
    list.push_back(end_of_word(nonempty_field(stage, "suffix")));
  } else {
    unsupported();
  }
}

}  // namespace

std::string model_type(const Description& description) {
  const Json* model = find_field(description.stages, "model");
  if (!model) return "";
  const char* inferred = !description.scores.empty()                      ? "Unigram"
                         : find_field(*model, "max_input_chars_per_word") ? "WordPiece"
                         : model->contains("dropout")                     ? "BPE"
                                                                          : "WordLevel";
  return field_or<string>(*model, "type", inferred);
}

Pipeline assemble(const Description& description) {
  const Json& stages = description.stages;
  Pipeline pipeline;
  pipeline.vocabulary = description.vocabulary;
  for_each_stage(stages, "normalizer", "normalizers",
                 [&](auto& type, auto& stage) { add_normalizer(type, stage, pipeline.normalizers); });
  for_each_stage(stages, "pre_tokenizer", "pretokenizers",
                 [&](auto& type, auto& stage) { add_pre_tokenizer(type, stage, pipeline); });
  if (const Json* model = find_field(stages, "model"))
    pipeline.segmenter = within("model", [&] { return read_segmenter(*model, description); });
  for_each_stage(stages, "post_processor", "processors",
                 [&](auto& type, auto& stage) { add_post_processor(type, stage, pipeline.layout); });
  Decoded decoded;
  for_each_stage(stages, "decoder", "decoders",
                 [&](auto& type, auto& stage) { add_decoder(type, stage, pipeline.decoders, decoded); });
  if (!find_field(stages, "decoder")) pipeline.decoders = {decoders::join_with_spaces()};
  return pipeline;
}

AddedToken read_added_token(const Json& entry, bool special) {
  if (entry.is_string()) return {.content = as<string>(entry), .special = special, .normalized = !special};
  special |= field_or(entry, "special", false);
  return {.content = field<string>(entry, "content"),
          .special = special,
          .normalized = field_or(entry, "normalized", !special),
          .single_word = field_or(entry, "single_word", false),
          .lstrip = field_or(entry, "lstrip", false),
          .rstrip = field_or(entry, "rstrip", false)};
}

Layout bert_layout(int32_t cls, int32_t sep) {
  const Slot start{Slot::token, 0, cls}, end{Slot::token, 0, sep};
  return {{start, {Slot::first}, end}, {start, {Slot::first}, end, {Slot::second, 1}, {Slot::token, 1, sep}}};
}

Layout roberta_layout(int32_t cls, int32_t sep) {
  const Slot start{Slot::token, 0, cls}, end{Slot::token, 0, sep};
  return {{start, {Slot::first}, end}, {start, {Slot::first}, end, end, {Slot::second}, end}};
}

}  // namespace weft::tokenizing
