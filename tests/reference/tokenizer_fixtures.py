"""Trains tiny tokenizers, and records what their own libraries make of varied texts.

Needs transformers, sentencepiece, protobuf, sacremoses and subword-nmt. Each folder gets a cases.jsonl.
"""

import argparse
import io
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import sentencepiece
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer
from varied_texts import SENTENCES, varied_texts

Case = dict[str, Any]

CORPUS = [" ".join(sentence.split()) for sentence in SENTENCES[:7] + SENTENCES[12:13] + SENTENCES[15:]] * 3
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# A small character map: code points, a tab, and what they become.
RULES = {
    "9": "20",
    "A": "20",
    "A0": "20",
    "3000": "20",
    "FB01": "66 69",
    "2122": "54 4D",
    "65 301": "E9",
    "BD": "31 2F 32",
}


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(line + "\n" for line in lines))


def numbered(tokens: Iterable[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def train(model: models.Model, trainer: Callable[..., trainers.Trainer], stages: Case, **options: Any) -> Tokenizer:
    tokenizer = Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    tokenizer.train_from_iterator(CORPUS, trainer(**{"vocab_size": 420, "show_progress": False} | options))
    return tokenizer


def train_sentencepiece(corpus: list[str] = CORPUS, **options: Any) -> bytes:
    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as rules:
        write_lines(Path(rules.name), (f"{source}\t{target}" for source, target in RULES.items()))
        rule = {} if "normalization_rule_name" in options else {"normalization_rule_tsv": rules.name}
        settings: dict[str, Any] = {"vocab_size": 300, "hard_vocab_limit": False, "minloglevel": 2} | rule | options
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(corpus), model_writer=model, **settings)
    return model.getvalue()


def pieces_of(model: bytes) -> list[str]:
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    return [processor.id_to_piece(index) for index in range(len(processor))]


def train_codes() -> list[str]:
    codes = io.StringIO()
    learn_bpe(io.StringIO("\n".join(CORPUS)), codes, 150)
    return codes.getvalue().splitlines()


def byte_level(pre_tokenizer: pre_tokenizers.PreTokenizer, special: list[str], **options: Any) -> Tokenizer:
    stages = {"pre_tokenizer": pre_tokenizer, "decoder": decoders.ByteLevel()}
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    return train(models.BPE(**options), trainers.BpeTrainer, stages, special_tokens=special, initial_alphabet=alphabet)


def word_piece() -> Tokenizer:
    stages = {
        "normalizer": normalizers.BertNormalizer(),
        "pre_tokenizer": pre_tokenizers.BertPreTokenizer(),
        "post_processor": processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
        "decoder": decoders.WordPiece(),
    }
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokenizer = train(models.WordPiece(unk_token="[UNK]"), trainers.WordPieceTrainer, stages, special_tokens=special)
    tokenizer.add_tokens(["Lazy Dog", AddedToken("is", single_word=True)])
    return tokenizer


def roberta() -> Tokenizer:
    tokenizer = byte_level(pre_tokenizers.ByteLevel(add_prefix_space=True), ["<s>", "<pad>", "</s>", "<unk>"])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("<mask>>", rstrip=True)])
    return tokenizer


def llama3() -> Tokenizer:
    split = pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated")
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer = byte_level(pre_tokenizers.Sequence([split, spell]), ["<s>"], ignore_merges=True)
    template = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 0)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), template])
    tokenizer.normalizer = normalizers.NFKC()
    description = json.loads(tokenizer.to_str())
    del description["model"]["merges"][100:]  # Leaves tokens that only `ignore_merges` reaches.
    return Tokenizer.from_str(json.dumps(description))


def byte_fallback(stages: Case) -> Tokenizer:
    model = models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = {"pre_tokenizer": pre_tokenizers.Metaspace()}
    description = json.loads(train(model, trainers.BpeTrainer, words, special_tokens=special, vocab_size=600).to_str())
    del description["added_tokens"][3:]
    tokenizer = Tokenizer.from_str(json.dumps(description | {"pre_tokenizer": None}))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    return tokenizer


def unigram() -> Tokenizer:
    with tempfile.TemporaryDirectory() as folder:
        write_t5(Path(folder))
        tokenizer: Tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, normalizers.Replace(Regex(" {2,}"), " ")])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return tokenizer


def end_of_word() -> Tokenizer:
    steps = [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase(), normalizers.Strip()]
    stages = {
        "normalizer": normalizers.Sequence(steps),
        "pre_tokenizer": pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), pre_tokenizers.Digits(True)]),
        "decoder": decoders.BPEDecoder(),
    }
    options = {"special_tokens": ["<unk>"], "end_of_word_suffix": "</w>", "continuing_subword_prefix": "##"}
    return train(models.BPE(unk_token="<unk>"), trainers.BpeTrainer, stages, **options)


