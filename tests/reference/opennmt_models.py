"""Trains tiny models with OpenNMT-py, and records what it does with them in tests/data/toolkits/.

Run it with OpenNMT-py 3.5.1 and then with 2.3.0; each makes its own files. Both work with Python 3.9 and PyTorch 2.0.
toy_translation.py describes the cases. Once they are recorded, a checkpoint loses its optimizer's state and all but
the first rows of its sinusoids, which would be most of its bytes.
"""

from __future__ import annotations

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import onmt
import sentencepiece
import torch
from onmt.bin.translate import _get_parser
from onmt.translate.translator import build_translator
from onmt.utils.parse import ArgumentParser
from subword_nmt.apply_bpe import BPE
from toy_translation import (
    FOLDER,
    REFERENCES,
    TEXTS,
    Record,
    keep,
    learn_sentencepiece,
    workshop,
    write_cases,
)

IS_CURRENT = onmt.__version__.startswith("3")
OPENNMT_NAMES = {
    "num_beams": "beam_size",
    "num_return_sequences": "n_best",
    "length_penalty": "alpha",
    "min_new_tokens": "min_length",
    "max_len_a": "max_length_ratio",
}
SEARCHES: list[Record] = [
    {"num_beams": 1},
    {"num_beams": 4, "num_return_sequences": 4},
    {"num_beams": 8, "num_return_sequences": 2, "length_penalty": 0.6},
    {"num_beams": 3, "num_return_sequences": 3, "max_len_a": 0.25},
    {"num_beams": 2, "min_new_tokens": 8, "length_penalty": 2},
]


def run(tool: str, arguments: str) -> None:
    subprocess.run([sys.executable, "-m", f"onmt.bin.{tool}", *arguments.split()], check=True)


def train(name: str, transform: str, files: list[str], **settings: Any) -> None:
    job = {
        "data": {"corpus_1": {"path_src": "train.en", "path_tgt": "train.de", "transforms": [transform]}},
        "src_subword_model": files[0], "tgt_subword_model": files[-1],
        "save_data": "./data", "src_vocab": "./vocab.en", "tgt_vocab": "./vocab.de", "overwrite": True,
        "src_words_min_frequency": 9, "tgt_words_min_frequency": 9,
        "encoder_type": "transformer", "decoder_type": "transformer", "position_encoding": True,
        "layers": 2, "heads": 2, "transformer_ff": 40, "word_vec_size": 24,
        "hidden_size" if IS_CURRENT else "rnn_size": 24,
        "param_init": 0, "param_init_glorot": True, "dropout": [0], "attention_dropout": [0], "optim": "adam",
        "learning_rate": 0.006, "batch_size": 48, "bucket_size": 1000, "train_steps": 400, "seed": 1,
        "save_model": "model", "report_every": 200, **({"num_workers": 0} if IS_CURRENT else {}), **settings,
    }  # fmt: skip
    Path("job.yaml").write_text(json.dumps(job))
    run("build_vocab", "-config job.yaml -n_sample -1")
    run("train", "-config job.yaml")
    Path(name).parent.mkdir(exist_ok=True)
    shutil.move("model_step_400.pt", name)
    keep(Path(name).parent.name, *files)


def release(name: str) -> None:
    state = torch.load(name)
    state["optim"] = None
    for key in [key for key in state["model"] if key.endswith("pe.pe")]:
        state["model"][key] = state["model"][key][:4].clone()
    torch.save(state, FOLDER / name)


class Subwords:
    """What the transforms `bpe` and `sentencepiece` do to one language."""

    def __init__(self, file: str) -> None:
        self.pieces: Any = sentencepiece.SentencePieceProcessor(file) if file.endswith(".model") else None
        self.codes = None if self.pieces else BPE(io.StringIO(Path(file).read_text(encoding="utf-8")))

    def split(self, text: str) -> list[str]:
        return self.codes.segment_tokens(text.split()) if self.codes else self.pieces.encode(text, out_type=str)

    def join(self, tokens: list[str]) -> str:
        if self.codes:
            return (" ".join(tokens) + " ").replace("@@ ", "").strip()
        return "".join(tokens).replace("▁", " ").strip()  # SentencePiece's own decoder writes `⁇` for `<unk>`.


