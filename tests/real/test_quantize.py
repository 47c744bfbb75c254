"""What `--quantize` costs real checkpoints, against the same command without it. `pytest -s` shows the figures."""

import math
import pydoc_data.topics

import numpy as np
import pytest
from PIL import Image

large = pytest.mark.large
KINDS = ["fp8", "int8", "int8-weights"]

TEXTS = [
    "The capital of France is Paris.",
    "hi",
    "Antonín Dvořák sailed from Bremen to New York, where Jeannette Thurber ran the National Conservatory.",
    "A dull, overlong film; I wouldn't watch it again!",
    "Until the bridge is repaired, drivers must use a crossing 18 miles to the north.",
]


def passages(count):
    """Prose that comes with Python: the openings of its longer help topics."""
    topics = [" ".join(text.split()) for _, text in sorted(pydoc_data.topics.topics.items())]
    return [{"text": text[:1200]} for text in dict.fromkeys(topics) if len(text) > 1200][:count]


def assert_cosines(run, key):
    exact = np.array([row[key] for row in run()])
    for kind in KINDS:
        found = np.array([row[key] for row in run("--quantize", kind)])
        cosines = (found * exact).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(exact, axis=1)
        print(f" {kind}: lowest cosine {cosines.min():.4f}, mean {cosines.mean():.4f}", end=" ")
        assert 0.995 <= cosines.min() < 1 - 1e-7


def changes_of_perplexity(weft, name, count, kinds):
    def perplexity(*options):
        rows = weft("score", name, *options, records=passages(count))
        return math.exp(-sum(row["logprob"] for row in rows) / sum(row["tokens"] for row in rows))

    exact = perplexity()
    changes = {kind: perplexity("--quantize", kind) / exact - 1 for kind in kinds}
    print(*(f" {kind}: {change:+.2%}" for kind, change in changes.items()), end=" ")
    return changes


@pytest.mark.parametrize("count", [4, pytest.param(24, marks=large)])
def test_perplexity_of_gpt2_moves_by_under_one_percent(weft, count):
    for change in changes_of_perplexity(weft, "openai-community/gpt2", count, KINDS).values():
        assert 0 < abs(change) < 0.01


@large
@pytest.mark.parametrize(("count", "held"), [(4, ["int8-weights"]), (24, ["int8", "int8-weights"])])
def test_int8_keeps_that_bound_on_a_llama(weft, count, held):
    """fp8 does not, and the manual says so."""
    changes = changes_of_perplexity(weft, "HuggingFaceTB/SmolLM2-135M-Instruct", count, KINDS)
    assert all(0 < abs(changes[kind]) < 0.01 for kind in held)


@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", pytest.param("google-bert/bert-base-uncased", marks=large)]
)
def test_embeddings_of_texts_keep_their_direction(weft, name):
    records = [{"text": text} for text in TEXTS] + passages(1)
    assert_cosines(lambda *options: weft("embed", name, *options, records=records), "embedding")


@large
@pytest.mark.parametrize(("command", "key"), [(["embed"], "embedding"), (["classify", "--logits"], "logits")])
def test_results_for_images_keep_their_direction(weft, tmp_path, command, key):
    views = [(-2, -1.2, 1, 1.2), (-1, 0, -0.5, 0.4), (-0.8, 0.1, -0.7, 0.2)]
    paths = [tmp_path / "fractal.jpg", tmp_path / "noise.png"]
    Image.merge("RGB", [Image.effect_mandelbrot((640, 480), view, 60) for view in views]).save(paths[0])
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 150, 3), np.uint8)).save(paths[1])
    assert_cosines(lambda *options: weft(*command, "google/vit-base-patch16-224", *paths, "--json", *options), key)
