"""The real DINOv2 against transformers: at its processor's size and at others, and its gradients through a step."""

import pytest
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file
from test_encoders import assert_close

NAME = "facebook/dinov2-small"


@pytest.fixture
def pictures(tmp_path):
    views = [(-2, -1.2, 1, 1.2), (-1, 0, -0.5, 0.4), (-0.8, 0.1, -0.7, 0.2)]
    paths = [tmp_path / "images" / name / "fractal.png" for name in ("near", "far")]
    for path, order in zip(paths, (views, views[::-1]), strict=True):
        path.parent.mkdir(parents=True)
        Image.merge("RGB", [Image.effect_mandelbrot((640, 480), view, 60) for view in order]).save(path)
    return sorted(map(str, paths))


def processed(paths):
    images = [hf.image_utils.load_image(path) for path in paths]
    return hf.AutoImageProcessor.from_pretrained(NAME)(images, return_tensors="pt")


def test_embeddings(weft, pictures):
    with torch.no_grad():
        theirs = hf.AutoModel.from_pretrained(NAME)(**processed(pictures)).pooler_output
    assert_close([row["embedding"] for row in weft("embed", NAME, *pictures, "--json")], theirs)


@pytest.mark.parametrize("size", [(518, 518), (100, 330)])
def test_hidden_states_at_any_size(weft, tmp_path, size):
    pixels = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0))
    save_file({"pixel_values": pixels}, tmp_path / "in")
    weft("forward", NAME, "--inputs", tmp_path / "in", "--outputs", tmp_path / "out")
    with torch.no_grad():
        theirs = hf.AutoModel.from_pretrained(NAME)(pixels).last_hidden_state
    assert_close(load_file(tmp_path / "out")["last_hidden_state"], theirs)


def test_a_step_of_plain_descent_moves_each_weight_by_its_gradient(weft, tmp_path, pictures):
    torch.manual_seed(0)
    model = hf.Dinov2ForImageClassification.from_pretrained(NAME, id2label={0: "far", 1: "near"})
    model.save_pretrained(tmp_path / "start")
    hf.AutoImageProcessor.from_pretrained(NAME).save_pretrained(tmp_path / "start")
    model(**processed(pictures), labels=torch.tensor([0, 1])).loss.backward()

    rate = 100  # So that the rounding of the weights does not hide their change.
    job = "model: start\ntask: image-classification\ntrain_data: images\noutput_dir: out\nbatch_size: 2\nmax_steps: 1\n"
    (tmp_path / "job.yaml").write_text(job + f"optim: sgd\nlearning_rate: {rate}\nmax_grad_norm: 0\n")
    weft("train", tmp_path / "job.yaml", "--json")
    moved = hf.Dinov2ForImageClassification.from_pretrained(tmp_path / "out").state_dict()
    for name, weight in model.named_parameters():
        if weight.grad is not None and not name.endswith("key.bias"):  # That one's gradient is zero, but for rounding.
            gradient = (weight.detach() - moved[name]) / rate
            assert (gradient - weight.grad).norm() <= 1e-4 * weight.grad.norm(), name
