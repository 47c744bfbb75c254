"""Writes tiny random checkpoints, and what transformers computes with them, into tests/data/models/.

    python tests/reference/models.py [NAME...]

Each entry of CASES becomes a folder that transformers and Weft can load. None has a tokenizer. All text models have
211 ids, of which 0, 1 and 2 are special, and at least 64 positions. A name with "odd" in it has sizes that no fast
kernel takes; the others have heads of 32 or 64 and widths that are multiples of 8. Weights are stored in 16 bits.

Beside each checkpoint, expected.safetensors holds one packed batch:

    ids, type_ids, lengths      i32; or `pixels`, f16
    target_ids, target_lengths  i32, for an encoder-decoder
    output                      f32 logits, or hidden states if there is no head
    error_f16, error_bf16       the relative L2 distance from `output` of PyTorch's result in that type
"""

import copy
import shutil
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

FOLDER = Path(__file__).parent.parent / "data" / "models"
VOCABULARY = 211
BOS, PAD, EOS = 0, 1, 2
LENGTHS = [7, 1, 37, 3]
TARGET_LENGTHS = [4, 19, 1, 6]

Config = dict[str, Any]
Tensors = dict[str, torch.Tensor]


@dataclass
class Case:
    architecture: str
    config: Config
    stored: torch.dtype = torch.float16
    original_names: bool = True  # The tensor names of the hub's checkpoints, where transformers has newer ones.
    definition: str = ""  # For a model type that is not built in.


def stack(width: int, heads: int, layers: int, **more: Any) -> Config:
    """The config keys that BERT, ViT and Llama share."""
    sizes = {"hidden_size": width, "num_attention_heads": heads, "num_hidden_layers": layers}
    return sizes | {"intermediate_size": 50 if width % 8 else 48} | more


def text(**more: Any) -> Config:
    return {"vocab_size": VOCABULARY, "bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS} | more


def encoder(width: int, heads: int, layers: int = 1, **more: Any) -> Config:
    return text(max_position_embeddings=66) | stack(width, heads, layers, **more)


def decoder(width: int, heads: int, layers: int = 1, **more: Any) -> Config:
    return text(max_position_embeddings=128) | stack(width, heads, layers, **more)


def distilbert(**more: Any) -> Config:
    return text(dim=32, n_heads=1, n_layers=1, hidden_dim=48, max_position_embeddings=64) | more


def gpt2(width: int, heads: int, layers: int, **more: Any) -> Config:
    return text(n_embd=width, n_head=heads, n_layer=layers, n_positions=64) | more


def translator(width: int, heads: int, layers: int, **more: Any) -> Config:
    config = text(d_model=width, encoder_layers=1, decoder_layers=layers, max_position_embeddings=64)
    config |= {"encoder_attention_heads": heads, "decoder_attention_heads": heads}
    config |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 50 if width % 8 else 40}
    return config | {"decoder_start_token_id": EOS, "forced_eos_token_id": EOS} | more


def t5(**more: Any) -> Config:
    config = text(d_model=32, d_kv=32, num_heads=2, d_ff=48, num_layers=2, decoder_start_token_id=PAD)
    return config | {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 16} | more


def rope(kind: str, **more: Any) -> Config:
    return {"rope_type": kind, "rope_theta": 500.0, "factor": 4.0} | more


LABELS = {0: "negative", 1: "neutral", 2: "positive"}
TAGS = {0: "O", 1: "B-PER", 2: "I-PER", 3: "B-LOC", 4: "I-LOC"}
LLAMA3 = rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=32)

