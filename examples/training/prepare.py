#!/usr/bin/env python3
"""Writes the data of the example jobs. It needs only Python, and Debian's bible-kjv and dataset-fashion-mnist."""

import argparse
import csv
import gzip
import random
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

FASHION = Path("/usr/share/datasets/fashion-mnist")
GARMENTS = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]
SIDE = 28

GERMAN = ["", "ein", "zwei", "drei", "vier", "fünf", "sechs", "sieben", "acht", "neun", "zehn", "elf", "zwölf"]
GERMAN += ["dreizehn", "vierzehn", "fünfzehn", "sechzehn", "siebzehn", "achtzehn", "neunzehn"]
GERMAN_TENS = ["", "", "zwanzig", "dreißig", "vierzig", "fünfzig", "sechzig", "siebzig", "achtzig", "neunzig"]
ENGLISH = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
ENGLISH += ["thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
ENGLISH_TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


def verses(passage: str) -> list[str]:
    if not shutil.which("bible"):
        sys.exit("The text is missing: apt-get install bible-kjv")
    lines = subprocess.check_output(["bible", "-f", passage], text=True).splitlines()
    return [line.split(" ", 1)[1] for line in lines]


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def gpt(folder: Path) -> None:
    write_lines(folder / "bible.txt", verses("gen1:1-rev22:21"))


def classifier(folder: Path) -> None:
    """Which part of the Bible is a verse from?"""
    parts = {
        "law": "lev1:1-deu34:12",
        "psalms": "psa1:1-psa150:6",
        "gospels": "mat1:1-john21:25",
        "letters": "rom1:1-jude1:25",
    }
    draw = random.Random(0)
    rows = [(verse, label) for label, span in parts.items() for verse in draw.sample(sorted(set(verses(span))), 400)]
    draw.shuffle(rows)
    for name, part in {"train.csv": rows[400:], "valid.csv": rows[:400]}.items():
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *part])


def in_english(number: int) -> str:
    for unit, word in (1000, "thousand"), (100, "hundred"):
        if number >= unit:
            return f"{ENGLISH[number // unit]} {word} {in_english(number % unit)}".strip()
    return ENGLISH[number] if number < 20 else f"{ENGLISH_TENS[number // 10]}-{ENGLISH[number % 10]}".strip("-")


def in_german(number: int) -> str:
    for unit, word in (1000, "tausend"), (100, "hundert"):
        if number >= unit:
            return GERMAN[number // unit] + word + in_german(number % unit)
    if number < 20:
        return "eins" if number == 1 else GERMAN[number]
    return (GERMAN[number % 10] + "und" if number % 10 else "") + GERMAN_TENS[number // 10]


def translation(folder: Path) -> None:
    """Numbers in words, from English to German, which puts the units before the tens."""
    numbers = random.Random(0).sample(range(1, 1000), 999)
    for name, part in {"train": numbers[100:], "valid": numbers[:100]}.items():
        write_lines(folder / f"{name}.en", [in_english(number) for number in part])
        write_lines(folder / f"{name}.de", [in_german(number) for number in part])


def grey_png(pixels: bytes) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + pixels[start : start + SIDE] for start in range(0, len(pixels), SIDE))
    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


def vit(folder: Path) -> None:
    if not FASHION.exists():
        sys.exit("The images are missing: apt-get install dataset-fashion-mnist")
    for name, source, count in ("train", "train", 10_000), ("valid", "t10k", 1000):
        pixels = gzip.decompress((FASHION / f"{source}-images-idx3-ubyte.gz").read_bytes())[16:]
        labels = gzip.decompress((FASHION / f"{source}-labels-idx1-ubyte.gz").read_bytes())[8:]
        for i, label in enumerate(labels[:count]):
            path = folder / name / GARMENTS[label] / f"{i:05}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(grey_png(pixels[i * SIDE * SIDE : (i + 1) * SIDE * SIDE]))


def main() -> None:
    examples = {example.__name__: example for example in (gpt, classifier, translation, vit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", choices=examples)
    name = parser.parse_args().example
    folder = Path(__file__).parent / name / "data"
    folder.mkdir(exist_ok=True)
    examples[name](folder)


if __name__ == "__main__":
    main()
