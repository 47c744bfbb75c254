// `weft forward`.
#include <algorithm>

#include "weft/tools/mapped_files.h"
#include "weft/tools/model_command.h"

namespace weft::tools {
namespace {

bool is_mapped(const std::filesystem::path& file) {
  return std::ranges::count(mapped_files(), weakly_canonical(file).native(), &Mapping::file) > 0;
}

class Forward : public ModelCommand {
 public:
  Forward()
      : ModelCommand(
            "forward", "Runs a model on tensors with transformers' names and padded shapes",
            "  weft forward google-bert/bert-base-uncased --inputs batch.safetensors --outputs out.safetensors") {
    add_model();
    add_file("--inputs", inputs_,
             "Safetensors: input_ids, attention_mask, token_type_ids, decoder_input_ids, pixel_values or "
             "features; or an engine's own")
        .required = true;
    add_file("--outputs", outputs_, "Safetensors: logits, or last_hidden_state if the model has no head").required =
        true;
    add("--overwrite", overwrite_, "Replaces the outputs if they exist");
    add_model_options();
  }

  int run() override {
    require_usage(inputs_ != "-" && outputs_ != "-", "tensors are read from a file and written to a file, not a pipe");
    require_writable(outputs_);
    const Tensors inputs = read_safetensors(inputs_);
    const Model model = load();
    require(!is_mapped(outputs_), "{} holds the weights or the inputs, and is never written over", outputs_);
    const Tensors outputs = within(inputs_.native(), [&] { return model.forward(inputs); });
    write_safetensors(outputs_, outputs, {}, overwrite_);
    return 0;
  }

 private:
  std::filesystem::path inputs_, outputs_;
};

}  // namespace

std::unique_ptr<Command> make_forward() { return std::make_unique<Forward>(); }

}  // namespace weft::tools