CASES = {
    "bert": Case("BertModel", encoder(64, 2, 2)),
    "bert-odd-masked": Case("BertForMaskedLM", encoder(78, 3)),
    "bert-pretraining": Case("BertForPreTraining", encoder(32, 1, tie_word_embeddings=False)),
    "bert-sequence": Case("BertForSequenceClassification", encoder(64, 1, id2label=LABELS)),
    "bert-token": Case("BertForTokenClassification", encoder(32, 1, id2label=TAGS, hidden_act="gelu_new")),
    "roberta-masked": Case("RobertaForMaskedLM", encoder(32, 1, type_vocab_size=1, layer_norm_eps=1e-5)),
    "roberta-token": Case("RobertaForTokenClassification", encoder(32, 1, id2label=TAGS)),
    "xlm-roberta-sequence": Case("XLMRobertaForSequenceClassification", encoder(32, 1, id2label=LABELS)),
    "mpnet-masked": Case("MPNetForMaskedLM", encoder(64, 2, 2)),
    "mpnet-sequence": Case("MPNetForSequenceClassification", encoder(32, 1, id2label=LABELS)),
    "distilbert-masked": Case("DistilBertForMaskedLM", distilbert(sinusoidal_pos_embds=True)),
    "distilbert-sequence": Case("DistilBertForSequenceClassification", distilbert(n_layers=2, id2label=LABELS)),
    "distilbert-token": Case("DistilBertForTokenClassification", distilbert(id2label=TAGS)),
    "gpt2": Case("GPT2LMHeadModel", gpt2(64, 2, 2, n_inner=96)),
    "gpt2-odd": Case(
        "GPT2LMHeadModel", gpt2(30, 3, 2, tie_word_embeddings=False, scale_attn_by_inverse_layer_idx=True)
    ),
    "vit": Case("ViTForImageClassification", stack(64, 2, 2, image_size=32, patch_size=8, id2label=TAGS)),
    "vit-odd": Case(
        "ViTModel", stack(78, 3, 1, image_size=[17, 22], patch_size=[5, 7], qkv_bias=False), original_names=False
    ),
    "dinov2": Case("Dinov2ForImageClassification", stack(32, 1, 2, image_size=24, patch_size=8, id2label=TAGS)),
    "dinov2-odd-gated": Case("Dinov2Model", stack(30, 3, 1, image_size=15, patch_size=5, use_swiglu_ffn=True)),
    "internvit": Case("InternVLVisionModel", stack(32, 1, 2, image_size=16, patch_size=4, attention_bias=True)),
    "internvit-odd-rms": Case(
        "InternVLVisionModel",
        stack(30, 3, 1, image_size=15, patch_size=5, use_qk_norm=True, norm_type="rms_norm", use_mean_pooling=False),
    ),
    "marian": Case("MarianMTModel", translator(32, 1, 2, scale_embedding=True, activation_function="swish")),
    "marian-odd": Case(
        "MarianMTModel", translator(21, 3, 1, share_encoder_decoder_embeddings=False, decoder_vocab_size=VOCABULARY)
    ),
    "bart": Case("BartForConditionalGeneration", translator(64, 2, 2)),
    "bart-sequence": Case("BartForSequenceClassification", translator(32, 1, 1, id2label=LABELS)),
    "pre-norm": Case(
        "MBartForConditionalGeneration",
        translator(32, 1, 2, scale_embedding=True),
        definition="# mBART is BART with pre-norm layers.\nextends: bart\nlet: {normalize_before: true}\n",
    ),
    "fsmt": Case("FSMTForConditionalGeneration", translator(32, 1, 2, src_vocab_size=223, tgt_vocab_size=VOCABULARY)),
    "fsmt-odd": Case(
        "FSMTForConditionalGeneration",
        translator(21, 3, 1, src_vocab_size=VOCABULARY, tgt_vocab_size=VOCABULARY, tie_word_embeddings=True),
    ),
    "t5": Case("T5ForConditionalGeneration", t5()),
    "t5-odd-flan": Case(
        "T5ForConditionalGeneration",
        t5(d_model=30, d_kv=7, num_heads=3, num_decoder_layers=1, feed_forward_proj="gated-gelu")
        | {"tie_word_embeddings": False},
    ),
    "t5-encoder": Case("T5EncoderModel", t5(num_layers=1)),
    "llama": Case(
        "LlamaForCausalLM",
        decoder(64, 4, 2, num_key_value_heads=2, head_dim=32, rope_parameters=LLAMA3, tie_word_embeddings=True),
        stored=torch.bfloat16,
    ),
    "llama-odd": Case(
        "LlamaForCausalLM", decoder(30, 3, rope_parameters=rope("linear"), attention_bias=True, mlp_bias=True)
    ),
    "llama-wide-head": Case("LlamaModel", decoder(16, 1, head_dim=256)),
    "qwen2": Case("Qwen2ForCausalLM", decoder(64, 2, 2, num_key_value_heads=1, tie_word_embeddings=True)),
    "qwen2-yarn": Case(
        "Qwen2Model",
        decoder(32, 1, num_key_value_heads=1, rope_parameters=rope("yarn", original_max_position_embeddings=32)),
    ),
}


def randomize(model: Any, stored: torch.dtype) -> None:
    """Gives every weight a size at which it matters, and a value that `stored` holds exactly."""
    tensors = dict(model.named_parameters())
    tensors |= {name: buffer for name, buffer in model.named_buffers() if name == "final_logits_bias"}
    for name, tensor in tensors.items():
        if "embed_positions" in name and model.config.model_type in ("fsmt", "marian"):
            continue  # Sinusoids.
        if tensor.dim() == 1 or name == "final_logits_bias":
            values = 0.2 * torch.randn_like(tensor) + ("norm" in name.lower() or "ln_" in name) * ("bias" not in name)
        elif "relative_attention_bias" in name:
            values = torch.randn_like(tensor)
        else:
            # T5 does not scale its scores.
            values = torch.randn_like(tensor) * (0.3 if name.endswith(".q.weight") else 1) / tensor[0].numel() ** 0.5
        tensor.data = values.to(stored).float()


