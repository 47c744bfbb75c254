"""Trains the tiny checkpoints of tests/data/models/ with PyTorch, and writes the results into tests/data/training/.

    python tests/reference/training.py [NAME...]

It needs peft. There is no dropout, and batches are padded, as they are in transformers. Each case has a folder:

    run.safetensors  the batches, as N.ids, N.lengths, N.labels and so on, which the steps take in turn;
                     and `loss`, `grad_norm` and `learning_rate` for each step
    gradients/       the first batch's gradients, in the form of a checkpoint or of an adapter
    adapter/         for LoRA, the adapter that the run starts from

tests/tasks/trainer_test.cc has the same cases, with the same options.
"""

import copy
import json
import shutil
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

DATA = Path(__file__).parent.parent / "data"
STEPS, BATCHES, LEARNING_RATE, WARMUP_STEPS, WEIGHT_DECAY = 50, 3, 1e-3, 5, 0.5
IGNORED, PAD, FIRST_WORD, VOCABULARY = -100, 1, 3, 211
LENGTHS = [[7, 2, 37, 3, 12, 5], [20, 21, 4], [9, 9, 9, 30, 2, 6]]
GROUP, SIMILARITY_SCALE = 3, 20

Rows = dict[str, list[torch.Tensor]]


@dataclass
class Case:
    model: str
    task: str
    schedule: str = "linear"
    smoothing: float = 0.0
    sgd: bool = False
    frozen: tuple[str, ...] = ()
    lora: tuple[str, ...] = ()
    keeps_gradients: bool = True
    reads_pad: bool = False  # Every third token is the pad id, whose row PyTorch gives no gradient.


CASES = {
    "bert-sequence": Case("bert-sequence", "classification"),
    "bert-masked": Case("bert-odd-masked", "masked-lm", "cosine"),
    "bert-token": Case("bert-token", "token-classification", "constant_with_warmup", smoothing=0.1),
    "bert-embedding": Case("bert", "embedding"),
    "gpt2": Case("gpt2", "causal-lm"),
    "vit": Case("vit", "image-classification", "cosine"),
    # These were made for smaller images, so their positions are resized.
    "dinov2": Case("dinov2", "image-classification"),
    "internvit": Case("internvit-odd-rms", "embedding"),
    "marian": Case("marian", "seq2seq", "inverse_sqrt", smoothing=0.1),
    "fsmt": Case("fsmt-odd", "seq2seq"),
    # Gated GELU: with ReLU, one unit that rounds to the other side of zero sends this tiny model on another course.
    "t5": Case("t5-odd-flan", "seq2seq"),
    "llama": Case("llama", "causal-lm"),
    "gpt2-sgd": Case("gpt2-odd", "causal-lm", sgd=True, keeps_gradients=False),
    "gpt2-frozen": Case("gpt2", "causal-lm", frozen=("wte.", "h.0.", "ln_2."), keeps_gradients=False),
    "llama-lora": Case("llama", "causal-lm", lora=("q_proj", "v_proj", "down_proj")),
    "gpt2-lora": Case("gpt2", "causal-lm", lora=("c_attn", "c_fc")),
    "bert-lora": Case("bert-sequence", "classification", lora=("query", "value")),
    "llama-pad": Case("llama", "causal-lm", keeps_gradients=False, reads_pad=True),
    "marian-pad": Case("marian", "seq2seq", keeps_gradients=False, reads_pad=True),
    "roberta-pad": Case("xlm-roberta-sequence", "classification", keeps_gradients=False, reads_pad=True),
}


def words(lengths: list[int]) -> list[torch.Tensor]:
    return [torch.randint(FIRST_WORD, VOCABULARY, (length,)) for length in lengths]


def sparse(labels: list[torch.Tensor]) -> list[torch.Tensor]:
    return [row.masked_fill(torch.rand(len(row)) < 0.6, IGNORED) for row in labels]


def make_batch(task: str, config: Any, lengths: list[int]) -> Rows:
    """Weft's fields of a batch, each with an entry for each sequence."""
    classes = [torch.randint(config.num_labels, (1,)) for _ in lengths]
    if hasattr(config, "patch_size"):
        images = {"pixels": list(torch.randn(len(lengths), 1, 3, 32, 32).half().float())}
        return images if task == "embedding" else images | {"labels": classes}
    ids = words(lengths)
    batch = {"ids": ids}
    if config.model_type == "bert":
        batch["type_ids"] = [torch.randint_like(row, 2) for row in ids]
    if task == "causal-lm":
        batch["labels"] = [functional.pad(row[1:], (0, 1), value=IGNORED) for row in ids]
    elif task == "masked-lm":
        batch["labels"] = sparse(words(lengths))
    elif task == "token-classification":
        batch["labels"] = sparse([torch.randint_like(row, config.num_labels) for row in ids])
    elif task == "classification":
        batch["labels"] = classes
    elif task == "seq2seq":
        batch["labels"] = words(lengths[::-1])
        start = config.decoder_start_token_id
        batch["target_ids"] = [functional.pad(row[:-1], (1, 0), value=start) for row in batch["labels"]]
    return batch


def insert_pads(batch: Rows) -> None:
    for row in batch["ids"] + batch.get("target_ids", []):
        row[::3] = PAD


