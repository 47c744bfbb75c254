"""Trains tiny models with fairseq, and records what it does with them in tests/data/toolkits/.

Run it with fairseq 0.12.2 and then with 0.10.2; each makes its own files. Both have wheels for Python 3.8, and work
with PyTorch 2.0 and NumPy 1.23. It also needs sentencepiece and subword-nmt. toy_translation.py describes the cases.

LightSeq's layers run only on a GPU. Its checkpoints are therefore laid out here as its source writes them
(lightseq/training/ops/pytorch), from fairseq models that are given its maths. LightSeq itself never saw them.
"""

from __future__ import annotations

import argparse
import copy
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import fairseq
import torch
from fairseq import checkpoint_utils
from fairseq.data import encoders
from fairseq.sequence_scorer import SequenceScorer
from omegaconf import OmegaConf
from toy_translation import (
    FOLDER,
    PREFIXES,
    REFERENCES,
    TEXTS,
    Record,
    keep,
    learn_sentencepiece,
    lines_of,
    workshop,
    write_cases,
    write_lines,
)

SEGMENTATIONS = {
    "fairseq-bpe": {"bpe": "subword_nmt", "bpe_codes": "bpecodes", "bpe_separator": "@@"},
    "fairseq-spm": {"bpe": "sentencepiece", "sentencepiece_model": "sentencepiece.bpe.model"},
}
FAIRSEQ_NAMES = {
    "num_beams": "beam",
    "length_penalty": "lenpen",
    "min_new_tokens": "min_len",
    "num_beam_groups": "diverse_beam_groups",
    "diversity_penalty": "diverse_beam_strength",
    "sibling_penalty": "diversity_rate",
}
ENSEMBLE = {"num_beams": 4, "length_penalty": 0.6, "max_len_a": 1.2, "max_len_b": 2, "num_return_sequences": 2}
SEARCHES: list[Record] = [
    {"num_beams": 1},
    {"num_beams": 4, "num_return_sequences": 4, "length_penalty": 0},
    {"num_beams": 3, "num_return_sequences": 3, "max_len_a": 0.5, "max_len_b": 1},
    {"num_beams": 2, "min_new_tokens": 9, "length_penalty": 2},
    {"unkpen": 5},
    {"unkpen": -3},
    {"num_beams": 4, "num_return_sequences": 4, "num_beam_groups": 2, "diversity_penalty": 0.5},
    {"num_beams": 4, "num_return_sequences": 4, "sibling_penalty": 0.3},
]
PRE_NORM = "--encoder-normalize-before --decoder-normalize-before"
LEARNED = "--encoder-learned-pos --decoder-learned-pos"
HYDRA_JOB = """# @package _group_
common: {cpu: true, log_format: none, seed: 5}
task: {_name: translation, data: DATA, source_lang: en, target_lang: de}
dataset: {batch_size: 48, num_workers: 0, disable_validation: true}
distributed_training: {distributed_world_size: 1}
criterion: {_name: cross_entropy}
optimizer: {_name: adam}
lr_scheduler: {_name: fixed}
optimization: {lr: [0.008], max_update: 300}
checkpoint: {no_epoch_checkpoints: true, no_save_optimizer_state: true}
model:
  _name: transformer
  dropout: 0
  base_layers: 0
  activation_fn: gelu_accurate
  no_decoder_final_norm: true
  encoder: {embed_dim: 16, ffn_embed_dim: 24, layers: 1, attention_heads: 2, learned_pos: true}
  decoder: {embed_dim: 16, ffn_embed_dim: 32, layers: 2, attention_heads: 4, normalize_before: true}
  max_source_positions: 64
  max_target_positions: 48
"""


def run(tool: str, arguments: str) -> None:
    program = f"from fairseq_cli.{tool} import cli_main; cli_main()"
    subprocess.run([sys.executable, "-c", program, *arguments.split()], check=True, stdout=subprocess.DEVNULL)


