"""Writes tests/data/tasks: tiny checkpoints with a tokenizer, and what the reference libraries make of them."""

import json
import shutil
import string
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

DATA = Path(__file__).resolve().parents[1] / "data"
OUT = DATA / "tasks"
WORDS = ["hi", "cat", "dog", "the", "sat", "on", "mat", "query", "ada", "lives", "in", "london", ":", ".", ","]
TEXTS = ["hi", "", "The cat sat on the mat.", "Dvořák lives in London, Ada in Zürich", "cat " * 300]
IMAGES = ["rgb.png", "orientation6.jpg"]
SIZES: dict[str, Any] = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


def tokenizer() -> Any:
    letters = list(string.ascii_lowercase)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters, *(f"##{letter}" for letter in letters)]
    return hf.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)}, model_max_length=512)


def save(name: str, model: Any, companion: Any) -> str:
    """Initial weights are so small that every input would give nearly one result."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.3)
    model.eval().save_pretrained(OUT / name)
    companion.save_pretrained(OUT / name)
    return str(OUT / name)


def bert(name: str, head: Any, labels: list[str]) -> str:
    config = hf.BertConfig(vocab_size=len(tokenizer()), id2label=dict(enumerate(labels)), **SIZES)
    return save(name, head(config), tokenizer())


def embeddings() -> dict[str, Any]:
    plain = bert("bert", hf.BertModel, ["a", "b"])

    def embedder(*modules: Any, **settings: Any) -> Any:
        return SentenceTransformer(modules=[Transformer(plain, max_seq_length=256), *modules], **settings)

    full = embedder(Pooling(8, "mean", include_prompt=False), Dense(8, 4), Normalize(), prompts={"query": "query: "})
    full.save(str(OUT / "embedder"), create_model_card=False)
    expected = {
        "embedder": full.encode(TEXTS).tolist(),
        "embedder_query": full.encode(TEXTS, prompt_name="query").tolist(),
    }
    for mode in ("mean", "cls", "max", "lasttoken"):
        expected[mode] = embedder(Pooling(8, mode)).encode(TEXTS[:4]).tolist()
    return expected


def classifications() -> dict[str, Any]:
    texts = hf.pipeline("text-classification", bert("classifier", hf.BertForSequenceClassification, ["x", "y", "z"]))
    tags = ["I-PER", "O", "B-PER", "I-LOC", "B-LOC"]
    tokens: Any = hf.pipeline("token-classification", bert("tagger", hf.BertForTokenClassification, tags))
    # With centred logits, every kind of tag occurs.
    tokens.model.classifier.bias -= tokens.model(**tokenizer()(TEXTS[3], return_tensors="pt")).logits[0].mean(0)
    tokens.model.save_pretrained(OUT / "tagger")
    ranker = CrossEncoder(bert("ranker", hf.BertForSequenceClassification, ["score"]))
    return {
        "classifier": texts(TEXTS, top_k=None),
        "classifier_pair": texts([{"text": TEXTS[2], "text_pair": TEXTS[3]}], top_k=None),
        "tagger": tokens(TEXTS[3], ignore_labels=[]),
        "entities": tokens(TEXTS[3], aggregation_strategy="simple"),
        "ranker": ranker.predict([("the cat", text) for text in TEXTS]).tolist(),
    }


def images() -> dict[str, Any]:
    config = hf.ViTConfig(image_size=8, patch_size=4, id2label=dict(enumerate("abc")), **SIZES)
    model, processor = hf.ViTForImageClassification(config), hf.ViTImageProcessor(size={"height": 8, "width": 8})
    save("vit", model, processor)
    pixels = processor([hf.image_utils.load_image(str(DATA / "images" / name)) for name in IMAGES], return_tensors="pt")
    save_file({**pixels, "logits": model(**pixels).logits}, OUT / "vit" / "forward.safetensors")
    return {"vit_class_token": model.vit(**pixels).last_hidden_state[:, 0].tolist()}


def padded_batches() -> None:
    """Beside each checkpoint, the inputs and the masked outputs of forward passes."""
    words = tokenizer()
    batch = words(TEXTS[:4], TEXTS[3::-1], padding=True, return_tensors="pt")
    source = {name: batch[name] for name in ("input_ids", "attention_mask")}
    target = words(TEXTS[:4], padding=True, return_tensors="pt")
    both = source | {f"decoder_{name}": target[name] for name in source}
    special: dict[str, Any] = {"vocab_size": len(words), "bos_token_id": 2, "eos_token_id": 3}
    gpt2 = hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=8, n_layer=2, n_head=2, n_positions=64, **special))
    sides = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sizes: dict[str, Any] = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sides.items()}
    bart = hf.BartForConditionalGeneration(hf.BartConfig(d_model=8, max_position_embeddings=64, **sizes, **special))
    save("gpt2", gpt2, words)
    save("bart", bart, words)
    encoder = hf.BertModel.from_pretrained(OUT / "bert")
    left = words(TEXTS[:4], padding=True, padding_side="left", return_token_type_ids=False, return_tensors="pt")
    for name, model, inputs, output in (
        ("bert/forward", encoder, dict(batch), "last_hidden_state"),
        ("bert/left", encoder, dict(left), "last_hidden_state"),
        ("gpt2/forward", gpt2, source, "logits"),
        ("gpt2/left", gpt2, dict(left), "logits"),
        ("bart/forward", bart, both, "logits"),
    ):
        mask = inputs.get("decoder_attention_mask", inputs["attention_mask"])
        save_file(inputs | {output: model(**inputs)[output] * mask[..., None]}, OUT / f"{name}.safetensors")


def generations() -> dict[str, Any]:
    model: Any = hf.GPT2LMHeadModel.from_pretrained(OUT / "gpt2")
    ids = tokenizer()(TEXTS[2], return_tensors="pt").input_ids
    beams = model.generate(ids, max_new_tokens=8, num_beams=3, no_repeat_ngram_size=1, suppress_tokens=[0, 1, 4])
    return {"beams": beams[0, ids.shape[1] :].tolist(), "perplexity": model(ids, labels=ids).loss.exp().item()}


def decoder_embedding() -> dict[str, Any]:
    return {"bart_mean": SentenceTransformer(str(OUT / "bart")).encode(TEXTS[2]).tolist()}


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    shutil.rmtree(OUT, ignore_errors=True)
    expected = {"texts": TEXTS, "images": IMAGES} | embeddings() | classifications() | images()
    padded_batches()
    expected |= generations() | decoder_embedding()
    (OUT / "expected.json").write_text(json.dumps(expected, default=lambda number: number.item()) + "\n")


if __name__ == "__main__":
    main()
