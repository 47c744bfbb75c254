"""Writes tests/data/vision/: models of images beyond those of models.py, and what transformers and PyTorch make of them.

    python tests/reference/vision.py

    sizes.safetensors    NAME.pixels and NAME.output, for checkpoints of models.py on images of other sizes
    internvl*/           whole InternVL checkpoints, under the names on the hub and under those in memory
    intern_vit_6b*/      InternViT under its original names, in the two shapes
    internvl_chat/       the same within a whole checkpoint
    convolutional/       a classifier of convolutions and group norms, with a definition of its own
    block.safetensors    the weights, inputs, output and gradients of a diffusion model's ResNet block

Each folder has expected.safetensors, with `pixel_values` and the model's output.
"""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from models import FOLDER as MODELS
from models import Config, Tensors, randomize

FOLDER = MODELS.parent / "vision"
SIZES = {"vit": (56, 24), "dinov2": (45, 64), "dinov2-odd-gated": (10, 10), "internvit": (8, 33)}
TOWER: Config = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
TOWER |= {"image_size": 8, "patch_size": 2}
SHAPES: dict[str, Config] = {
    "300m": {"attention_bias": True, "use_qk_norm": False, "norm_type": "layer_norm"},
    "6b": {"attention_bias": False, "use_qk_norm": True, "norm_type": "rms_norm"},
}
# From transformers' names to those of OpenGVLab's modeling_intern_vit.py.
ORIGINAL_NAMES = {
    "cls_token": "class_embedding",
    "patch_embeddings.projection": "patch_embedding",
    "position_embeddings": "position_embedding",
    "encoder.layer": "encoder.layers",
    "attention": "attn",
    "projection_layer": "proj",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "lambda_1": "ls1",
    "lambda_2": "ls2",
}

DEFINITION = """\
version: 1
model_type: convolutional
config: {num_labels: 5}

layers:
  norm(groups): [group_norm: {groups: $groups}, activation: silu]

model:
  - pixels: {image: 12}
  - multiply: [[], constant: {values: [[[1.0]], [[0.5]], [[-2.0]]]}]
  - conv2d: {name: stem, size: 12, kernel: [3, 5], stride: [1, 2], padding: [1, 2]}
  - residual:
      - norm: {name: first_norm, groups: 4}
      - conv2d: {name: dilated, kernel: 3, padding: 2, dilation: 2, groups: 3, bias: false}
  - concat: [norm: {name: last_norm, groups: 1}, conv2d: {name: point, size: 4, kernel: 1}]
  - flatten

heads:
  ForImageClassification:
    image_classifier: [pool: mean, linear: {name: classifier, size: $num_labels}]
"""


class Convolutional(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 12, (3, 5), stride=(1, 2), padding=(1, 2))
        self.first_norm, self.last_norm = nn.GroupNorm(4, 12), nn.GroupNorm(1, 12)
        self.dilated = nn.Conv2d(12, 12, 3, padding=2, dilation=2, groups=3, bias=False)
        self.point = nn.Conv2d(12, 4, 1)
        self.classifier = nn.Linear(16, 5)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        x = self.stem(pixels * torch.tensor([1.0, 0.5, -2.0])[:, None, None])
        x = x + self.dilated(functional.silu(self.first_norm(x)))
        x = torch.cat([functional.silu(self.last_norm(x)), self.point(x)], dim=1)
        return self.classifier(x.mean(dim=(2, 3)))


