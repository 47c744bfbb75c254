"""Real checkpoints against transformers and sentence-transformers, from raw text or image to result."""

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

large = pytest.mark.large

TEXTS = [
    "The capital of France is Paris.",
    "hi",
    "Antonín Dvořák sailed from Bremen to New York, where Jeannette Thurber ran the National Conservatory.",
    "  A dull, overlong film; I wouldn't watch it again!!! 🙃 ",
    "東京は日本の首都です。 Москва — столица России.",
]
LONG_TEXT = "The quick brown fox jumps over the lazy dog, and then it rests for a while. " * 40


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def assert_close(ours, theirs):
    """In each result, the largest error is at most 1e-4 of the largest value. `pytest -s` shows it."""
    errors = []
    for mine, reference in zip(ours, theirs, strict=True):
        mine, reference = np.asarray(mine, np.float64), np.asarray(reference, np.float64)
        assert mine.shape == reference.shape
        errors.append(np.abs(mine - reference).max() / np.abs(reference).max())
    print(f" relative error {np.max(errors):.1e}", end=" ")
    assert np.max(errors) <= 1e-4


def assert_same_labels(ours, theirs, key="label"):
    assert [[x["label"] for x in row["labels"]] for row in ours] == [[x[key] for x in row] for row in theirs]
    pairs = [(mine["labels"], reference) for mine, reference in zip(ours, theirs, strict=True) if reference]
    assert_close(*([[x["score"] for x in row] for row in side] for side in zip(*pairs, strict=True)))


def records(texts):
    return [{"text": text} for text in texts]


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        pytest.param("google-bert/bert-base-uncased", marks=large),
        pytest.param("FacebookAI/roberta-base", marks=large),
        pytest.param("FacebookAI/xlm-roberta-base", marks=large),
    ],
)
def test_embeddings(weft, name):
    texts = [*TEXTS, "", LONG_TEXT]
    ours = weft("embed", name, records=records(texts))
    assert [row.get("truncated", False) for row in ours] == [text == LONG_TEXT for text in texts]
    assert_close([row["embedding"] for row in ours], SentenceTransformer(name, device="cpu").encode(texts))


@pytest.mark.parametrize(
    ("name", "loader"),
    [
        ("openai-community/gpt2", hf.AutoModelForCausalLM),
        pytest.param("google-bert/bert-base-uncased", hf.AutoModelForMaskedLM, marks=large),
        pytest.param("FacebookAI/roberta-base", hf.AutoModelForMaskedLM, marks=large),
        pytest.param("FacebookAI/xlm-roberta-base", hf.AutoModelForMaskedLM, marks=large),
    ],
)
def test_logits_of_a_padded_batch(weft, tmp_path, name, loader):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    assert [row["ids"] for row in weft("tokenize", name, records=records(TEXTS))] == tokenizer(TEXTS).input_ids
    model = loader.from_pretrained(name)
    for side in ("right", "left"):
        batch = dict(tokenizer(TEXTS, padding=True, padding_side=side, return_tensors="pt"))
        save_file(batch, tmp_path / "in")
        weft("forward", name, "--inputs", tmp_path / "in", "--outputs", tmp_path / side)
        assert_close(load_file(tmp_path / side)["logits"], model(**batch).logits * batch["attention_mask"][..., None])


def test_sentiment(weft):
    name, texts = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", [*TEXTS, LONG_TEXT]
    pipeline = hf.pipeline("text-classification", name, device="cpu")
    ours = weft("classify", name, "--logits", records=records(texts))
    assert_same_labels(ours, pipeline(texts, top_k=None, truncation=True))
    batch = pipeline.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    assert_close([row["logits"] for row in ours], pipeline.model(**batch).logits)


def test_relevance(weft):
    name, query, texts = "cross-encoder/ms-marco-MiniLM-L6-v2", "What is the capital of France?", [*TEXTS, LONG_TEXT]
    ours = weft("rerank", name, query, records=records(texts))
    assert_close([row["score"] for row in ours], CrossEncoder(name, device="cpu").predict([(query, t) for t in texts]))


@large
def test_named_entities(weft):
    name = "dslim/bert-base-NER"
    pipeline = hf.pipeline("token-classification", name, device="cpu")
    for flags, settings, key in (
        ([], {"ignore_labels": []}, "entity"),
        (["--group-entities"], {"aggregation_strategy": "simple"}, "entity_group"),
    ):
        ours, theirs = weft("classify", name, "--logits", *flags, records=records(TEXTS)), pipeline(TEXTS, **settings)
        assert_same_labels(ours, theirs, key)
        spans = [[(x["start"], x["end"]) for x in row["labels"]] for row in ours]
        assert spans == [[(x["start"], x["end"]) for x in row] for row in theirs]
    logits = [pipeline.model(**pipeline.tokenizer(text, return_tensors="pt")).logits.flatten() for text in TEXTS]
    assert_close([row["logits"] for row in ours], logits)


@large
def test_entailment(weft):
    name = "facebook/bart-large-mnli"
    pairs = [{"text": text, "text_pair": "This example is about a city."} for text in TEXTS]
    theirs = hf.pipeline("text-classification", name, device="cpu")(pairs, top_k=None)
    assert_same_labels(weft("classify", name, records=pairs), theirs)


def test_images(weft, tmp_path):
    name, paths = "google/vit-base-patch16-224", [str(tmp_path / "fractal.jpg"), str(tmp_path / "noise.png")]
    views = [(-2, -1.2, 1, 1.2), (-1, 0, -0.5, 0.4), (-0.8, 0.1, -0.7, 0.2)]
    Image.merge("RGB", [Image.effect_mandelbrot((640, 480), view, 60) for view in views]).save(paths[0])
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 150, 3), np.uint8)).save(paths[1])
    model, processor = hf.ViTForImageClassification.from_pretrained(name), hf.AutoImageProcessor.from_pretrained(name)
    batch = processor([hf.image_utils.load_image(path) for path in paths], return_tensors="pt")

    ours, logits = weft("classify", name, *paths, "--json", "--logits"), model(**batch).logits
    assert_close([row["logits"] for row in ours], logits)
    assert [row["labels"][0]["label"] for row in ours] == [model.config.id2label[int(i)] for i in logits.argmax(-1)]
    ours = weft("embed", name, *paths, "--json")
    assert_close([row["embedding"] for row in ours], model.vit(**batch).last_hidden_state[:, 0])


@large
@pytest.mark.parametrize("gibibytes", [2, 4])
def test_pytorch_file_with_its_weights_beyond(weft, tmp_path, gibibytes):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = hf.AutoModel.from_pretrained(name)
    model.config.save_pretrained(tmp_path)
    file = tmp_path / "pytorch_model.bin"
    # The first tensor becomes the end of a large storage, which is saved whole.
    first, words = next(iter(model.state_dict().items()))
    far = torch.empty((gibibytes << 28) + words.numel())[-words.numel() :].view_as(words).copy_(words)
    torch.save(model.state_dict() | {first: far}, file)
    ids = [101, 7592, 102]
    ours = weft("embed", tmp_path, records=[{"ids": ids}])
    file.unlink()
    assert_close([ours[0]["embedding"]], model(torch.tensor([ids])).last_hidden_state.mean(1).detach())
