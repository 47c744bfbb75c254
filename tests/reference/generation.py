"""Writes what other systems' searches find with the tiny checkpoints into tests/data/generation/.

    python tests/reference/generation.py transformers gnmt scores
    PYTHONPATH=FOLDER python tests/reference/generation.py groups     # FOLDER holds transformers 4.46, which has them
    PYTHONPATH=FOLDER python tests/reference/generation.py fairseq    # FOLDER holds fairseq 0.12.2, unpacked

A file has a line for each case: the models of an ensemble, options as generation_config.json spells them, the prompts,
and for each prompt its hypotheses as [score, ids]. Each prompt is searched by itself.
"""

import collections
import functools
import importlib
import importlib.util
import json
import math
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

DATA = Path(__file__).parent.parent / "data"
DECODERS = ["gpt2", "gpt2-odd", "llama", "llama-odd", "qwen2"]
TRANSLATORS = ["bart", "marian", "marian-odd", "fsmt", "fsmt-odd", "t5", "t5-odd-flan"]
PROMPTS = [[57], [11, 140, 23, 140, 23, 98, 5], [(i * i * 7 + 13) % 200 + 4 for i in range(19)]]
PAD, START = 1, 2
NEW_TOKENS = 14

Ids = list[int]
Options = dict[str, Any]
Hypotheses = list[tuple[float, Ids]]
Case = dict[str, Any]


@functools.cache
def load(name: str) -> Any:
    auto = transformers.AutoModelForCausalLM if name in DECODERS else transformers.AutoModelForSeq2SeqLM
    model = auto.from_pretrained(DATA / "models" / name, torch_dtype=torch.float32).eval()
    if name.startswith("fsmt"):
        # In transformers 5.17, FSMT's `generate` disagrees with its forward pass. It agrees with no cache, and with any
        # `input_ids` beside the encoder's output, since only those make the model build its causal mask.
        model.generation_config.use_cache = False
        model.model.register_forward_pre_hook(
            lambda _, args, kwargs: ((kwargs["decoder_input_ids"],), kwargs) if args[0] is None else None,
            with_kwargs=True,
        )
        for stack in [model.model.encoder, model.model.decoder]:  # The checkpoint's sinusoids are rounded to 16 bits.
            table = stack.embed_positions
            table.weight.data = table.get_embedding(*table.weight.shape, PAD)
    return model


def logprobs(name: str, prompt: Ids, targets: torch.Tensor) -> torch.Tensor:
    """[rows, length + 1, vocabulary]: of the token after the prompt and each start of each row, with no cache."""
    model, prompts = load(name), torch.tensor([prompt] * len(targets))
    if name in DECODERS:
        return model(torch.cat([prompts, targets], 1)).logits[:, len(prompt) - 1 :].log_softmax(-1)
    starts = torch.full((len(targets), 1), model.config.decoder_start_token_id)
    decoder_ids = torch.cat([starts, targets], 1)
    return model(prompts, decoder_input_ids=decoder_ids, use_cache=False).logits.log_softmax(-1)


def mixed_logprobs(names: list[str], prompt: Ids, targets: torch.Tensor) -> torch.Tensor:
    return torch.stack([logprobs(name, prompt, targets) for name in names]).logsumexp(0) - math.log(len(names))


def generate(names: list[str], prompt: Ids, options: Options) -> Hypotheses:
    model, options = load(names[0]), {key: None if value == -1 else value for key, value in options.items()}
    start = len(prompt) if names[0] in DECODERS else 1
    if prefix := options.pop("prefix", None):
        everything = list(range(211))
        options["prefix_allowed_tokens_fn"] = lambda _, ids: prefix[len(ids) - start :][:1] or everything
    ids = torch.tensor([prompt])
    flags = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
    output = model.generate(ids, attention_mask=torch.ones_like(ids), **options, **flags)
    ends = options["eos_token_id"] or []
    rows = [
        row[: next((i + 1 for i, id in enumerate(row) if id in ends), None)]
        for row in output.sequences[:, start:].tolist()
    ]
    if "sequences_scores" in output:
        return list(zip(output.sequences_scores.tolist(), rows, strict=True))
    return [
        (sum(logits[0].log_softmax(-1)[id].item() for logits, id in zip(output.logits, rows[0], strict=True)), rows[0])
    ]


@functools.cache
def likely_tokens(name: str) -> Ids:
    """Those that the model soon chooses, best first. A random model rarely chooses its own EOS, so these stand in."""
    counts: collections.Counter[int] = collections.Counter()
    for prompt in PROMPTS:
        best = logprobs(name, prompt, torch.tensor([PROMPTS[1]])).topk(8).indices
        counts.update(best.flatten().tolist())
    return [id for id, _ in counts.most_common() if id > 3]


def case(search: Callable[[list[str], Ids, Options], Hypotheses], names: list[str], options: Options) -> Case:
    found = [[(round(score, 5), ids) for score, ids in search(names, prompt, options)] for prompt in PROMPTS]
    return {"models": names, "options": options, "prompts": PROMPTS, "hypotheses": found}


