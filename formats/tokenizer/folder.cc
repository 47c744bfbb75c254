#include "weft/formats/tokenizer/folder.h"

#include "weft/formats/tokenizer/description.h"
#include "weft/formats/tokenizer/dictionary.h"
#include "weft/formats/tokenizer/families.h"
#include "weft/formats/tokenizer/lines.h"
#include "weft/formats/tokenizer/sentencepiece.h"
#include "weft/formats/tokenizer/settings.h"

namespace weft::tokenizing {

namespace {

constexpr const char* description_file = "tokenizer.json";
constexpr const char* target_vocabulary_file = "target_vocab.json";

/// Calls `edit` on each stage of a type, wherever it is nested.
template <class Edit>
void edit_stages(Json& tree, std::string_view type, const Edit& edit) {
  if (!tree.is_structured()) return;
  if (const auto found = tree.find("type"); found != tree.end() && *found == type) return edit(tree);
  for (Json& child : tree) edit_stages(child, type, edit);
}

std::string sentinel(int index) { return fmt::format("<extra_id_{}>", index); }

class FolderReader {
 public:
  explicit FolderReader(const ModelFolder& folder) : folder_(folder), settings_(folder) {
    const auto is_named = [&](const Family& family) {
      return std::ranges::count(family.names, settings_.family()) > 0;
    };
    const auto is_here = [&](const Family& family) {
      return std::ranges::all_of(family.files, [&](auto& file) { return has(file); });
    };
    // The model type "llama" names no class: its checkpoints have tokenizers of several.
    const bool unnamed = settings_.family().empty() || settings_.family() == "llama";
    for (const Family& family : families())
      if (!family_ && (has(description_file) ? is_named(family) : is_here(family) && (is_named(family) || unnamed)))
        family_ = &family;
    if (family_) settings_.set_defaults(parse_json(family_->defaults));
    if (family_ || has(description_file)) return;
    require(std::ranges::none_of(families(), is_here), "{}: a tokenizer of the kind '{}' needs a {}", folder,
            settings_.family(), description_file);
    fail("{}: has no {}, nor the vocabulary files of another tokenizer", folder, description_file);
  }

  Pipelines read() && {
    if (is(Kind::marian) || is(Kind::fsmt)) return {read_side(false), read_side(true)};
    if (is(Kind::t5))
      for (int i = 0; i < sentinel_count(); ++i) settings_.add_special_token(sentinel(i));
    std::unique_ptr<Segmenter> segmenter;
    const bool described = has(description_file);
    const std::filesystem::path path = folder_ / (described ? description_file : family_->files[0]);
    Description description = described ? read_described(path) : read_older(path, segmenter);
    apply_settings(description.stages);
    auto pipeline = std::make_shared<Pipeline>(within(path.native(), [&] { return assemble(description); }));
    if (segmenter) pipeline->segmenter = std::move(segmenter);
    settings_.apply(*pipeline, model_type(description) != "BPE");
    if (!find_field(description.stages, "post_processor")) pipeline->layout = own_layout(*pipeline);
    for (const std::vector<Slot>& slots : {pipeline->layout.single, pipeline->layout.pair})
      for (const Slot& slot : slots)
        require(slot.kind != Slot::token || size_t(slot.id) < pipeline->size(),
                "{}: post_processor: no token has the id {}", path, slot.id);
    return {pipeline, pipeline};
  }

 private:
  bool has(const std::string& file) const {
    std::error_code ignored;
    return std::filesystem::exists(folder_ / file, ignored);
  }

  bool is(Kind kind) const { return family_ && family_->kind == kind; }
  bool flag(std::string_view key, bool fallback = false) const { return settings_.get<bool>(key).value_or(fallback); }
  int sentinel_count() const { return settings_.get<uint16_t>("extra_ids").value_or(0); }

  int32_t needed_id(std::string_view key, const Pipeline& pipeline) const {
    const std::optional<int32_t> id = settings_.id(key, pipeline);
    if (!id) fail("{}: the tokenizer needs a {}", folder_, key);
    return *id;
  }

  Lexicon lexicon(const std::shared_ptr<const Vocabulary>& vocabulary) const {
    return {vocabulary, vocabulary->find(settings_.token("unk_token").value_or(""))};
  }