def segmenter(folder: str) -> Any:
    return encoders.build_bpe(argparse.Namespace(**SEGMENTATIONS[folder]))


def preprocess(folder: str, flags: str = "") -> None:
    bpe = segmenter(folder)
    for name in ("train.en", "train.de", "valid.en", "valid.de"):
        write_lines(f"cut.{name}", [bpe.encode(line) for line in lines_of(name)])
    files = f"--trainpref cut.train --validpref cut.valid --destdir {folder}"
    run("preprocess", f"-s en -t de {files} --thresholdsrc 9 --thresholdtgt 9 {flags}")
    keep(folder, f"{folder}/dict.en.txt", f"{folder}/dict.de.txt")


def train(model: str, width: int, flags: str) -> None:
    sizes = " ".join(
        f"--{side}-embed-dim {width} --{side}-ffn-embed-dim 40 --{side}-layers 2 --{side}-attention-heads {heads}"
        for side, heads in (("encoder", 2), ("decoder", 1))
    )
    run(
        "train",
        f"{Path(model).parent} -s en -t de --arch transformer {sizes} --max-source-positions 64 --max-target-positions "
        "64 --cpu --num-workers 0 --dropout 0 --optimizer adam --lr 0.006 --batch-size 48 --max-update 400 "
        f"--disable-validation --no-epoch-checkpoints --no-save-optimizer-state --log-format none {flags}",
    )
    shutil.move("checkpoints/checkpoint_last.pt", model)


class Translator:
    """What fairseq-interactive does, one sentence at a time."""

    def __init__(self, name: str) -> None:
        self.name = name
        folder = name.split("/")[0]
        self.models, _, self.task = checkpoint_utils.load_model_ensemble_and_task(name.split(":"), {"data": folder})
        self.bpe = segmenter(folder)
        for model in self.models:
            model.eval()

    def encode(self, text: str, dictionary: Any, append_eos: bool = True) -> torch.Tensor:
        return dictionary.encode_line(self.bpe.encode(text), add_if_not_exist=False, append_eos=append_eos).long()[None]

    def sample(self, text: str) -> Record:
        source = self.encode(text, self.task.src_dict)
        return {"net_input": {"src_tokens": source, "src_lengths": torch.tensor([source.numel()])}}

    def inputs(self, targets: list[str] | None) -> list[Record]:
        inputs = [{"text": text, "ids": self.encode(text, self.task.src_dict)[0].tolist()} for text in TEXTS]
        return [{**each, "target": target} for each, target in zip(inputs, targets)] if targets else inputs

    def translate(self, options: Record, prefixes: list[str] | None = None) -> Record:
        settings = argparse.Namespace(**{FAIRSEQ_NAMES.get(key, key): value for key, value in options.items()})
        generator, words = self.task.build_generator(self.models, settings), self.task.tgt_dict
        outputs = []
        for index, text in enumerate(TEXTS):
            prefix = self.encode(prefixes[index], words, append_eos=False) if prefixes else None
            found = self.task.inference_step(generator, self.models, self.sample(text), prefix)[0]
            outputs.append([
                {"text": self.bpe.decode(words.string(each["tokens"])), "ids": each["tokens"].tolist(),
                 "score": round(float(each["score"]), 5)}
                for each in found[: options.get("num_return_sequences", 1)]
            ])  # fmt: skip
        return {"model": self.name, "options": options, "inputs": self.inputs(prefixes), "outputs": outputs}

    def score(self) -> Record:
        outputs = []
        for text, reference in zip(TEXTS, REFERENCES):
            sample = self.sample(text)
            target = sample["target"] = self.encode(reference, self.task.tgt_dict)
            sample["net_input"]["prev_output_tokens"] = target.roll(1)
            scores = SequenceScorer(self.task.tgt_dict).generate(self.models, sample)[0][0]["positional_scores"]
            outputs.append({"ids": target[0].tolist(), "logprobs": [round(each, 5) for each in scores.tolist()]})
        return {"model": self.name, "inputs": self.inputs(REFERENCES), "outputs": outputs}

    def usual_cases(self) -> list[Record]:
        for model in self.name.split(":"):
            keep(model.split("/")[0], model)
        return [self.translate({}), self.score()]