def transformers_cases() -> Iterator[Case]:
    for name in DECODERS + TRANSLATORS:
        top, second, third, *rest = likely_tokens(name)
        new = {"max_new_tokens": NEW_TOKENS}
        beams = {"num_beams": 5, "num_return_sequences": 3} | new
        grid: list[Options] = [
            new,
            new | {"repetition_penalty": 1.7, "min_new_tokens": 3, "eos_token_id": [top, second, third]},
            new | {"no_repeat_ngram_size": 2, "begin_suppress_tokens": [top, second], "forced_bos_token_id": 9},
            {"max_length": 24, "min_length": 9, "no_repeat_ngram_size": 1, "forced_eos_token_id": second},
            beams,
            beams | {"early_stopping": True, "length_penalty": 2.0, "eos_token_id": [top]},
            beams | {"early_stopping": "never", "length_penalty": 1.3, "eos_token_id": [top]},
            beams | {"early_stopping": False, "length_penalty": 1.3, "eos_token_id": [top]},
            beams | {"early_stopping": "never", "length_penalty": -0.5, "forced_eos_token_id": -1},
            beams | {"num_beams": 3, "eos_token_id": [top, second, third], "min_new_tokens": 4},
            beams | {"no_repeat_ngram_size": 3, "forced_bos_token_id": 0, "min_length": 6, "length_penalty": 2.0},
            beams | {"repetition_penalty": 1.4, "renormalize_logits": True, "suppress_tokens": [top]},
            beams | {"repetition_penalty": 0.8, "bad_words_ids": [[second], [third], [top, top], [rest[0]] * 3]},
            beams | {"num_beams": 12, "prefix": [30, 31, 32], "length_penalty": 0.0},
        ]
        for options in grid:
            if name.startswith("fsmt"):  # fairseq never chooses the pad token, which would take no position.
                options = options | {"suppress_tokens": [PAD, *options.get("suppress_tokens", [])]}
            if name == "fsmt-odd" and "max_length" in options:  # There 88 ties with 109, to within float32's rounding.
                options["suppress_tokens"].append(88)
            yield case(generate, [name], {"num_beams": 1, "eos_token_id": [second]} | options)


def groups_cases() -> Iterator[Case]:
    for name in ["gpt2", "bart"]:
        top, second, *_ = likely_tokens(name)
        grid: list[Options] = [
            {"num_beam_groups": 2},
            {"num_beam_groups": 6, "diversity_penalty": 2.0, "eos_token_id": [top]},
            {"num_beam_groups": 3, "early_stopping": True, "pad_token_id": top},
            {"num_beam_groups": 3, "repetition_penalty": 1.5, "forced_bos_token_id": 0, "length_penalty": 2.0},
        ]
        shared = {"num_beams": 6, "num_return_sequences": 6, "diversity_penalty": 0.4, "max_new_tokens": NEW_TOKENS}
        for options in grid:
            yield case(generate, [name], shared | {"eos_token_id": [second]} | options)


class FairseqModel(torch.nn.Module):
    """What fairseq's SequenceGenerator asks of a model."""

    def __init__(self, name: str, prompt: Ids) -> None:
        super().__init__()
        self.name, self.prompt = name, prompt

    def forward(self, tokens: torch.Tensor) -> list[torch.Tensor]:
        return [logprobs(self.name, self.prompt, tokens[:, 1:])]

    def get_normalized_probs(self, output: list[torch.Tensor], **_: Any) -> torch.Tensor:
        return output[0].contiguous()

    def max_decoder_positions(self) -> int:
        return 64


def fairseq_module(name: str) -> Any:
    """A part of fairseq's search, without the rest of the package, which does not import on a recent Python."""
    if "fairseq" not in sys.modules:
        spec = importlib.util.find_spec("fairseq")
        assert spec is not None, "fairseq is not on the path"
        sys.modules["fairseq"] = importlib.util.module_from_spec(spec)
        for unused in ["utils", "data", "models"]:
            sys.modules[f"fairseq.{unused}"] = stub = types.ModuleType(unused)
            vars(stub).update(data_utils=None, FairseqIncrementalDecoder=type(None))
    return importlib.import_module(f"fairseq.{name}")


