"""How many predictions a real classifier keeps under clustered attention. `pytest -s` shows the figures.

WEFT_REVIEWS may name a file with a review on each line, in place of the synthetic ones that are put together here.
"""

import os
import random
from pathlib import Path

import pytest

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PRAISE = [
    "The lead gives a warm and funny performance that holds the whole thing together.",
    "Some of the scenes by the river are among the loveliest of the year.",
    "I was surprised by how much I cared about these people by the end.",
    "The script is sharp, and it trusts its audience.",
    "Its music stayed with me for days.",
    "The last act pays off everything that came before.",
]
BLAME = [
    "The jokes fall flat, and there are far too many of them.",
    "Nobody in the cast seems to know what film they are in.",
    "It drags badly in the middle, and I kept looking at my watch.",
    "The dialogue is wooden and the twist is obvious from the start.",
    "The effects look cheap even for the time.",
    "What a waste of a good premise.",
]
PLOT = [
    "The story follows a retired teacher who returns to the town where she grew up.",
    "It was shot over two summers, mostly in the north of Spain.",
    "Her brother runs the family's hotel, which is about to be sold.",
    "I saw it on a Tuesday afternoon with a friend who had read the novel.",
    "The director made documentaries before turning to fiction.",
    "A second thread concerns a boy and the letters that he finds in an attic.",
]


def reviews(count):
    if path := os.environ.get("WEFT_REVIEWS"):
        return [line for line in Path(path).read_text().splitlines() if len(line.split()) >= 126][:count]
    draw, texts = random.Random(0), []
    for _ in range(count):
        most, least = draw.sample([PRAISE, BLAME], 2)
        sentences = draw.sample(most, 4) + draw.sample(least, 1) + draw.sample(PLOT, 4)
        texts.append(" ".join(draw.sample(sentences, len(sentences))))
    return texts


def predictions(weft, count, **settings):
    switches = [part for key, value in settings.items() for part in ("--config", f"attention_{key}={value}")]
    records = [{"text": text} for text in reviews(count)]
    return [row["labels"][0] for row in weft("classify", MODEL, "--max-length", 128, *switches, records=records)]


def agreement(found, expected):
    assert found != expected, "the scores show no change of attention"
    return sum(a["label"] == b["label"] for a, b in zip(found, expected, strict=True)) / len(expected)


def test_25_improved_clusters_keep_the_predictions(weft):
    assert agreement(predictions(weft, 60, kind="improved-clustered", clusters=25), predictions(weft, 60)) >= 0.95


@pytest.mark.large
def test_agreement_by_number_of_clusters(weft):
    expected = predictions(weft, 1000)
    for kind in ["clustered", "improved-clustered"]:
        shares = {n: agreement(predictions(weft, 1000, kind=kind, clusters=n), expected) for n in [5, 10, 25, 50, 100]}
        print(kind, *(f" {n}: {share:.1%}" for n, share in shares.items()))
        assert shares[100] > shares[5]
    assert shares[25] >= 0.95
