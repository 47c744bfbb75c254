// The shapes of the benchmark's models, and what each workload asks of them.
#include "weft/tools/workloads.h"

namespace weft::tools {
namespace {

std::vector<int32_t> even(int count, int32_t length) { return std::vector<int32_t>(count, length); }

// 128 sequences of 10,487 tokens in all.
std::vector<int32_t> ragged() {
  return {55,  85,  75,  24,  26,  41, 39, 82,  128, 43,  20,  28, 91,  74,  36,  102, 41,  65,  227, 34,  89,  103,
          47,  31,  147, 135, 125, 84, 64, 120, 46,  24,  45,  39, 25,  28,  116, 44,  16,  42,  38,  81,  25,  49,
          73,  88,  56,  19,  46,  57, 33, 82,  44,  58,  65,  54, 112, 73,  74,  337, 294, 45,  84,  54,  304, 35,
          59,  32,  27,  189, 165, 45, 44, 312, 154, 175, 124, 26, 179, 8,   97,  41,  47,  113, 38,  115, 46,  33,
          43,  51,  199, 22,  70,  72, 64, 33,  129, 45,  95,  24, 46,  136, 95,  170, 92,  73,  62,  45,  486, 143,
          247, 112, 31,  36,  16,  88, 55, 34,  72,  41,  79,  29, 95,  37,  51,  24,  117, 93};
}

// 32 sequences of 1,516 tokens in all.
std::vector<int32_t> sentences() {
  return {60, 80, 42, 84, 36,  46, 30, 36, 62, 45, 39, 70, 27, 73, 44, 37,
          20, 73, 40, 35, 118, 35, 32, 26, 35, 23, 43, 27, 25, 36, 53, 84};
}

// 256 sources of 7,236 tokens in all, each with a target of its own length.
std::vector<int32_t> pairs() {
  return {27, 33, 37, 39, 23, 28, 34, 33, 24, 29, 31, 28, 38, 28, 29, 30, 24, 30, 28, 28, 34, 29, 25, 31, 28, 24,
          32, 30, 28, 28, 32, 22, 28, 23, 23, 33, 28, 27, 24, 21, 31, 32, 27, 26, 26, 26, 28, 40, 36, 30, 31, 34,
          26, 28, 23, 30, 29, 25, 28, 28, 26, 27, 26, 33, 31, 27, 27, 24, 28, 32, 26, 27, 34, 19, 25, 29, 33, 27,
          30, 25, 31, 28, 27, 29, 25, 34, 26, 28, 27, 26, 30, 38, 28, 33, 31, 21, 28, 25, 24, 23, 33, 30, 27, 26,
          23, 32, 22, 19, 25, 25, 32, 26, 23, 26, 38, 25, 27, 27, 32, 38, 29, 26, 30, 20, 26, 21, 26, 23, 31, 25,
          31, 29, 32, 29, 30, 26, 29, 28, 35, 27, 24, 25, 33, 33, 21, 30, 25, 25, 24, 29, 23, 30, 26, 33, 26, 29,
          21, 27, 25, 26, 27, 30, 25, 23, 28, 40, 21, 26, 25, 30, 23, 26, 28, 33, 37, 31, 31, 24, 31, 25, 28, 25,
          21, 31, 30, 29, 27, 26, 27, 28, 38, 28, 28, 24, 23, 28, 29, 37, 28, 28, 39, 27, 24, 30, 32, 31, 28, 25,
          28, 40, 23, 30, 35, 33, 30, 31, 24, 27, 30, 31, 30, 30, 29, 25, 29, 23, 24, 24, 29, 30, 26, 21, 27, 29,
          30, 22, 27, 23, 28, 31, 26, 36, 32, 31, 26, 24, 39, 30, 29, 33, 24, 26, 31, 32, 31, 27};
}

}  // namespace

std::vector<Workload> workloads() {
  const ModelShape bert{"bert", "BertModel"};
  const ModelShape minilm{
      "bert", "BertModel", {{"hidden_size", "384"}, {"num_hidden_layers", "6"}, {"intermediate_size", "1536"}}};
  const ModelShape vit{"vit", "ViTForImageClassification", {{"num_labels", "1000"}}};
  const ModelShape gpt2{"gpt2", "GPT2LMHeadModel"};
  const ModelShape llama{"llama",
                         "LlamaForCausalLM",
                         {{"vocab_size", "128256"},
                          {"hidden_size", "2048"},
                          {"intermediate_size", "8192"},
                          {"num_hidden_layers", "16"},
                          {"num_attention_heads", "32"},
                          {"num_key_value_heads", "8"},
                          {"tie_word_embeddings", "true"}}};
  const ModelShape transformer_base{"marian",
                                    "MarianMTModel",
                                    {{"vocab_size", "32768"},
                                     {"d_model", "512"},
                                     {"encoder_layers", "6"},
                                     {"decoder_layers", "6"},
                                     {"encoder_attention_heads", "8"},
                                     {"decoder_attention_heads", "8"},
                                     {"encoder_ffn_dim", "2048"},
                                     {"decoder_ffn_dim", "2048"},
                                     {"activation_function", "relu"}}};
  const ModelShape bert_classifier{"bert", "BertForSequenceClassification"};
  const ModelShape gpt2_without_dropout{
      "gpt2",
      "GPT2LMHeadModel",
      {{"vocab_size", "50304"}, {"attn_pdrop", "0"}, {"embd_pdrop", "0"}, {"resid_pdrop", "0"}}};
  const ModelShape bart_large{"bart", "BartForConditionalGeneration"};
  return {
      {"bert-1", bert, {even(1, 128)}},
      {"bert-64", bert, {even(64, 128)}},
      {"bert-ragged", bert, {ragged()}},
      {"vit-1", vit, {even(1, 197)}},
      {"vit-128", vit, {even(128, 197)}},
      {.name = "vit-block", .measure = measure_block},
      {"gpt2-1", gpt2, {even(1, 128), 256}},
      {"gpt2-32", gpt2, {even(32, 128), 256}},
      {"llama-1", llama, {even(1, 128), 256}},
      {"translate-1", transformer_base, {even(1, 32), 32, 4}},
      {"translate-64", transformer_base, {even(64, 32), 32, 4}},
      {"summarize-8", bart_large, {even(8, 512), 128, 4}},
      {"train-gpt2", gpt2_without_dropout, {.lengths = even(16, 1024), .task = Task::causal_lm}},
      {"train-bert", bert_classifier, {.lengths = sentences(), .task = Task::classification}},
      {"train-translate", transformer_base, {.lengths = pairs(), .task = Task::seq2seq}},
      {"train-vit", vit, {.lengths = even(128, 197), .task = Task::image_classification}},
      {.name = "gat", .measure = measure_gat},
      {.name = "train-gat", .measure = measure_gat_training},
      {.name = "clustered", .measure = measure_clustered},
      {.name = "group-norm", .measure = measure_group_norm},
      {"internvit", {"internvl_vision", "InternVLVisionModel", {{"attention_bias", "true"}}}, {even(8, 1025)}},
      {"cpu-minilm-1", minilm, {even(1, 16)}},
      {"cpu-bert-1", bert, {even(1, 128)}},
      {"cpu-bert-8", bert, {even(8, 128)}},
      {"cpu-gpt2-1", gpt2, {even(1, 16), 64}},
      {"cpu-vit-1", vit, {even(1, 197)}},
      {"cpu-translate-8", transformer_base, {even(8, 32), 32, 4}},
  };
}

}  // namespace weft::tools