def fairseq_search(names: list[str], prompt: Ids, options: Options) -> Hypotheses:
    class Dictionary(list[int]):
        pad = staticmethod(lambda: options["pad_token_id"])
        unk = staticmethod(lambda: options["unk_token_id"])
        eos = staticmethod(lambda: options["eos_token_id"][0])

    dictionary, search = Dictionary(range(211)), fairseq_module("search")
    strategy = None
    if "num_beam_groups" in options:
        strategy = search.DiverseBeamSearch(dictionary, options["num_beam_groups"], options["diversity_penalty"])
    if "sibling_penalty" in options:
        strategy = search.DiverseSiblingsSearch(dictionary, options["sibling_penalty"])
    spellings = {"num_beams": "beam_size", "length_penalty": "len_penalty", "unkpen": "unk_penalty"}
    spellings |= {"min_new_tokens": "min_len"} | {key: key for key in ["max_len_a", "max_len_b"]}
    generator = fairseq_module("sequence_generator").SequenceGenerator(
        [FairseqModel(name, prompt) for name in names],
        dictionary,
        search_strategy=strategy,
        **{theirs: options[ours] for ours, theirs in spellings.items() if ours in options},
    )
    generator.model.reorder_encoder_out = generator.model.forward_encoder = lambda *_: []
    prefix = torch.tensor([options["prefix"]]) if "prefix" in options else None
    found = generator.generate([], {"net_input": {"src_tokens": torch.tensor([prompt])}}, prefix_tokens=prefix)[0]
    return [(each["score"].item(), each["tokens"].tolist()) for each in found[: options["num_return_sequences"]]]


def fairseq_cases() -> Iterator[Case]:
    for names in [["marian"], ["bart", "marian"]]:
        top, second, third, fourth, *_ = likely_tokens(names[-1])
        grid: list[Options] = [
            {},
            {"num_beams": 1, "num_return_sequences": 1},
            {"length_penalty": 0.6, "max_len_a": 0.7, "max_len_b": 3},
            {"unkpen": 1.5, "min_new_tokens": 4, "eos_token_id": [third]},
            {"prefix": [30, 31], "pad_token_id": top, "unk_token_id": fourth},
            {"sibling_penalty": 0.3},
            {"num_beam_groups": 2, "diversity_penalty": 0.5},
        ]
        shared = {"rules": "fairseq", "num_beams": 4, "num_return_sequences": 4, "max_len_b": NEW_TOKENS}
        shared |= {"eos_token_id": [second], "pad_token_id": PAD, "unk_token_id": top}
        for options in grid:
            yield case(fairseq_search, names, shared | options)


def gnmt_search(names: list[str], prompt: Ids, options: Options) -> Hypotheses:
    """Tensor2Tensor's rules, written plainly: that package needs TensorFlow 1."""
    beams, limit = options["num_beams"], options["max_new_tokens"]

    def penalized(total: float, length: int) -> float:
        return float(total / ((5 + length) / 6) ** options["length_penalty"])

    alive: Hypotheses = [(0.0, [])]
    finished: Hypotheses = []
    for length in range(1, limit + 1):
        rows = logprobs(names[0], prompt, torch.tensor([ids for _, ids in alive], dtype=torch.long))[:, -1].tolist()
        candidates = [
            (total + logprob, [*ids, id])
            for (total, ids), row in zip(alive, rows, strict=True)
            for id, logprob in enumerate(row)
        ]
        candidates = sorted(candidates, reverse=True)[: 2 * beams]
        finished += [(penalized(total, length), ids) for total, ids in candidates if ids[-1] in options["eos_token_id"]]
        alive = [(total, ids) for total, ids in candidates if ids[-1] not in options["eos_token_id"]][:beams]
        if finished and max(finished)[0] > penalized(alive[0][0], limit):
            break
    return [max(finished) if finished else (penalized(alive[0][0], limit), alive[0][1])]


def gnmt_cases() -> Iterator[Case]:
    for name in ["gpt2", "t5"]:
        for beams, penalty, end in [(4, 0.6, 1), (4, 3.0, 1), (1, 2.0, 0), (3, 0.0, 20)]:
            options = {"rules": "gnmt", "num_beams": beams, "length_penalty": penalty, "max_new_tokens": NEW_TOKENS}
            yield case(gnmt_search, [name], options | {"eos_token_id": [likely_tokens(name)[end]]})


def scores_cases() -> Iterator[Case]:
    """Here a line has a text, perhaps a target, and the log-probability of each scored token."""

    def of(names: list[str], prompt: Ids, target: Ids) -> list[float]:
        rows = mixed_logprobs(names, prompt, torch.tensor([target[:-1]], dtype=torch.long))[0]
        return [round(row[id].item(), 5) for row, id in zip(rows, target, strict=True)]

    for names in [[name] for name in DECODERS + TRANSLATORS] + [["gpt2", "llama"], ["bart", "marian"]]:
        yield {"models": names, "ids": PROMPTS[2], "target": PROMPTS[1], "logprobs": of(names, PROMPTS[2], PROMPTS[1])}
    text = [(i * i * 3 + i) % 207 + 4 for i in range(150)]
    for window, stride in [(64, 32), (10, 10), (9, 1)]:
        found: list[float] = []
        for begin in range(0, len(text) - 1, stride):
            found += of(["gpt2"], [text[begin]], text[begin + 1 : begin + 1 + window])[len(found) - begin :]
        yield {"models": ["gpt2"], "ids": text, "window": window, "stride": stride, "logprobs": found}


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    for name in sys.argv[1:]:
        cases = list(globals()[f"{name}_cases"]())
        lines = ",\n".join(json.dumps(each, separators=(",", ":")) for each in cases)
        (DATA / "generation" / f"{name}.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
