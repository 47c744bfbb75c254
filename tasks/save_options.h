// How `Model::save` writes a folder.
#pragma once

namespace weft {

struct SaveOptions {
  /// Replace a model folder that exists. Whoever has mapped its files keeps their bytes.
  bool overwrite = false;
  /// For a model with LoRA adapters: write whole weights with the adapters added in, in place of PEFT's adapter folder.
  bool merge_adapters = false;
};

}  // namespace weft