class Translator:
    """OpenNMT-py's translator, one sentence at a time."""

    def __init__(self, name: str, files: list[str]) -> None:
        self.name, self.source, self.target = name, Subwords(files[0]), Subwords(files[-1])

    def load(self, options: Record) -> Any:
        flags = ["-model", *self.name.split(":"), "-src", "valid.en"]
        flags += [word for key, value in options.items() for word in (f"-{OPENNMT_NAMES[key]}", str(value))]
        settings = _get_parser().parse_args(flags + ["-self_attn_type", "scaled-dot"] * IS_CURRENT)
        ArgumentParser.validate_translate_opts(settings)
        return build_translator(settings, report_score=False)

    def tokens(self, translator: Any, side: str) -> list[str]:
        return translator.vocabs[side].ids_to_tokens if IS_CURRENT else translator.fields[side].base_field.vocab.itos

    def ids(self, translator: Any, side: str, tokens: list[str]) -> list[int]:
        known = self.tokens(translator, side)
        return [known.index(token if token in known else "<unk>") for token in tokens]

    def search(self, translator: Any, text: str, reference: str | None = None) -> Record:
        source = self.source.split(text)
        target = None if reference is None else self.target.split(reference)
        if IS_CURRENT:
            ids = self.ids(translator, "src", source)
            batch = {"src": torch.tensor(ids)[None, :, None], "srclen": torch.tensor([len(ids)])}
            if target is not None:
                batch["tgt"] = torch.tensor(self.ids(translator, "tgt", ["<s>", *target, "</s>"]))[None, :, None]
            return translator.translate_batch(batch, False)
        fields = translator.fields
        batch = type("Batch", (), {})()
        batch.src, batch.batch_size = fields["src"].process([[source]]), 1
        if target is not None:
            batch.tgt = fields["tgt"].process([[target]])
        return translator.translate_batch(batch, None, False)

    def inputs(self, translator: Any) -> list[Record]:
        return [{"text": text, "ids": self.ids(translator, "src", self.source.split(text))} for text in TEXTS]

    def translate(self, options: Record) -> Record:
        translator, outputs = self.load(options), []
        words = self.tokens(translator, "tgt")
        for text in TEXTS:
            found = self.search(translator, text)
            outputs.append([
                {"text": self.target.join([words[id] for id in ids if words[id] != "</s>"]), "ids": ids.tolist(),
                 "score": round(float(score), 5)}
                for ids, score in zip(found["predictions"][0], found["scores"][0])
            ])  # fmt: skip
        return {"model": self.name, "options": options, "inputs": self.inputs(translator), "outputs": outputs}

    def score(self) -> Record:
        """Only the sum of the log-probabilities is recorded, as the translator's gold score."""
        translator = self.load({})
        references = [reference or "ja" for reference in REFERENCES]  # The translator fails on an empty one.
        outputs = [
            {"ids": self.ids(translator, "tgt", [*self.target.split(reference), "</s>"]),
             "logprob": round(float(self.search(translator, text, reference)["gold_score"][0]), 5)}
            for text, reference in zip(TEXTS, references)
        ]  # fmt: skip
        inputs = [{**each, "target": reference} for each, reference in zip(self.inputs(translator), references)]
        return {"model": self.name, "inputs": inputs, "outputs": outputs}

    def usual_cases(self) -> list[Record]:
        for name in self.name.split(":"):
            release(name)
        return [self.translate({}), self.score()]


def current_cases() -> list[Record]:
    pieces = ["source.model", "target.model"]
    learn_sentencepiece("source", "train.en", 36)
    learn_sentencepiece("target", "train.de", 52)
    train("opennmt-spm/plain.pt", "sentencepiece", pieces)
    train("opennmt-spm/biased.pt", "sentencepiece", pieces, add_qkvbias=True, add_ffnbias=True, seed=2, heads=3,
          pos_ffn_activation_fn="gelu", position_encoding_type="SinusoidalConcat", norm_eps=1e-3,
          share_decoder_embeddings=True)  # fmt: skip
    plain = Translator("opennmt-spm/plain.pt", pieces)
    return [
        *plain.usual_cases(),
        *(plain.translate(search) for search in SEARCHES),
        *Translator("opennmt-spm/biased.pt", pieces).usual_cases(),
        Translator("opennmt-spm/plain.pt:opennmt-spm/biased.pt", pieces).translate({}),
    ]


def older_cases() -> list[Record]:
    shared = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}
    train("opennmt-bpe/fields.pt", "bpe", ["bpecodes"], tgt_vocab="./vocab.en", **shared)
    return Translator("opennmt-bpe/fields.pt", ["bpecodes"]).usual_cases()


def main() -> None:
    with workshop(), torch.no_grad():
        write_cases(f"opennmt-{onmt.__version__}", current_cases() if IS_CURRENT else older_cases())


if __name__ == "__main__":
    main()
