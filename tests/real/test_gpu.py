"""The 16-bit types on a GPU, at full size. The checkpoints are random but for MiniLM, which WEFT_MINILM may name."""

import json
import os
import subprocess

import pytest
import torch
import transformers as hf
from conftest import BINARY
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from test_encoders import LONG_TEXT, TEXTS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SMALL_LLAMA = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 2, "num_key_value_heads": 8}
MODELS = {
    "bert": lambda: hf.BertModel(hf.BertConfig(), add_pooling_layer=False),
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config()),
    "vit": lambda: hf.ViTForImageClassification(hf.ViTConfig(num_labels=1000)),
    "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**SMALL_LLAMA)),
    "t5": lambda: hf.T5ForConditionalGeneration(hf.T5Config(feed_forward_proj="gated-gelu")),
}


def run(*arguments):
    finished = subprocess.run([BINARY, *map(str, arguments), "--device", "cuda"], capture_output=True, check=False)
    assert finished.returncode == 0, finished.stderr.decode()
    return finished.stdout


def inputs_for(name):
    if name == "vit":
        return {"pixel_values": torch.randn(8, 3, 224, 224)}
    mask = (torch.arange(300) < torch.tensor([300, 1, 77, 128, 209])[:, None]).long()
    inputs = {"input_ids": torch.randint(5, 30000, mask.shape), "attention_mask": mask}
    return inputs | ({"decoder_input_ids": torch.randint(5, 30000, (5, 70))} if name == "t5" else {})


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_16_bits_are_nearly_as_exact_as_in_pytorch(name, tmp_path):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    with torch.device("cuda"):
        model = MODELS[name]().eval()
    model.save_pretrained(tmp_path / "model")
    inputs = inputs_for(name)
    save_file(inputs, tmp_path / "inputs.safetensors")
    live = inputs["attention_mask"].bool() if name in ("bert", "gpt2", "llama") else ...

    def theirs(dtype):
        typed = type(model).from_pretrained(tmp_path / "model", dtype=dtype).cuda()
        return typed(
            **{key: value.to("cuda", dtype if value.is_floating_point() else None) for key, value in inputs.items()}
        )[0]

    def ours(dtype):
        outputs = tmp_path / f"{dtype}.safetensors"
        run(
            "forward",
            tmp_path / "model",
            "--inputs",
            tmp_path / "inputs.safetensors",
            "--outputs",
            outputs,
            "--dtype",
            dtype,
        )
        return next(iter(load_file(outputs, device="cuda").values()))

    exact = theirs(torch.float32)[live]

    def error(values):
        return ((values[live].float() - exact).norm() / exact.norm()).item()

    assert error(ours("f32")) <= 1e-4
    for dtype, torch_dtype in (("f16", torch.float16), ("bf16", torch.bfloat16)):
        mine, reference = error(ours(dtype)), error(theirs(torch_dtype))
        print(f" {name} {dtype}: {mine:.2e} against {reference:.2e}", end=" ")
        assert mine <= 1.5 * reference


def test_minilm_at_the_default_precision():
    name = os.environ.get("WEFT_MINILM", "sentence-transformers/all-MiniLM-L6-v2")
    texts = [*TEXTS, LONG_TEXT]
    ours = torch.tensor([json.loads(line)["embedding"] for line in run("embed", name, "--json", *texts).splitlines()])
    theirs = SentenceTransformer(name, device="cpu").float().encode(texts, convert_to_tensor=True)
    lowest = torch.cosine_similarity(ours.double(), theirs.double()).min().item()
    print(f" lowest cosine {lowest:.7f}", end=" ")
    assert lowest >= 0.9999