def lightseq_weights(model: Any, learned: bool) -> dict[str, torch.Tensor]:
    """Each layer is one flat `para`, with slots for the clipping ranges of quantization."""

    def linear(*modules: Any) -> list[torch.Tensor]:
        return [module.weight for module in modules] + [module.bias for module in modules]

    weights = {"decoder.output_projection.clip_max": torch.ones(3)}
    for side, clips in (("encoder", 12), ("decoder", 24)):
        stack = getattr(model, side)
        positions = [stack.embed_positions.weight[2:]] if learned else []
        parts = {"embed_tokens": [stack.embed_tokens.weight, *positions, torch.ones(1)]}
        for index, layer in enumerate(stack.layers):
            own = layer.self_attn
            flat = linear(own.q_proj, own.k_proj, own.v_proj) + linear(own.out_proj)
            flat += linear(layer.self_attn_layer_norm)
            if side == "decoder":
                flat += linear(layer.encoder_attn.q_proj) + linear(layer.encoder_attn.out_proj)
                flat += linear(layer.encoder_attn_layer_norm)
            flat += linear(layer.fc1) + linear(layer.fc2) + linear(layer.final_layer_norm) + [torch.ones(clips)]
            if side == "decoder" and index == 0:
                cross = [each.encoder_attn for each in stack.layers]
                flat += linear(*(projection for each in cross for projection in (each.k_proj, each.v_proj)))
            parts[f"layers.{index}"] = flat
        for name, flat in parts.items():
            weights[f"{side}.{name}.para"] = torch.cat([part.detach().flatten() for part in flat])
        if stack.layer_norm:
            weights.update(stack.layer_norm.state_dict(prefix=f"{side}.layer_norm."))
    return weights


def lightseq_cases(base: str, name: str) -> list[Record]:
    translator = Translator(base)
    model, args = translator.models[0], copy.copy(torch.load(base)["args"])
    for stack in (model.encoder, model.decoder):
        for module in stack.layers.modules():
            if isinstance(module, torch.nn.LayerNorm):
                module.eps = 1e-8
        if not args.encoder_learned_pos:  # LightSeq counts positions from 0, and fairseq from 2.
            table = stack.embed_positions.get_embedding(300, args.encoder_embed_dim)
            stack.embed_positions.weights = table.roll(2, 0)
    args.arch, args.use_torch_layer, args.enable_quant = "ls_transformer", False, False
    args.activation_fn = args.activation_fn.replace("gelu_accurate", "gelu")
    torch.save({"args": args, "model": lightseq_weights(model, args.encoder_learned_pos)}, name)
    translator.name = name
    return translator.usual_cases()


