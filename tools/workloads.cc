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
  const ModelShape bart_large{"bart", "BartForConditionalGeneration"};
  return {
      {"bert-1", bert, {even(1, 128)}},
      {"bert-64", bert, {even(64, 128)}},
      {"bert-ragged", bert, {ragged()}},
      {"vit-1", vit, {even(1, 197)}},
      {"vit-128", vit, {even(128, 197)}},
      {"vit-block", {}, {even(128, 256)}},
      {"gpt2-1", gpt2, {even(1, 128), 256}},
      {"gpt2-32", gpt2, {even(32, 128), 256}},
      {"llama-1", llama, {even(1, 128), 256}},
      {"translate-1", transformer_base, {even(1, 32), 32, 4}},
      {"translate-64", transformer_base, {even(64, 32), 32, 4}},
      {"summarize-8", bart_large, {even(8, 512), 128, 4}},
      {"cpu-minilm-1", minilm, {even(1, 16)}},
      {"cpu-bert-1", bert, {even(1, 128)}},
      {"cpu-bert-8", bert, {even(8, 128)}},
      {"cpu-gpt2-1", gpt2, {even(1, 16), 64}},
      {"cpu-vit-1", vit, {even(1, 197)}},
      {"cpu-translate-8", transformer_base, {even(8, 32), 32, 4}},
  };
}

}  // namespace weft::tools
