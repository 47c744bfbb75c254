"""`weft serve` with OpenAI's own client and Prometheus's own parser, against transformers on real checkpoints."""

import base64
import contextlib
import csv
import json
import os
import subprocess
import urllib.request

import numpy as np
import openai
import pytest
import torch
import transformers
from conftest import BINARY
from prometheus_client.parser import text_string_to_metric_families
from sentence_transformers import SentenceTransformer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"
RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
KEY = "a key"
TEXTS = ["The cat sat on the mat.", 'Dvořák wrote "東京" 🎻', "word " * 400]
PROMPT = "The capital of France is"

# OpenAI has retired its own models of /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")


@contextlib.contextmanager
def serving(*models):
    device = os.environ.get("WEFT_DEVICE", "cpu")
    command = [BINARY, "serve", *models, "--port", "0", "--dtype", "f32", "--device", device]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"WEFT_API_KEY": KEY}) as server:
        try:
            yield next(line for line in server.stderr if "listening on" in line).split()[-1]
        finally:
            server.terminate()
        assert server.wait(30) == 0


@pytest.fixture(scope="module")
def address():
    with serving(MINILM, GPT2, T5, RANKER) as served:
        yield served


@pytest.fixture
def client(address):
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=address + "/v1", api_key=KEY, max_retries=0, http_client=direct) as opened:
        yield opened


def fetch(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Authorization": f"Bearer {KEY}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read().decode()


def test_models(client):
    assert [model.id for model in client.models.list()] == [MINILM, GPT2, T5, RANKER]
    assert client.models.retrieve(GPT2).id == GPT2


def test_embeddings_in_each_encoding(client):
    reference = SentenceTransformer(MINILM, device="cpu")
    expected = reference.encode(TEXTS)
    for options in [{}, {"encoding_format": "float"}]:  # By default the client asks for base64, and decodes it.
        result = client.embeddings.create(model=MINILM, input=TEXTS, **options)
        np.testing.assert_allclose([item.embedding for item in result.data], expected, atol=1e-5)
    ids = reference.tokenizer(TEXTS, truncation=True, max_length=reference.max_seq_length).input_ids
    assert result.usage.prompt_tokens == sum(map(len, ids))

    coded = client.embeddings.create(model=MINILM, input=ids[0], encoding_format="base64", dimensions=100)
    first = expected[0, :100]
    values = np.frombuffer(base64.b64decode(coded.data[0].embedding, validate=True), "<f4")
    np.testing.assert_allclose(values, first / np.linalg.norm(first), atol=1e-5)


def test_greedy_completion_matches_transformers(client):
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    model = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    inputs = tokenizer(PROMPT, return_tensors="pt")
    output = model.generate(**inputs, max_new_tokens=16, output_scores=True, return_dict_in_generate=True)
    text = tokenizer.decode(output.sequences[0, 5:])

    result = client.completions.create(model=GPT2, prompt=PROMPT, temperature=0, logprobs=0)
    choice = result.choices[0]
    assert (choice.text, choice.finish_reason, "".join(choice.logprobs.tokens)) == (text, "length", text)
    assert (result.usage.prompt_tokens, result.usage.completion_tokens, result.usage.total_tokens) == (5, 16, 21)
    logprobs = model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)[0]
    np.testing.assert_allclose(choice.logprobs.token_logprobs, logprobs, atol=1e-3)

    stopped = client.completions.create(model=GPT2, prompt=PROMPT, temperature=0, stop=[" of"], echo=True).choices[0]
    assert (stopped.text, stopped.finish_reason) == (PROMPT + text.split(" of")[0], "stop")


def test_stream_joins_to_the_whole_text(client):
    request = {"model": GPT2, "prompt": "東京は日本の", "max_tokens": 24, "seed": 1}
    whole = client.completions.create(**request)
    *chunks, last = client.completions.create(**request, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.choices[0].text
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, whole.choices[0].finish_reason]
    assert (last.choices, last.usage) == ([], whole.usage)


def test_a_translator_keeps_its_own_defaults(client):
    choice = client.completions.create(model=T5, prompt="translate English to German: The house is small.").choices[0]
    assert (choice.text, choice.finish_reason) == ("Das Haus ist klein.", "stop")


def test_errors_become_the_clients_exceptions(client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").embeddings.create(model=MINILM, input="a")
    with pytest.raises(openai.NotFoundError, match="there is no model"):
        client.embeddings.create(model="text-embedding-3-small", input="a")
    with pytest.raises(openai.BadRequestError, match="1024 positions") as caught:
        client.completions.create(model=GPT2, prompt="word " * 2000, stream=True)
    assert caught.value.type == "invalid_request_error"
    with pytest.raises(openai.APIStatusError, match="--max-body"):
        client.embeddings.create(model=MINILM, input="a" * 10_000_000)
    assert len(client.embeddings.create(model=MINILM, input="a").data[0].embedding) == 384


def test_rerank_gives_the_sigmoid_and_metrics_parse(address):
    query, texts = "Where did the cat sit?", TEXTS[1::-1]
    pairs = transformers.AutoTokenizer.from_pretrained(RANKER)([query] * 2, texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        scores = transformers.AutoModelForSequenceClassification.from_pretrained(RANKER)(**pairs).logits.sigmoid()
    ranks = json.loads(fetch(address + "/rerank", {"query": query, "texts": texts}))
    assert ranks == [{"index": i, "score": pytest.approx(scores[i].item(), abs=1e-5)} for i in (1, 0)]

    families = {family.name: family for family in text_string_to_metric_families(fetch(address + "/metrics"))}
    tokens = {sample.labels["model"]: sample.value for sample in families["weft_input_tokens"].samples}
    assert tokens[RANKER] == pairs.attention_mask.sum()
    assert families["weft_request_seconds"].type == "histogram"


def test_a_classifier_is_fine_tuned_from_a_csv_and_served(weft, tmp_path):
    messages = {
        "billing": ["I was charged twice", "my invoice is wrong", "please refund my payment", "my card was declined"],
        "shipping": ["my parcel has not arrived", "the courier lost the box", "where is my delivery", "it came late"],
        "Tech support": ["the app crashes", "I cannot log in", "the screen is frozen", "the update will not install"],
    }
    rows = [
        (start + text, label) for start in ("", "Hi,\n", 'Café "X": ') for label in messages for text in messages[label]
    ]
    with (tmp_path / "tickets.csv").open("w", encoding="utf-8-sig", newline="") as file:  # As Excel saves it.
        csv.writer(file).writerows([("Message", "Category"), *rows])
    out = tmp_path / "out"
    job = {"model": MINILM, "task": "classification", "train_data": "tickets.csv", "output_dir": "out"}
    job |= {"columns": {"text": "Message", "label": "Category"}, "max_steps": 30, "learning_rate": 2e-4}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    weft("train", tmp_path / "job.yaml", "--json")

    unseen = ["The payment on my bill is too high", "The package was never delivered", "The program shows an error"]
    with serving(out) as served:
        results = json.loads(fetch(served + "/predict", {"inputs": [[text] for text in unseen]}))
    assert [labels[0]["label"] for labels in results] == list(messages)
    expected = transformers.pipeline("text-classification", str(out), device="cpu")(unseen, top_k=None)
    assert results == [[each | {"score": pytest.approx(each["score"], abs=1e-5)} for each in row] for row in expected]
