"""Each task from Python gives the reference's results, and each mistake a clear error."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import weft
from PIL import Image

DATA = Path(__file__).resolve().parents[1] / "data"
BEAMS = {"max_new_tokens": 8, "num_beams": 3, "no_repeat_ngram_size": 1, "suppress_tokens": [0, 1, 4]}


def near(values):
    return pytest.approx(np.asarray(values), abs=2e-5)


def test_embeddings(load, expected):
    model, texts = load("embedder"), expected["texts"]
    vectors = model.embed(texts)
    assert vectors.dtype == np.float32 and vectors == near(expected["embedder"])
    assert model.embed(iter(texts), prompt_name="query", prompt=None) == near(expected["embedder_query"])
    assert load("bert").embed(np.array(texts[:4]), pooling="cls") == near(expected["cls"])
    assert model.embed([]).shape == (0, 4)


def test_an_input_fails_alone(load, expected):
    model = load("bert")
    inputs = [weft.Input(ids=np.array(model.tokenize("hi"))), weft.Input(ids=[10**6])]
    good, bad = model.embed_each(inputs)
    assert good.values == near(expected["mean"][0]) and not good.error
    assert "1000000" in bad.error and bad.values.size == 0 and not bad.model_failed
    with pytest.raises(weft.Error, match="input 1"):
        model.embed(inputs)


def test_labels_and_relevance(load, expected):
    texts = expected["texts"]
    [pair] = load("classifier").classify([weft.Input(text=texts[2], text_pair=texts[3])], top_k=2)
    assert [(x.label, x.score) for x in pair.labels] == [
        (x["label"], near(x["score"])) for x in expected["classifier_pair"][0][:2]
    ]
    assert repr(pair.labels[0]).startswith("Label(label='z', score=0.367")
    [tagged] = load("tagger").classify([texts[3]], group_entities=True)
    assert [texts[3].encode()[slice(*x.byte_span)].decode() for x in tagged.labels] == [
        texts[3][x["start"] : x["end"]] for x in expected["entities"]
    ]
    assert [x.score for x in load("ranker").rerank("the cat", texts)] == near(expected["ranker"])


def test_images_as_paths_and_as_pixels(load, expected):
    path = DATA / "images" / expected["images"][0]
    planes = np.asarray(Image.open(path)).transpose(2, 0, 1).copy()
    inputs = [weft.Input(image=image) for image in (path, str(path), planes.transpose(1, 2, 0))]
    assert load("vit").embed(inputs) == near([expected["vit_class_token"][0]] * 3)


def test_generation_and_scores(load, expected):
    model, text = load("gpt2"), expected["texts"][2]
    [result] = model.generate([text], **BEAMS, early_stopping=False, eos_token_id=3)
    assert (result.ids, result.finish_reason) == (expected["beams"], "length")
    assert result.text.strip() == model.decode(result.ids)
    [score] = model.score([weft.Prompt(ids=model.tokenize(text))])
    assert score.perplexity == pytest.approx(expected["perplexity"], rel=1e-4)


def test_pieces_add_up_to_the_results(load):
    model, prompts, options = load("gpt2"), ["hi", "the cat"], {"max_new_tokens": 9, "top_k": 5, "seed": 1}
    called = []
    results = model.generate(prompts, **options, on_piece=called.append)
    stream = model.stream(prompts, **options)
    for pieces in (called, list(stream)):
        assert len(pieces) > 2
        assert ["".join(p.text for p in pieces if p.input == i) for i in (0, 1)] == [r.text for r in results]
    assert [r.ids for r in stream.results()] == [r.ids for r in results]


def test_a_stream_raises_what_went_wrong(load):
    model = load("gpt2")
    with pytest.raises(weft.Error, match="prompt 1"):
        list(model.stream(["hi", "cat " * 100], max_new_tokens=2))
    with pytest.raises(weft.Error, match="num_beams"):
        list(model.stream(["hi"], num_beams=-1))
    with pytest.raises(ZeroDivisionError):
        model.generate(["hi"], on_piece=lambda piece: 1 / 0)


def test_config_keeps_its_types(device):
    config = {"n_layer": 1, "n_embd": 8, "n_head": 2, "activation_function": "relu", "tie_word_embeddings": False}
    model = weft.Model.load("gpt2", random_weights=True, config=config | {"layer_norm_epsilon": 1e-05}, device=device)
    assert model.facts.width == 8 and "lm_head.weight" in model.parameters()


def test_warnings_reach_the_log(load, expected, caplog):
    with caplog.at_level(logging.WARNING, "weft"):
        load("embedder").embed(expected["texts"])
    assert caplog.messages == ["1 of 5 texts were too long, and were cut"]
    lines = []
    load("embedder", log=lambda *line: lines.append(line)).embed(expected["texts"])
    assert ("warning", caplog.messages[0]) in lines and len(caplog.messages) == 1


def test_a_path_that_is_not_utf8_is_named(load, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9")
    assert r"caf\xe9" in load("vit").classify([weft.Input(image=path)])[0].error
    path.mkdir()
    with pytest.raises(weft.Error, match=r"caf\\xe9"):
        weft.Model.load(path)


def test_config_takes_any_character(device):
    with pytest.raises(weft.Error, match="which is not implemented"):  # And not that the YAML is wrong.
        weft.Model.load("bert", config={"hidden_act": "😀"}, random_weights=True, device=device)


def test_a_profile_gets_each_kernel(load):
    profile = weft.Profile()
    model = load("bert", profile=profile)
    model.embed(["hi"])
    model.embed(["hi"])
    products = [site for site in profile.sites() if site.flops > 0]
    assert products and all(site.runs == 2 and site.seconds > 0 and site.dtype == "f32" for site in products)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda m: m.embed("hi"), TypeError, r"inputs: expected a list of str \| Input, but found 'hi'"),
        (lambda m: m.embed([b"hi"]), TypeError, "but found b'hi'"),
        (lambda m: m.embed(["\ud800"]), TypeError, "expected str"),
        (lambda m: m.embed(["hi"], normalise=True), TypeError, "did you mean 'normalize'"),
        (lambda m: m.embed(["hi"], max_length=2.5), TypeError, "max_length: expected int, but found 2.5"),
        (lambda m: m.embed(["hi"], pooling="sum"), weft.Error, "one of mean, cls, max, last"),
        (lambda m: m.classify(["hi"]), weft.Error, "has no classifier"),
        (lambda m: m.forward(input_ids=[[1]]), TypeError, "input_ids: expected an array"),
        (lambda m: m.forward(input_ids=np.ones((1, 1), np.complex64)), TypeError, "must hold floats"),
        (lambda m: weft.Input(ids=np.ones(2)), TypeError, "ids: expected integers"),
        (lambda m: weft.Input(ids=[2**40]), TypeError, "ids: expected int"),
        (lambda m: weft.Input(ids=np.array([2**40])), weft.Error, "fit"),
        (lambda m: weft.Input(image=np.zeros((4, 4), np.uint8)), TypeError, "height, width, 3"),
        (lambda m: weft.Model.load("gpt2", stream=0), weft.Error, "default stream"),
    ],
)
def test_a_mistake_is_named(load, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(load("bert"))


def test_the_interpreter_ends_cleanly_with_a_stream_open():
    program = f"import weft; s = weft.Model.load({str(DATA / 'tasks/gpt2')!r}, log=lambda *_: s).stream(['hi'] * 999)"
    finished = subprocess.run([sys.executable, "-c", program], cwd=Path(weft.__file__).parents[1], check=False)
    assert finished.returncode == 0
