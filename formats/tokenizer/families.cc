#include "weft/formats/tokenizer/families.h"

namespace weft::tokenizing {

namespace {

constexpr std::string_view bert_stages = R"({
  "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true},
  "pre_tokenizer": {"type": "BertPreTokenizer"},
  "model": {"type": "WordPiece", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
  "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true}})";

constexpr std::string_view gpt2_stages = R"({
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "model": {"type": "BPE"},
  "decoder": {"type": "ByteLevel"}})";

constexpr std::string_view qwen2_stages =
    R"({
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(?i:'s|'t|'re|'ve|'m|'ll|'d))"
    R"(|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
    {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]},
  "model": {"type": "BPE"},
  "decoder": {"type": "ByteLevel"}})";

constexpr std::string_view unigram_stages = R"({
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁"}]},
  "decoder": {"type": "Metaspace", "replacement": "▁"}})";

constexpr std::string_view llama_stages = R"({
  "normalizer": null,
  "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
  "model": {"type": "BPE", "fuse_unk": true, "byte_fallback": true},
  "decoder": {"type": "Sequence", "decoders": [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"},
    {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})";

constexpr std::string_view roberta_tokens = R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>",
  "sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"})";

}  // namespace

const std::vector<Family>& families() {
  // clang-format off
  static const std::vector<Family> all = {
      {Kind::bert, {"Bert", "DistilBert", "bert", "distilbert"}, {"vocab.txt"},
       R"({"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]",
           "mask_token": "[MASK]"})", bert_stages},
      {Kind::marian, {"Marian", "marian"}, {"source.spm", "target.spm", "vocab.json"},
       R"({"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>", "model_max_length": 512})"},
      {Kind::fsmt, {"FSMT", "fsmt"}, {"vocab-src.json", "vocab-tgt.json", "merges.txt"},
       R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>", "pad_token": "<pad>"})"},
      {Kind::gpt2, {"GPT2", "gpt2"}, {"vocab.json", "merges.txt"},
       R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"})", gpt2_stages},
      {Kind::roberta, {"Roberta", "Bart", "roberta", "bart"}, {"vocab.json", "merges.txt"},
       roberta_tokens, gpt2_stages},
      {Kind::qwen2, {"Qwen2", "qwen2"}, {"vocab.json", "merges.txt"},
       R"({"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"})", qwen2_stages},
      {Kind::t5, {"T5", "MT5", "t5", "mt5"}, {"spiece.model"},
       R"({"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>", "extra_ids": 100})", unigram_stages},
      {Kind::xlm_roberta, {"XLMRoberta", "xlm-roberta"}, {"sentencepiece.bpe.model"},
       roberta_tokens, unigram_stages},
      {Kind::llama, {"Llama"}, {"tokenizer.model"},
       R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"})", llama_stages}};
  // clang-format on
  return all;
}

}  // namespace weft::tokenizing