def age(base: str, name: str) -> None:
    """Gives a checkpoint the names and the file format of 2018, which fairseq upgrades when it loads them."""
    state = torch.load(base)
    weights = state["model"]
    for key in [key for key in weights if ".q_proj." in key]:
        stacked = [weights.pop(key.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        weights[key.replace("q_proj.", "in_proj_")] = torch.cat(stacked)
    for side, norms in (("encoder", ["self_attn", "final"]), ("decoder", ["self_attn", "encoder_attn", "final"])):
        for index, norm in enumerate(norms):
            for key in [key for key in weights if key.startswith(side) and f".{norm}_layer_norm." in key]:
                weights[key.replace(f"{norm}_layer_norm", f"layer_norms.{index}")] = weights.pop(key)
        for key in ("version", "layer_norm.weight", "layer_norm.bias"):  # Pre-norm stacks had no last norm yet.
            del weights[f"{side}.{key}"]
    weights["decoder.embed_out"] = weights.pop("decoder.output_projection.weight")
    for key in ("activation_fn", "layernorm_embedding", "no_scale_embedding", "task"):
        delattr(state["args"], key)
    torch.save(state, name, _use_new_zipfile_serialization=False)


def current_cases() -> list[Record]:
    train("fairseq-bpe/post.pt", 32, "--seed 1")
    train(
        "fairseq-bpe/pre.pt",
        24,
        f"--seed 2 {PRE_NORM} {LEARNED} --layernorm-embedding --no-scale-embedding --activation-fn gelu "
        "--share-decoder-input-output-embed",
    )
    Path("job.yaml").write_text(HYDRA_JOB.replace("DATA", "../fairseq-bpe"))
    run("hydra_train", "--config-dir . --config-name job hydra.run.dir=hydra")
    shutil.move("hydra/checkpoints/checkpoint_last.pt", "fairseq-bpe/hydra.pt")
    # Between 0.10 and 0.12, `cfg` was pickled as omegaconf's objects.
    state = torch.load("fairseq-bpe/hydra.pt")
    torch.save({**state, "cfg": OmegaConf.create(state["cfg"])}, "fairseq-bpe/omegaconf.pt")

    learn_sentencepiece("sentencepiece.bpe", "both", 70)
    keep("fairseq-spm", "sentencepiece.bpe.model")
    preprocess("fairseq-spm", "--joined-dictionary")
    train("fairseq-spm/shared.pt", 24, "--seed 3 --share-all-embeddings")

    post, both = Translator("fairseq-bpe/post.pt"), Translator("fairseq-bpe/post.pt:fairseq-bpe/pre.pt")
    cases = post.usual_cases() + [post.translate(search) for search in SEARCHES]
    cases.append(post.translate({"num_return_sequences": 2}, PREFIXES))
    cases += both.usual_cases() + [both.translate(ENSEMBLE)]
    for name in ("fairseq-bpe/pre.pt", "fairseq-bpe/hydra.pt", "fairseq-bpe/omegaconf.pt", "fairseq-spm/shared.pt"):
        cases += Translator(name).usual_cases()
    # The position table, not max_len_b, ends these.
    cases.append(Translator("fairseq-bpe/hydra.pt").translate({"num_beams": 1, "min_new_tokens": 47}))
    return cases


def older_cases() -> list[Record]:
    train("fairseq-bpe/args.pt", 16, "--seed 4 --share-decoder-input-output-embed")
    train("fairseq-bpe/base.pt", 16, f"--seed 5 {PRE_NORM}")
    age("fairseq-bpe/base.pt", "fairseq-bpe/in_proj.pt")
    tied = "--share-decoder-input-output-embed"
    train("fairseq-bpe/base.pt", 16, f"--seed 6 {PRE_NORM} {LEARNED} {tied} --activation-fn gelu_accurate")
    return (
        Translator("fairseq-bpe/args.pt").usual_cases()
        # 0.12.2 blocks no n-gram without its CUDA extension.
        + [Translator("fairseq-bpe/args.pt").translate({"no_repeat_ngram_size": 2, "min_new_tokens": 8})]
        + Translator("fairseq-bpe/in_proj.pt").usual_cases()
        + lightseq_cases("fairseq-bpe/args.pt", "fairseq-bpe/lightseq.pt")
        + lightseq_cases("fairseq-bpe/base.pt", "fairseq-bpe/lightseq-learned.pt")
    )


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    with workshop(), torch.no_grad():
        keep("fairseq-bpe", "bpecodes")
        preprocess("fairseq-bpe")
        cases = {"0.12.2": current_cases, "0.10.2": older_cases}[fairseq.__version__]()
        write_cases(f"fairseq-{fairseq.__version__}", cases)


if __name__ == "__main__":
    main()