  Description read_described(const std::filesystem::path& path) {
    Description description = read_description(path);
    within(path.native(), [&] {
      Json& stages = description.stages;
      const bool has_byte_tokens = field_or(field(stages, "model"), "byte_fallback", false);
      if (const Json* added = find_field(stages, "added_tokens"))
        for (const Json& entry : *added) settings_.add_token(field<int64_t>(entry, "id"), read_added_token(entry));
      // These classes bring their own stages, which mend how older conversions from SentencePiece treat spaces.
      const bool is_unigram = (is(Kind::t5) || is(Kind::xlm_roberta)) && model_type(description) == "Unigram";
      if (is_unigram || (is(Kind::llama) && has_byte_tokens)) stages.update(parse_json(family_->stages));
    });
    return description;
  }

  /// Sets `segmenter` where libsentencepiece takes the place of the stages.
  Description read_older(const std::filesystem::path& path, std::unique_ptr<Segmenter>& segmenter) {
    Description description{parse_json(family_->stages)};
    Vocabulary& vocabulary = *description.vocabulary;
    if (is(Kind::bert)) {
      for_each_line(path, [&](std::string_view line) {
        vocabulary.add(line.substr(0, skip_whitespace_back(line, line.size())));
      });
      description.stages["model"]["unk_token"] = settings_.token("unk_token").value_or("");
    } else if (path.extension() == ".json") {
      description.vocabulary = read_vocabulary(path);
      description.merges = MergeList::read(folder_ / family_->files[1]);
    } else {
      const SentencePieceModel model(path);
      for (const std::string& token : tokens_of(model)) vocabulary.add(token);
      for (std::string& piece : model.control_pieces()) settings_.add_special_token(std::move(piece));
      if (is(Kind::llama)) {
        description.merges = within(path.native(), [&] { return MergeList::derive(vocabulary); });
      } else {
        require(!is(Kind::xlm_roberta) || flag("add_prefix_space", true),
                "{}: add_prefix_space can be false only with a {}", folder_, description_file);
        description.stages.erase("pre_tokenizer");
        segmenter = model.segmenter(lexicon(description.vocabulary));
      }
    }
    return description;
  }

  std::vector<std::string> tokens_of(const SentencePieceModel& model) const {
    std::vector<std::string> tokens = model.pieces();
    if (is(Kind::t5))
      for (int i = sentinel_count() - 1; i >= 0; --i) tokens.push_back(sentinel(i));
    if (is(Kind::xlm_roberta)) {
      // fairseq's four special tokens take the place of SentencePiece's three.
      tokens.erase(tokens.begin(), tokens.begin() + std::min<size_t>(3, tokens.size()));
      tokens.insert(tokens.begin(), {"<s>", "<pad>", "</s>", "<unk>"});
      tokens.push_back(settings_.token("mask_token").value_or(""));
    }
    return tokens;
  }

  /// transformers takes a tokenizer.json as it is only for its generic class. The others build stages from settings.
  void apply_settings(Json& stages) const {
    if (!family_ &&
        (settings_.family().empty() || settings_.family() == "PreTrained" || settings_.family() == "TokenizersBackend"))
      return;
    const auto carry = [&](const char* part, const char* type, const char* setting, const char* key) {
      if (const auto value = settings_.get<bool>(setting))
        edit_stages(stages[part], type, [&](Json& stage) { stage[key] = *value; });
    };
    carry("normalizer", "BertNormalizer", "do_lower_case", "lowercase");
    carry("normalizer", "BertNormalizer", "strip_accents", "strip_accents");
    carry("normalizer", "BertNormalizer", "tokenize_chinese_chars", "handle_chinese_chars");
    carry("post_processor", "RobertaProcessing", "add_prefix_space", "add_prefix_space");
    carry("post_processor", "RobertaProcessing", "trim_offsets", "trim_offsets");
    if (is(Kind::gpt2) || is(Kind::roberta) || is(Kind::qwen2))
      carry("pre_tokenizer", "ByteLevel", "add_prefix_space", "add_prefix_space");
    if (is(Kind::xlm_roberta) || is(Kind::llama))
      for (const char* part : {"pre_tokenizer", "decoder"})
        carry(part, "Metaspace", "add_prefix_space", "add_prefix_space");
    if (!is(Kind::llama)) return;
    if (flag("legacy"))
      edit_stages(stages["pre_tokenizer"], "Metaspace", [](Json& stage) { stage["prepend_scheme"] = "always"; });
    if (!flag("add_prefix_space", true))
      edit_stages(stages["decoder"], "Strip", [](Json& stage) { stage["start"] = 0; });
  }

