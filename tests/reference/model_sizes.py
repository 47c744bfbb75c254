"""Writes tests/data/model_sizes.json: how many parameters the body of each built-in definition has by default."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from torch_geometric.nn import GAT

MODEL_TYPES = ["bart", "bert", "distilbert", "fsmt", "gpt2", "llama", "marian", "qwen2", "roberta", "t5", "vit"]
MODEL_TYPES += ["mpnet", "xlm-roberta", "dinov2", "internvl_vision"]


def paper_transformer(width: int, heads: int) -> Any:
    """Marian has the layers of "Attention Is All You Need"."""
    sizes = {"layers": 6, "attention_heads": heads, "ffn_dim": 4 * width}
    stacks = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
    ids = {"vocab_size": 37000, "pad_token_id": 1, "decoder_start_token_id": 2}
    return transformers.AutoConfig.for_model("marian", d_model=width, **ids, **stacks)


def body_size(config: Any) -> int:
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    left_out = ["pooler", "output_projection", "mask_token"]
    if config.model_type == "marian":
        left_out.append("embed_positions")  # Sinusoids.
    return sum(tensor.numel() for name, tensor in model.named_parameters() if not any(x in name for x in left_out))


def main() -> None:
    configs = {model_type: transformers.AutoConfig.for_model(model_type) for model_type in MODEL_TYPES}
    configs |= {"transformer": paper_transformer(512, 8), "transformer-big": paper_transformer(1024, 16)}
    configs["internvl"] = transformers.AutoConfig.for_model("internvl").vision_config
    six_billion = {"hidden_size": 3200, "intermediate_size": 12800, "num_hidden_layers": 48, "num_attention_heads": 25}
    configs["intern_vit_6b"] = configs["internvl_chat"] = transformers.AutoConfig.for_model(
        "internvl_vision", image_size=224, norm_type="rms_norm", use_qk_norm=True, **six_billion
    )
    sizes = {model_type: body_size(config) for model_type, config in configs.items()}
    # The body has all layers but the last.
    sizes |= dict.fromkeys(["gat", "gat-dgl"], sum(tensor.numel() for tensor in GAT(602, 256, 2).parameters()))
    (Path(__file__).parent.parent / "data" / "model_sizes.json").write_text(json.dumps(sizes, indent=2) + "\n")


if __name__ == "__main__":
    main()
