"""Arrays go in and out where they lie. With WEFT_DEVICE=cuda, PyTorch's are on the GPU."""

import gc
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import weft
from safetensors.torch import load_file

TINY = Path(__file__).resolve().parents[1] / "data" / "tasks"


def assert_near(ours, theirs, tolerance=2e-5):
    torch.testing.assert_close(torch.as_tensor(ours).float().cpu(), theirs.cpu(), atol=tolerance, rtol=0)


@pytest.fixture
def images(device):
    return load_file(TINY / "vit/forward.safetensors", device=device)


def test_forward_reads_any_library_and_layout(load, device):
    inputs = load_file(TINY / "bert/forward.safetensors")
    expected = inputs.pop("last_hidden_state")
    model = load("bert")
    for change in (
        lambda x: x.to(device),
        lambda x: x.to(device).T.contiguous().T,
        lambda x: x.to(device).repeat(1, 2)[:, : x.shape[1]],
        lambda x: x.numpy().astype(np.int16),
        lambda x: np.flip(np.flip(x.numpy()).copy()),
        lambda x: memoryview(x.numpy()).toreadonly(),
    ):
        assert_near(model.forward(**{name: change(x) for name, x in inputs.items()})["last_hidden_state"], expected)


def test_results_are_no_copies_and_outlive_the_model(load, expected):
    model = load("bert")
    vectors, values = model.embed(["hi"]), model.embed_each(["hi"])[0].values
    weights = model.parameters()["embeddings.LayerNorm.weight"]
    del model
    gc.collect()
    assert not vectors.flags.owndata and not values.flags.owndata and not weights.flags.writeable
    assert torch.from_dlpack(vectors).data_ptr() == vectors.ctypes.data
    assert_near(np.stack([vectors[0], values]), torch.tensor([expected["mean"][0]] * 2))
    assert_near(weights.copy(), load_file(TINY / "bert/model.safetensors")["embeddings.LayerNorm.weight"], 0)


def test_bf16_weights_reach_pytorch():
    folder = TINY.parent / "models/llama"
    ours = torch.from_dlpack(weft.Model.load(folder, device="cpu").parameters()["norm.weight"])
    assert ours.dtype == torch.bfloat16 and ours.equal(load_file(folder / "model.safetensors")["model.norm.weight"])


def test_a_batch_shares_its_pixels_and_holds_them(load, images, device):
    model, pixels = load("vit"), torch.zeros_like(images["pixel_values"])
    holders = sys.getrefcount(pixels)
    batch = weft.Batch(pixels=pixels)
    assert sys.getrefcount(pixels) > holders
    pixels.copy_(images["pixel_values"])
    logits = torch.empty(model.output_shape(batch, "logits")[::-1], device=device).T
    model.launch(batch, "logits", logits)
    model.wait()
    assert_near(logits, images["logits"])
    del batch
    assert sys.getrefcount(pixels) == holders


def test_launch_refuses_an_array_that_it_cannot_fill(load, images):
    model, batch = load("vit"), weft.Batch(pixels=images["pixel_values"])
    with pytest.raises(TypeError, match="can be written"):
        model.launch(batch, "logits", np.broadcast_to(np.float32(0), (2, 3)))
    with pytest.raises(weft.Error, match="shape"):
        model.launch(batch, "logits", np.zeros((2, 2), np.float32))


@pytest.mark.parametrize("shares_stream", [False, True])
def test_work_on_the_gpu_follows_pytorchs(load, images, device, shares_stream):
    if device == "cpu":
        pytest.skip("it needs WEFT_DEVICE=cuda")
    stream = torch.cuda.Stream()
    model = load("vit", stream=stream.cuda_stream if shares_stream else None)
    pixels, logits = torch.zeros_like(images["pixel_values"]), torch.zeros_like(images["logits"])
    batch = weft.Batch(pixels=pixels)
    for _ in range(3):  # Once warm, a launch would overtake PyTorch.
        model.launch(batch, "logits", logits)
    torch.cuda.synchronize()

    def fill_late():
        pixels.zero_()
        torch.cuda._sleep(100_000_000)
        pixels.copy_(images["pixel_values"])

    with torch.cuda.stream(stream):
        fill_late()
        model.launch(batch, "logits", logits)
        if not shares_stream:
            model.wait()
        assert_near(logits, images["logits"])
        fill_late()
        assert_near(model.forward(pixel_values=pixels)["logits"], images["logits"])
