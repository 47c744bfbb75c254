"""Long calls leave the interpreter free, and end when they are told to."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import weft

# On the CPU, each call on these would take many minutes.
IDS = np.arange(500)
INPUTS, PROMPTS = [weft.Input(ids=IDS)] * 20_000, [weft.Prompt(ids=IDS[:2])] * 20_000
ENDLESS = {"max_new_tokens": 1000, "eos_token_id": []}


@pytest.fixture(scope="module")
def model():
    config = {"n_layer": 8, "n_embd": 128, "n_head": 2, "vocab_size": 500}
    return weft.Model.load("gpt2", random_weights=True, config=config, device="cpu", batch_tokens=500)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.embed(INPUTS),
        lambda model: model.generate(PROMPTS, **ENDLESS),
        lambda model: model.score([weft.Prompt(ids=IDS)] * 20_000),
        lambda model: model.stream(PROMPTS, **ENDLESS, num_beams=2).results(),
    ],
    ids=["embed", "generate", "score", "stream"],
)
def test_ctrl_c_ends_a_call_and_spares_the_model(model, call):
    before = model.embed(INPUTS[:1])
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        call(model)
    assert (model.embed(INPUTS[:1]) == before).all()
    assert len(model.generate(PROMPTS[:1], max_new_tokens=3, eos_token_id=[])[0].ids) == 3


def test_another_thread_runs_during_a_call_and_cancels_it(model):
    source = weft.StopSource()
    threading.Timer(0.1, source.request_stop).start()
    assert "cancelled" in model.embed_each(INPUTS, cancel=source)[-1].error
    assert model.generate(PROMPTS[:1], **ENDLESS, cancel=source)[0].finish_reason == "cancelled"


def test_closing_a_stream_cancels_the_rest(model):
    stream = model.stream(PROMPTS, **ENDLESS)
    assert next(stream).ids
    stream.close()
    assert stream.results()[-1].finish_reason == "cancelled"


def test_threads_train_and_stream_at_once(load):
    model = load("gpt2")
    trainer, batch = weft.Trainer(model), weft.Collator(model, "causal-lm")([weft.TrainingExample(input="the cat")])

    def work(_):
        pieces = []
        trainer.step(batch)
        return model.generate(["hi"], max_new_tokens=4, on_piece=pieces.append)[0].text, pieces

    with ThreadPoolExecutor(6) as pool:
        for text, pieces in pool.map(work, range(60)):
            assert "".join(piece.text for piece in pieces) == text
    assert trainer.steps == 60