def whole_words() -> Tokenizer:
    steps = [
        pre_tokenizers.CharDelimiterSplit("e"),
        pre_tokenizers.Split(" ", "merged_with_previous"),
        pre_tokenizers.Split(Regex("[ao]"), "merged_with_next"),
        pre_tokenizers.Digits(),
        pre_tokenizers.Punctuation("contiguous"),
    ]
    stages = {"pre_tokenizer": pre_tokenizers.Sequence(steps)}
    return train(models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer, stages, special_tokens=["<unk>"])


def described(make: Callable[[], Tokenizer], **settings: Any) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        make().save(str(folder / "tokenizer.json"), pretty=False)
        write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"} | settings)

    return write


def vocabulary_files(make: Callable[[], Tokenizer], **settings: Any) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        make().model.save(str(folder))
        write_json(folder / "tokenizer_config.json", settings)

    return write


def write_bert(folder: Path) -> None:
    model = word_piece().model
    model.save(str(folder))
    write_json(folder / "config.json", {"model_type": "bert"})
    write_json(folder / "tokenizer_config.json", {"strip_accents": False, "clean_up_tokenization_spaces": True})
    write_json(folder / "special_tokens_map.json", {"mask_token": "<hole>"})
    write_json(folder / "added_tokens.json", {"Brown": len((folder / "vocab.txt").read_text().splitlines())})


def write_t5(folder: Path) -> None:
    (folder / "spiece.model").write_bytes(train_sentencepiece(pad_id=0, eos_id=1, unk_id=2, bos_id=-1))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "T5Tokenizer", "extra_ids": 3})


def write_xlm_roberta(folder: Path) -> None:
    (folder / "sentencepiece.bpe.model").write_bytes(train_sentencepiece())
    write_json(folder / "config.json", {"model_type": "xlm-roberta"})


def write_llama(folder: Path) -> None:
    model = train_sentencepiece(
        model_type="bpe", byte_fallback=True, normalization_rule_name="identity", vocab_size=600
    )
    (folder / "tokenizer.model").write_bytes(model)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True})


def write_marian(folder: Path) -> None:
    source, target = train_sentencepiece(CORPUS[:3] * 3), train_sentencepiece(CORPUS[3:7] * 3)
    (folder / "source.spm").write_bytes(source)
    (folder / "target.spm").write_bytes(target)
    pieces = sorted(set(pieces_of(source) + pieces_of(target)) - {"<s>"})
    write_json(folder / "vocab.json", numbered(["</s>", "<unk>", ">>deu<<", *pieces, "<pad>"]))
    write_json(folder / "config.json", {"model_type": "marian"})


def write_fsmt(folder: Path) -> None:
    codes = train_codes()
    segmenter = BPE(io.StringIO("\n".join(codes)))
    for name, corpus in [("vocab-src.json", CORPUS), ("vocab-tgt.json", CORPUS[::-1])]:
        pieces = segmenter.segment(" ".join(corpus)).split()
        tokens = [piece[:-2] if piece.endswith("@@") else piece + "</w>" for piece in pieces]
        write_json(folder / name, numbered(["<s>", "<pad>", "</s>", "<unk>", *tokens]))
    write_lines(folder / "merges.txt", codes[1:])
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "FSMTTokenizer", "langs": ["en", "de"]})


def observe(tokenizer: Any, case: Case, with_offsets: bool) -> Case:
    texts: list[Any] = [case["text"], case.get("text_pair")]
    limit = {"truncation": "max_length" in case, "max_length": case.get("max_length")}
    if case.get("target"):
        encoding = tokenizer(text_target=case["text"])
    else:
        encoding = tokenizer(*texts, **limit, return_offsets_mapping=with_offsets, return_token_type_ids=True)
    case = case | {"ids": encoding.input_ids, "decoded": tokenizer.decode(encoding.input_ids, skip_special_tokens=True)}
    if with_offsets:
        spans = zip(encoding.offset_mapping, encoding.sequence_ids(), strict=True)
        case["offsets"] = [len(texts[side or 0][:end].encode()) for span, side in spans for end in span]
    if tokenizer.is_fast and "text_pair" in case:
        case |= {"type_ids": encoding.token_type_ids, "decoded_in_full": tokenizer.decode(encoding.input_ids)}
    return case