def make(case: Case) -> Any:
    model_class = getattr(transformers, case.architecture)
    config = dict(case.config)
    if "src_vocab_size" in config:
        del config["vocab_size"]
    model = model_class(model_class.config_class(**copy.deepcopy(config))).eval()
    if model.config.model_type == "t5" and not config.get("tie_word_embeddings", True):
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())  # As Flan-T5 has it.
    randomize(model, case.stored)
    return model


def sequences(lengths: list[int]) -> list[torch.Tensor]:
    return [torch.randint(EOS + 1, VOCABULARY, (length,)) for length in lengths]


def make_batch(config: Any, architecture: str) -> dict[str, list[torch.Tensor]]:
    """Keyword arguments of the model, each as a list with an entry for each sequence."""
    # A classifier gives few numbers for a sequence, and the size of an error needs many to be measured.
    classifies = architecture.endswith(("ForSequenceClassification", "ForImageClassification"))
    if hasattr(config, "patch_size"):
        sides = config.image_size if isinstance(config.image_size, list | tuple) else [config.image_size] * 2
        return {"pixel_values": list(torch.randn(32 if classifies else 3, config.num_channels, *sides).half().float())}
    batch = {"input_ids": sequences(LENGTHS + [2, 5, 9, 4] * 7 if classifies else LENGTHS)}
    batch["input_ids"][2][[0, 5, 6, 34]] = PAD  # Within a text, it moves the positions of RoBERTa and FSMT.
    if hasattr(config, "type_vocab_size"):
        batch["token_type_ids"] = [torch.randint_like(ids, config.type_vocab_size) for ids in batch["input_ids"]]
    if config.is_encoder_decoder and classifies:
        for ids in batch["input_ids"]:
            ids[-1] = EOS
    elif config.is_encoder_decoder:
        batch["decoder_input_ids"] = sequences(TARGET_LENGTHS)
    return batch


def run(model: Any, batch: dict[str, list[torch.Tensor]], dtype: torch.dtype) -> torch.Tensor:
    """Each sequence by itself, so that no padding or mask has a part in the result."""
    frequencies = {name: buffer for name, buffer in model.named_buffers() if "inv_freq" in name}
    model = copy.deepcopy(model).to(dtype)
    for name, buffer in frequencies.items():  # They stay in float32 when a checkpoint is loaded in 16 bits.
        model.get_buffer(name).data = buffer
    options = {"use_cache": False} if model.config.is_encoder_decoder else {}
    rows = []
    for values in zip(*batch.values(), strict=True):
        output = model(**{key: value[None] for key, value in zip(batch, values, strict=True)}, **options)[0]
        rows.append(output.reshape(-1, output.shape[-1]).float())
    return torch.cat(rows)


def expectations(model: Any, architecture: str) -> Tensors:
    batch = make_batch(model.config, architecture)
    tensors = {"output": run(model, batch, torch.float32)}
    for name, dtype in {"error_f16": torch.float16, "error_bf16": torch.bfloat16}.items():
        tensors[name] = (run(model, batch, dtype) - tensors["output"]).norm() / tensors["output"].norm()
    if "pixel_values" in batch:
        return tensors | {"pixels": torch.stack(batch["pixel_values"]).half()}
    for key, name in {"input_ids": "ids", "token_type_ids": "type_ids", "decoder_input_ids": "target_ids"}.items():
        if key in batch:
            tensors[name] = torch.cat(batch[key]).int()
    for key, name in {"input_ids": "lengths", "decoder_input_ids": "target_lengths"}.items():
        if key in batch:
            tensors[name] = torch.tensor([len(ids) for ids in batch[key]]).int()
    return tensors


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    for name in sys.argv[1:] or CASES:
        case, folder = CASES[name], FOLDER / name
        torch.manual_seed(zlib.crc32(name.encode()))
        model = make(case)
        tensors = expectations(model, case.architecture)
        shutil.rmtree(folder, ignore_errors=True)
        weights = model.to(case.stored).state_dict()
        if model.config.model_type == "fsmt":  # Stored, its sinusoids would be rounded.
            weights = {key: value for key, value in weights.items() if "embed_positions" not in key}
        model.save_pretrained(folder, state_dict=weights, save_original_format=case.original_names)
        if case.definition:
            (folder / "definition.yaml").write_text(case.definition)
        save_file(tensors, folder / "expected.safetensors")
        print(f"{name}: f16 {tensors['error_f16']:.2e}, bf16 {tensors['error_bf16']:.2e}")


if __name__ == "__main__":
    main()