def loss_of(model: Any, case: Case, batch: Rows) -> torch.Tensor:
    def padded(name: str, value: int) -> torch.Tensor:
        return pad_sequence(batch[name], batch_first=True, padding_value=value)

    inputs: dict[str, Any] = {}
    if "pixels" in batch:
        inputs["pixel_values"] = torch.cat(batch["pixels"])
    else:
        inputs |= {"input_ids": padded("ids", PAD), "attention_mask": (padded("ids", IGNORED) != IGNORED).long()}
    if "type_ids" in batch:
        inputs["token_type_ids"] = padded("type_ids", 0)
    if "target_ids" in batch:
        inputs |= {"decoder_input_ids": padded("target_ids", PAD), "use_cache": False}
    output = model(**inputs)[0]

    if case.task == "embedding":  # sentence-transformers' MultipleNegativesRankingLoss.
        if "pixels" in batch:
            vectors = functional.normalize(output[:, 0])
        else:
            mask = inputs["attention_mask"][..., None]
            vectors = functional.normalize((output * mask).sum(1) / mask.sum(1))
        anchors, candidates = vectors[::GROUP], torch.cat([vectors[i::GROUP] for i in range(1, GROUP)])
        return functional.cross_entropy(SIMILARITY_SCALE * anchors @ candidates.T, torch.arange(len(anchors)))
    labels = padded("labels", IGNORED).flatten()
    return functional.cross_entropy(output.reshape(len(labels), -1), labels, label_smoothing=case.smoothing)


def save(model: Any, folder: Path) -> None:
    if model.config.model_type == "fsmt":  # Its sinusoids do not learn here.
        model.save_pretrained(folder, state_dict={k: v for k, v in model.state_dict().items() if "positions" not in k})
    else:
        model.save_pretrained(folder)
    for name in ["README.md", "generation_config.json"]:
        (folder / name).unlink(missing_ok=True)
    if (config := folder / "adapter_config.json").exists():
        settings = json.loads(config.read_text())
        settings["base_model_name_or_path"] = "../../../models/" + Path(settings["base_model_name_or_path"]).name
        settings["target_modules"].sort()
        config.write_text(json.dumps(settings, indent=2) + "\n")


def load(case: Case, folder: Path) -> Any:
    path = DATA / "models" / case.model
    architecture = transformers.AutoConfig.from_pretrained(path).architectures[0]
    model = getattr(transformers, architecture).from_pretrained(path, dtype=torch.float32)
    if model.config.model_type == "fsmt":  # Loading lets its sinusoids learn.
        for table in [model.model.encoder.embed_positions, model.model.decoder.embed_positions]:
            table.make_weight(*table.weight.shape, table.padding_idx)
    for name, parameter in model.named_parameters():
        if any(part in name for part in case.frozen):
            parameter.requires_grad = False
    if case.lora:
        task_type = "SEQ_CLS" if case.task == "classification" else "CAUSAL_LM"
        config = peft.LoraConfig(
            task_type=task_type,
            target_modules=list(case.lora),
            r=4,
            lora_alpha=6,
            init_lora_weights=False,
            fan_in_fan_out=case.model == "gpt2",
        )
        model = peft.get_peft_model(model, config)
        save(model, folder / "adapter")
    return model.eval()


def save_gradients(model: Any, case: Case, batch: Rows, folder: Path) -> None:
    model = copy.deepcopy(model)
    loss_of(model, case, batch).backward()
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.data = parameter.grad
    save(model, folder)


def train(model: Any, case: Case, batches: list[Rows]) -> dict[str, torch.Tensor]:
    decaying = transformers.Trainer.get_decay_parameter_names(None, model)  # type: ignore[arg-type]
    learning = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    groups = [
        {"params": [p for name, p in learning.items() if (name in decaying) == decays], "weight_decay": decay}
        for decays, decay in [(True, WEIGHT_DECAY), (False, 0.0)]
    ]
    optimizer = (
        torch.optim.SGD(groups, lr=50 * LEARNING_RATE, momentum=0.9)
        if case.sgd
        else torch.optim.AdamW(groups, lr=LEARNING_RATE)
    )
    schedule = transformers.get_scheduler(case.schedule, optimizer, WARMUP_STEPS, STEPS)
    rows = []
    for step in range(STEPS):
        loss = loss_of(model, case, batches[step % BATCHES])
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(learning.values(), 1.0)
        rows.append([loss.item(), norm.item(), schedule.get_last_lr()[0]])
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return dict(zip(["loss", "grad_norm", "learning_rate"], torch.tensor(rows).T.contiguous().clone(), strict=True))


def packed(batch: Rows) -> dict[str, torch.Tensor]:
    tensors = {
        name: torch.cat(rows).to(torch.half if name == "pixels" else torch.int32) for name, rows in batch.items()
    }
    for name, lengths in {"ids": "lengths", "target_ids": "target_lengths"}.items():
        if name in batch:
            tensors[lengths] = torch.tensor([len(row) for row in batch[name]]).int()
    return tensors


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    for name in sys.argv[1:] or CASES:
        case, folder = CASES[name], DATA / "training" / name
        torch.manual_seed(zlib.crc32(name.encode()))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        model = load(case, folder)
        batches = [make_batch(case.task, model.config, lengths) for lengths in LENGTHS]
        for batch in batches if case.reads_pad else []:
            insert_pads(batch)
        if case.keeps_gradients:
            save_gradients(model, case, batches[0], folder / "gradients")
        tensors = {key: values.clone() for key, values in train(model, case, batches).items()}
        tensors |= {f"{i}.{key}": values for i, batch in enumerate(batches) for key, values in packed(batch).items()}
        save_file(tensors, folder / "run.safetensors")
        print(f"{name}: the loss goes from {tensors['loss'][0]:.4f} to {tensors['loss'][-1]:.4f}")


if __name__ == "__main__":
    main()
