"""Training from Python follows PyTorch, by the runs of tests/reference/training.py."""

from pathlib import Path

import numpy as np
import pytest
import torch
import weft
from safetensors.torch import load_file

DATA = Path(__file__).resolve().parents[1] / "data"
OPTIONS = {"learning_rate": 1e-3, "warmup_steps": 5, "max_steps": 50, "weight_decay": 0.5, "dropout": 0}


@pytest.mark.parametrize(("name", "options"), [("gpt2", {}), ("vit", {"lr_scheduler_type": "cosine"})])
def test_losses_are_pytorchs(name, options, device):
    run = load_file(DATA / "training" / name / "run.safetensors", device=device)
    count = sum(key.endswith(".labels") for key in run)

    def batch(step):
        prefix = f"{step % count}."
        return weft.Batch(**{key.removeprefix(prefix): x.clone() for key, x in run.items() if key.startswith(prefix)})

    trainer = weft.Trainer(weft.Model.load(DATA / "models" / name, device=device, dtype="f32"), **OPTIONS, **options)
    losses = [trainer.step(batch(step)) for step in range(4)]
    for step in range(4, 8):
        trainer.queue([batch(step)])
    losses += [trainer.collect().loss for _ in range(trainer.queued)]
    for step in range(8, 12):
        trainer.forward(batch(step))
        trainer.backward()
        losses.append(trainer.update().loss)
    assert losses == pytest.approx(run["loss"][:12].tolist(), rel=1e-4)


def test_a_loss_of_pytorchs_trains_the_model(load):
    model = load("classifier")
    trainer = weft.Trainer(model, dropout=0)
    batch = weft.Collator(model, "classification")([weft.TrainingExample(input="the cat", label=2)])
    logits = torch.from_dlpack(trainer.forward(batch)["logits"]).requires_grad_()
    trainer.backward()
    own = trainer.gradients()
    torch.nn.functional.cross_entropy(logits, torch.tensor(batch.labels)).backward()
    trainer.backward("logits", -logits.grad)
    assert np.abs(own["classifier.weight"]).max() > 0.1
    assert all(np.abs(gradient).max() < 1e-5 for gradient in trainer.gradients().values())


def test_a_trained_models_weights_reach_pytorch_where_they_are(load):
    model = load("classifier")
    trainer = weft.Trainer(model, learning_rate=0.1)
    trainer.step(weft.Batch(ids=[2, 9, 3], lengths=[3], labels=[1]))
    copies = trainer.parameters()
    views = {name: torch.from_dlpack(view) for name, view in model.parameters().items()}
    del model, trainer
    assert all(views[name].cpu().equal(torch.from_numpy(copy)) for name, copy in copies.items())


def test_a_new_head_learns_resumes_and_saves(device, tmp_path):
    def start():
        model = weft.starting_model(DATA / "tasks/bert", "classification", ["cat", "mat"], device=device, dtype="f32")
        return model, weft.Trainer(model, learning_rate=0.005, max_steps=100, dropout=0, lora=weft.LoraOptions(r=2))

    model, trainer = start()
    examples = [weft.TrainingExample(input=text, label=i) for i, text in enumerate(model.facts.labels)]
    batch = weft.Collator(model, "classification")(examples)
    for _ in range(90):
        trainer.step(batch)
    evaluation = trainer.evaluate(batch) + trainer.evaluate(batch)
    assert (evaluation.accuracy, evaluation.labels) == (1, 4)

    trainer.save_state(tmp_path / "state")
    _, resumed = start()
    resumed.load_state(tmp_path / "state")
    assert resumed.step(batch) == trainer.step(batch)

    model.save(tmp_path / "out", merge_adapters=True)
    saved = weft.Model.load(tmp_path / "out", device=device)
    assert [result.labels[0].label for result in saved.classify(["cat", "mat"])] == ["cat", "mat"]
    with pytest.raises(weft.Error, match="exists"):
        model.save(tmp_path / "out")