  /// The special tokens that the class adds when no file has a post-processor.
  Layout own_layout(const Pipeline& pipeline) const {
    const auto id = [&](std::string_view key) { return needed_id(key, pipeline); };
    if (is(Kind::bert)) return bert_layout(id("cls_token"), id("sep_token"));
    if (is(Kind::t5)) return layout_ending_in(id("eos_token"));
    if (is(Kind::xlm_roberta)) return roberta_layout(id("bos_token"), id("eos_token"));
    if (is(Kind::roberta)) {
      Layout layout = roberta_layout(id("cls_token"), id("sep_token"));
      layout.trim_offsets = flag("trim_offsets", true);
      layout.keep_prefix_space = flag("add_prefix_space");
      return layout;
    }
    if (has(description_file)) return {};
    const SpecialIds& special = pipeline.special_ids;
    Layout layout{{}, {}};
    for (const int32_t type_id : {0, 1}) {
      if (special.bos && flag("add_bos_token")) layout.pair.push_back({Slot::token, type_id, *special.bos});
      layout.pair.push_back({type_id == 0 ? Slot::first : Slot::second, type_id});
      if (special.eos && flag("add_eos_token")) layout.pair.push_back({Slot::token, type_id, *special.eos});
      if (type_id == 0) layout.single = layout.pair;
    }
    return layout;
  }

  /// One language of Marian or FSMT.
  std::shared_ptr<Pipeline> read_side(bool target) const {
    const std::vector<std::string>& files = family_->files;
    auto pipeline = std::make_shared<Pipeline>();
    if (is(Kind::marian)) {
      pipeline->vocabulary =
          read_vocabulary(folder_ / (target && flag("separate_vocabs") ? target_vocabulary_file : files[2]));
      pipeline->segmenter = SentencePieceModel(folder_ / files[target]).segmenter(lexicon(pipeline->vocabulary), true);
      pipeline->decoders = marked_space_decoders(space_marker);
    } else {
      pipeline->vocabulary = read_vocabulary(folder_ / files[target]);
      if (flag("do_lower_case")) pipeline->normalizers = {normalizers::lowercase};
      pipeline->pre_tokenizers = {pre_tokenizers::python_whitespace()};
      pipeline->segmenter = segmenters::subwords(lexicon(pipeline->vocabulary), MergeList::read(folder_ / files[2]),
                                                 {.final_marker = "</w>"});
      pipeline->decoders = marked_space_decoders("</w>");
    }
    settings_.apply(*pipeline, true);
    pipeline->layout = layout_ending_in(needed_id(is(Kind::marian) ? "eos_token" : "sep_token", *pipeline));
    if (is(Kind::marian))
      pipeline->layout.pair.erase(pipeline->layout.pair.begin() + 1);  // Nothing parts its two texts.
    return pipeline;
  }

  ModelFolder folder_;
  Settings settings_;
  const Family* family_ = nullptr;
};

}  // namespace

Pipelines read_folder(const ModelFolder& folder) { return FolderReader(folder).read(); }

std::vector<std::string> list_files(const std::function<bool(const std::string&)>& exists) {
  std::vector<std::string> files = {description_file};
  if (!exists(description_file)) {
    const auto family =
        std::ranges::find_if(families(), [&](const Family& each) { return std::ranges::all_of(each.files, exists); });
    if (family == families().end()) return {};
    files = family->files;
    if (family->kind == Kind::marian && exists(target_vocabulary_file)) files.emplace_back(target_vocabulary_file);
  }
  std::ranges::copy_if(Settings::files, std::back_inserter(files), exists);
  return files;
}

}  // namespace weft::tokenizing
