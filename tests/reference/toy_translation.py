"""A toy translation task, and the layout of the fixtures that fairseq_models.py and opennmt_models.py make from it.

Words have several translations, some are rare enough to be unknown, and a sentence may gain a last word. So a model
that is trained for seconds ends its sentences, and is unsure enough for beams and penalties to matter.

A file of cases holds one JSON object on each line:

    model       the checkpoint, relative to the file; `A:B` is an ensemble
    options     as in a generation_config.json; absent for a case that scores
    inputs      [{text, ids, target}], where `target` is a prefix, or else what is scored
    outputs     for each input, [{text, ids, score}] with the best first, or {ids, logprobs}
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import shutil
import tempfile
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece
from subword_nmt.learn_bpe import learn_bpe

FOLDER = Path(__file__).resolve().parent.parent / "data" / "toolkits"

Record = typing.Dict[str, Any]  # noqa: UP006 (fairseq needs Python 3.8)

WORDS = {
    "the": ["der", "die", "das"],
    "a": ["ein", "eine"],
    "cat": ["Katze", "Kater"],
    "dog": ["Hund"],
    "house": ["Haus", "Gebäude"],
    "garden": ["Garten"],
    "small": ["klein", "sehr klein"],
    "big": ["groß"],
    "green": ["grün"],
    "sees": ["sieht", "sieht an"],
    "hears": ["hört"],
    "sleeps": ["schläft"],
    "and": ["und"],
    "in": ["in", "im"],
    "today": ["heute", ""],
    "not": ["nicht", "gar nicht"],
}
RARE = "thing"  # Becomes a character that is too rare for any dictionary.

TEXTS = [
    "the cat sees a dog",
    "today",
    "a small dog hears the big green cat and sleeps in the garden",
    "the thing sleeps",
    "the  cats  hear Zoë ",
    "not in a house",
]
PREFIXES = ["die", "gar nicht", "eine sehr klein Hund", "das", "der Kater", "im"]
REFERENCES = ["die Katze sieht ein Hund", "", "ein klein Hund hört ja", "das 物 schläft", "Zoë hört", "nicht im Haus"]


def corpus(size: int, seed: int) -> list[tuple[str, str]]:
    draw = random.Random(seed)
    pairs = []
    for _ in range(size):
        words = draw.choices([*WORDS, RARE], k=draw.randint(1, 7))
        parts = [chr(draw.randint(0x4E00, 0x9FFF)) if word == RARE else draw.choice(WORDS[word]) for word in words]
        parts += draw.choice([[], [], ["ja"], ["doch ja"]])
        pairs.append((" ".join(words), " ".join(filter(None, parts)) or "ja"))
    return pairs


def lines_of(path: str) -> list[str]:
    return Path(path).read_text(encoding="utf-8").splitlines()


def write_lines(path: Any, lines: list[str]) -> None:
    Path(path).write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def learn_sentencepiece(name: str, files: str, size: int) -> None:
    sentencepiece.SentencePieceTrainer.train(
        input=files, model_prefix=name, vocab_size=size, character_coverage=0.98, num_threads=1, minloglevel=2,
        normalization_rule_name="identity",  # The table of any other rule takes 230 KB.
    )  # fmt: skip


@contextlib.contextmanager
def workshop() -> Iterator[None]:
    """Works in a temporary folder that holds {train,valid}.{en,de} and `bpecodes`, so that checkpoints record no
    absolute path."""
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, pairs in (("train", corpus(4000, 1)), ("valid", corpus(20, 2))):
            write_lines(f"{name}.en", [source for source, _ in pairs])
            write_lines(f"{name}.de", [target for _, target in pairs])
        write_lines("both", lines_of("train.en") + lines_of("train.de"))
        with open("both", encoding="utf-8") as text, open("bpecodes", "w", encoding="utf-8") as codes:
            learn_bpe(text, codes, 70)
        yield
        os.chdir(home)


def keep(folder: str, *files: str) -> None:
    (FOLDER / folder).mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, FOLDER / folder)


def write_cases(name: str, cases: list[Record]) -> None:
    lines = [json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases]
    write_lines(FOLDER / f"{name}.jsonl", lines)