class ResNetBlock(nn.Module):
    """diffusers' ResnetBlock2D, followed by its Downsample2D."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.conv1 = nn.GroupNorm(4, 8), nn.Conv2d(8, 16, 3, padding=1)
        self.time_emb_proj = nn.Linear(6, 16)
        self.norm2, self.conv2 = nn.GroupNorm(4, 16), nn.Conv2d(16, 16, 3, padding=1)
        self.conv_shortcut, self.down = nn.Conv2d(8, 16, 1), nn.Conv2d(16, 8, 3, stride=2, padding=1)

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        h = self.conv1(functional.silu(self.norm1(x))) + self.time_emb_proj(functional.silu(time))[:, :, None, None]
        return self.down(self.conv_shortcut(x) + self.conv2(functional.silu(self.norm2(h))))


def images(count: int, height: int, width: int) -> torch.Tensor:
    return torch.randn(count, 3, height, width).half().float()


def write_sizes() -> None:
    tensors: Tensors = {}
    for name, size in SIZES.items():
        architecture = transformers.AutoConfig.from_pretrained(MODELS / name).architectures[0]
        model = getattr(transformers, architecture).from_pretrained(MODELS / name, dtype=torch.float32)
        pixels = images(2, *size)
        output = model(pixels, **({"interpolate_pos_encoding": True} if name == "vit" else {}))[0]
        tensors |= {f"{name}.pixels": pixels.half(), f"{name}.output": output.detach()}
    save_file(tensors, FOLDER / "sizes.safetensors")


def write_expected(folder: Path, tower: Any) -> None:
    pixels = images(2, 8, 12)
    hidden = tower(pixels).last_hidden_state.detach()
    save_file({"pixel_values": pixels, "last_hidden_state": hidden}, folder / "expected.safetensors")


def write_checkpoint(folder: Path, config: Config, tensors: Tensors) -> None:
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    save_file(tensors, folder / "model.safetensors")


def write_whole(name: str, shape: str, original_names: bool) -> None:
    text: Config = {"model_type": "qwen2", "vocab_size": 11, "hidden_size": 8, "intermediate_size": 8}
    text |= {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.InternVLConfig(
        vision_config=TOWER | SHAPES[shape], text_config=text, tie_word_embeddings=False
    )
    model = transformers.InternVLForConditionalGeneration(config).eval()
    randomize(model, torch.float16)
    (FOLDER / name).mkdir()
    write_expected(FOLDER / name, model.model.vision_tower)
    model.half().save_pretrained(FOLDER / name, save_original_format=original_names)
    (FOLDER / name / "generation_config.json").unlink()


def write_original(name: str, shape: str, whole: bool = False) -> None:
    settings = SHAPES[shape]
    tower = transformers.InternVLVisionModel(transformers.InternVLVisionConfig(**TOWER | settings)).eval()
    randomize(tower, torch.float16)
    stored, tensors = tower.state_dict(), {}
    for key, values in stored.items():
        if ".q_proj." in key:
            values = torch.cat([stored[key.replace("q_proj", part)] for part in ("q_proj", "k_proj", "v_proj")])
        if ".k_proj." in key or ".v_proj." in key:
            continue
        for ours, theirs in (ORIGINAL_NAMES | {"q_proj": "qkv"}).items():
            key = re.sub(rf"\b{ours}\b", theirs, key)
        tensors[key] = values.half()
    config = TOWER | {"model_type": "intern_vit_6b", "architectures": ["InternVisionModel"]}
    config |= {"qkv_bias": settings["attention_bias"], "qk_normalization": settings["use_qk_norm"]}
    config |= {"norm_type": settings["norm_type"]}
    if whole:
        # Its own `hidden_size` is that of the language model.
        config = {"model_type": "internvl_chat", "hidden_size": 8, "vision_config": config}
        config |= {"architectures": ["InternVLChatModel"]}
        tensors = {f"vision_model.{key}": values for key, values in tensors.items()}
        tensors |= {key: torch.ones(8).half() for key in ("language_model.model.norm.weight", "mlp1.0.weight")}
    write_checkpoint(FOLDER / name, config, tensors)
    write_expected(FOLDER / name, tower)


def gradients(named: Tensors) -> Tensors:
    return {f"gradient.{name}": tensor.grad for name, tensor in named.items() if tensor.grad is not None}


def write_convolutional() -> None:
    model, folder = Convolutional(), FOLDER / "convolutional"
    randomize(model, torch.float32)
    write_checkpoint(folder, {"architectures": ["ForImageClassification"]}, model.state_dict())
    (folder / "definition.yaml").write_text(DEFINITION)
    pixels, labels = images(3, 9, 14), torch.tensor([4, 0, 2])
    logits = model(pixels)
    functional.cross_entropy(logits, labels).backward()
    tensors = {"pixel_values": pixels, "logits": logits.detach(), "labels": labels.int()}
    save_file(tensors | gradients(dict(model.named_parameters())), folder / "expected.safetensors")


def write_block() -> None:
    block = ResNetBlock()
    randomize(block, torch.float32)
    inputs = {"x": torch.randn(3, 8, 6, 10).requires_grad_(), "time": torch.randn(3, 6).requires_grad_()}
    y = block(**inputs)
    y.square().sum().backward()
    named: Tensors = inputs | dict(block.named_parameters())
    tensors = {name: tensor.detach() for name, tensor in (named | {"y": y}).items()}
    save_file(tensors | gradients(named), FOLDER / "block.safetensors")


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    write_block()
    write_convolutional()
    write_sizes()
    write_whole("internvl", "300m", original_names=True)
    write_whole("internvl-in-memory", "6b", original_names=False)
    write_original("intern_vit_6b", "6b")
    write_original("intern_vit_6b-300m", "300m")
    write_original("internvl_chat", "300m", whole=True)


if __name__ == "__main__":
    main()
