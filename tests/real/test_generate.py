"""`weft generate` and `weft score` against transformers, on real checkpoints, from text to text."""

import functools
from typing import Any

import pytest
import torch
import transformers

GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"
FLAN = "google/flan-t5-small"
BART = "facebook/bart-large-cnn"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

ARTICLE = (
    "The town's only bridge closed on Monday after inspectors found cracks in two of its steel supports. Engineers "
    "said that the damage came from last month's flood, which carried trees and cars down the river. Until repairs "
    "end, drivers must use a crossing 18 miles to the north, and the school district has added two bus routes. The "
    "mayor, Ana Dvořák, asked the state for $4 million and said that a ferry would start next week. Shop owners on "
    "the east bank fear that they will lose most of their summer trade, and some have already cut their hours."
)
OPENINGS = ["The capital of France is", "def fibonacci(n):\n", "Hi"]
TASKS = ["translate English to German: The house is wonderful.", "summarize: " + ARTICLE]
QUESTION = "<|im_start|>user\nWhat is the capital of Japan?<|im_end|>\n<|im_start|>assistant\n"
BEAMS = {"num_beams": 4, "max_new_tokens": 24, "no_repeat_ngram_size": 2, "length_penalty": 1.5}


def large(*values: Any) -> Any:
    return pytest.param(*values, marks=pytest.mark.large)


@functools.lru_cache(maxsize=1)
def load(name: str) -> tuple[Any, Any]:
    translates = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    auto = transformers.AutoModelForSeq2SeqLM if translates else transformers.AutoModelForCausalLM
    return transformers.AutoTokenizer.from_pretrained(name), auto.from_pretrained(name, dtype=torch.float32)


@pytest.mark.parametrize(
    ("name", "texts", "options"),
    [
        (GPT2, OPENINGS, {"max_new_tokens": 24, "repetition_penalty": 1.2}),
        (GPT2, OPENINGS, BEAMS),
        (T5, TASKS, {"max_new_tokens": 40}),
        (T5, TASKS, BEAMS | {"early_stopping": "never"}),
        large(FLAN, TASKS, {"max_new_tokens": 40}),
        large(FLAN, TASKS, BEAMS),
        large(BART, [ARTICLE], {}),
        large(SMOL, [QUESTION, OPENINGS[0]], {"max_new_tokens": 24}),
        large(SMOL, [QUESTION, OPENINGS[0]], BEAMS),
    ],
)
def test_generate_matches_transformers(weft: Any, name: str, texts: list[str], options: dict[str, Any]) -> None:
    flags = [part for key, value in options.items() for part in ("--" + key.replace("_", "-"), value)]
    results = weft("generate", name, *flags, records=[{"text": text} for text in texts])
    tokenizer, model = load(name)
    for text, result in zip(texts, results, strict=True):
        inputs = tokenizer(text, return_tensors="pt")
        output = model.generate(
            **inputs, **options, return_dict_in_generate=True, output_scores=True, output_logits=True
        )
        ids = output.sequences[0, 1 if model.config.is_encoder_decoder else inputs.input_ids.shape[1] :]
        assert result["ids"] == ids.tolist()
        assert result["text"] == tokenizer.decode(ids, skip_special_tokens=True)
        if "sequences_scores" in output:
            score = output.sequences_scores[0]
        else:
            score = torch.cat(output.logits).log_softmax(-1).gather(1, ids[:, None]).sum()
        assert result["score"] == pytest.approx(score.item(), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "record"), [(GPT2, {"text": ARTICLE}), (T5, {"text": TASKS[0], "target": "Das Haus ist wunderbar."})]
)
def test_score_matches_the_loss_of_transformers(weft: Any, name: str, record: dict[str, str]) -> None:
    (result,) = weft("score", name, records=[record])
    tokenizer, model = load(name)
    inputs = tokenizer(record["text"], text_target=record.get("target", record["text"]), return_tensors="pt")
    with torch.no_grad():
        loss = model(**inputs).loss
    assert result["tokens"] == inputs.labels.shape[1] - ("target" not in record)
    assert result["logprob"] == pytest.approx(-loss.item() * result["tokens"], abs=1e-3)
    assert result["perplexity"] == pytest.approx(loss.exp().item(), rel=1e-4)