def folder_cases(folder: Path, count: int) -> list[Case]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    texts = varied_texts(count, sorted(tokenizer.get_added_vocab()), longest_word=120)
    if folder.name == "fsmt":  # Moses stays outside Weft.
        tokenizer.moses_pipeline = lambda text, lang: text
        tokenizer.moses_tokenize = lambda text, lang: text.split()
        tokenizer.moses_detokenize = lambda tokens, lang: " ".join(tokens)
    if folder.name in ("t5", "xlm_roberta"):
        # transformers' conversion takes these for plain spaces, where SentencePiece itself may not.
        texts = [" ".join(text.replace("▁", " ").split()) for text in texts]
    cases: list[Case] = [{"text": text} for text in texts]
    cases += [{"text": texts[2], "text_pair": texts[-1]}, {"text": texts[3], "max_length": 9}]
    if tokenizer.is_fast:
        for first, second, limit in [("a", texts[2], 12), (texts[2], "a", 12), (texts[3], texts[2], 13)]:
            cases += [{"text": first, "text_pair": second, "max_length": limit + extra} for extra in (0, 1)]
    if folder.name == "marian":
        cases += [{"text": ">>deu<< " + texts[2]}, {"text": ">>fra<<dog"}, {"text": texts[6], "target": True}]
    return [observe(tokenizer, case, not any(folder.glob("*.model")) and tokenizer.is_fast) for case in cases]


def dictionary_cases(folder: Path, count: int) -> list[Case]:
    """Segments as fairseq's encoders do, and undoes it as its `post_process` does."""
    codes = train_codes()
    old_codes = ["t h", "e </w>", "th e</w>", "e r", "s </w>", "i n", "in g"]
    write_lines(folder / "subword-nmt.codes", codes)
    write_lines(folder / "fastbpe.codes", (f"{line} 7" for line in codes[1:]))
    write_lines(folder / "unversioned.codes", old_codes)
    (folder / "pieces.model").write_bytes(train_sentencepiece())
    current, old = (BPE(io.StringIO("\n".join(lines))).segment for lines in (codes, old_codes))
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / "pieces.model"))
    segmenters: dict[str, Callable[[str], str]] = {
        "": lambda text: text,
        "subword-nmt.codes": current,
        "fastbpe.codes": current,
        "unversioned.codes": old,
        "pieces.model": lambda text: " ".join(pieces.encode(text, out_type=str)),
    }
    seen = [token for segment in segmenters.values() for text in CORPUS for token in segment(text).split()]
    ids = numbered(["<s>", "<pad>", "</s>", "<unk>", *seen])
    write_lines(folder / "dict.en.txt", (f"{token} 1" for token in list(ids)[4:]))
    cases = []
    for file, segment in segmenters.items():
        for text in varied_texts(count, ["<unk>"], longest_word=40)[::3]:
            text = " ".join(text.split())
            tokens = [token if token in ids else "<unk>" for token in segment(text).split()]
            line = " ".join(tokens)
            if file.endswith(".codes"):
                line = (line + " ").replace("@@ ", "").rstrip()
            elif file:
                line = line.replace(" ", "").replace("▁", " ").strip()
            cases.append(
                {"file": file, "text": text, "ids": [ids[token] for token in [*tokens, "</s>"]], "decoded": line}
            )
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "data" / "tokenizers")
    parser.add_argument("--count", type=int, default=36, help="texts per tokenizer")
    arguments = parser.parse_args()
    prepend = {"normalizer": normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])}
    first = {"pre_tokenizer": pre_tokenizers.Metaspace(prepend_scheme="first", split=False)}
    writers: dict[str, Callable[[Path], None]] = {
        "word_piece": described(word_piece),
        "byte_level": described(roberta),
        "ignore_merges": described(llama3, truncation_side="left"),
        "prepend_first": described(lambda: byte_fallback(first)),
        "prepend_normalizer": described(lambda: byte_fallback(prepend)),
        "legacy_llama": described(lambda: byte_fallback(prepend), tokenizer_class="LlamaTokenizer", legacy=True),
        "unigram": described(unigram, clean_up_tokenization_spaces=True),
        "end_of_word": described(end_of_word),
        "whole_words": described(whole_words, split_special_tokens=True),
        "bert": write_bert,
        "gpt2": vocabulary_files(roberta, tokenizer_class="GPT2Tokenizer", add_bos_token=True, add_prefix_space=True),
        "roberta": vocabulary_files(roberta, tokenizer_class="RobertaTokenizerFast"),
        "qwen2": vocabulary_files(
            roberta, tokenizer_class="Qwen2Tokenizer", added_tokens_decoder={"420": {"content": "<think>"}}
        ),
        "t5": write_t5,
        "xlm_roberta": write_xlm_roberta,
        "llama": write_llama,
        "marian": write_marian,
        "fsmt": write_fsmt,
    }
    for name in [*writers, "dictionary"]:
        folder = arguments.output / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if name in writers:
            writers[name](folder)
        cases = (folder_cases if name in writers else dictionary_cases)(folder, arguments.count)
        write_lines(
            folder / "cases.jsonl", (json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases)
        )


if __name__ == "__main__":
    main()
