"""`weft tokenize` against the reference tokenizers of real checkpoints."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import pytest
from transformers import AutoTokenizer, PreTrainedTokenizerFast

ROOT = Path(__file__).parents[2]
WEFT = os.environ.get("WEFT", str(ROOT / "build" / "bin" / "weft"))
varied_texts = runpy.run_path(str(ROOT / "tests" / "reference" / "varied_texts.py"))["varied_texts"]

# AutoTokenizer drops the stage that splits digits, so this model's reference is its tokenizer.json.
SMOL_LM = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "dslim/bert-base-NER",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "openai-community/gpt2",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "facebook/bart-large-cnn",
    SMOL_LM,
]


@pytest.mark.parametrize("model", MODELS)
def test_ids_equal_the_reference(model: str, tmp_path: Path) -> None:
    reference = (PreTrainedTokenizerFast if model == SMOL_LM else AutoTokenizer).from_pretrained(model)
    texts = varied_texts(10_000, reference.all_special_tokens[:8])
    firsts, seconds = texts[2:502], texts[502:1002]
    records = [{"text": text} for text in texts]
    records += [{"text": first, "text_pair": second} for first, second in zip(firsts, seconds, strict=True)]
    expected = reference(texts, verbose=False).input_ids + reference(firsts, seconds, verbose=False).input_ids

    path = tmp_path / "texts.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    output = subprocess.check_output([WEFT, "tokenize", model, "--input", str(path), "--json"])

    for record, line, ids in zip(records, output.splitlines(), expected, strict=True):
        assert json.loads(line)["ids"] == ids, ascii(record)
