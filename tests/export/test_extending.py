"""A task and two backbones that are defined here, and nowhere else, go through the whole pipeline."""

import json
from typing import ClassVar

import numpy as np
import paddle
import pytest
from safetensors.numpy import save_file

import edge_export
import edge_train
from edge_export.gate.comparisons import Comparison
from edge_export.tasks import COMPARISONS
from edge_runtime import Analyzer
from edge_runtime import tasks as runtime
from edge_runtime.parity.checks import Check, mean
from edge_train.data.tables import number
from edge_train.models.layers import ConvNorm, GlobalPool, Trunk
from edge_train.models.registry import BACKBONES, Backbone
from edge_train.models.siglip import SigLip
from edge_train.models.vit import Shape
from edge_train.tasks import TASKS
from edge_train.tasks.base import Task
from support.toy_data import save_texture, sources


class Brightness(runtime.Task):
    name = "brightness"

    def answer(self, probabilities, model, box):
        return float(probabilities[0])

    def row(self, answer, labels):
        return np.array([answer])

    def compare(self, name, pair, limits):
        yield mean(name, "mean shift", abs(pair.after - pair.before)[:, 0], pair.weights, 0.02)


class TrainBrightness(Task):
    runtime, summary, default_labels = Brightness(), "Train a light meter.", ("brightness",)
    activation, headline, higher_is_better = "sigmoid", "error", False
    defaults: ClassVar = {"backbone": "tiny", "size": 32, "learning_rate": 0.01}

    def parser(self, table, wanted, fallback):
        return self.default_labels, lambda row: np.array([number(row.values[0])])

    def augment(self, picture, frame, size, random):
        return picture.image.resize((size, size))

    def initial_bias(self, targets):
        return np.zeros(1)

    def loss(self, logits, targets):
        return paddle.nn.functional.binary_cross_entropy_with_logits(logits, paddle.to_tensor(targets, "float32"))

    def decisions(self, answers, thresholds):
        return answers

    def metrics(self, answers, targets, labels, thresholds):
        return {"error": float(abs(answers - targets).mean())}

    def describe(self, metrics):
        return json.dumps(metrics)


class CompareBrightness(Comparison):
    def losses(self, answers, targets):
        return abs(answers - targets)[:, 0]

    def accuracy(self, answers, targets):
        return None if targets is None else float(self.losses(answers, targets).mean())

    def accuracy_kept(self, name, before, after, pictures):
        yield Check(
            name, "rise", self.accuracy(after, pictures.targets) - self.accuracy(before, pictures.targets), 0.01
        )

    def static_agreement(self, name, static, onnx, pictures):
        return self.agreement(name, static, onnx, pictures)[0]

    def against_constant(self, name, answers, targets):
        return Check(name, "spread", float(answers.std()), 0.1, is_minimum=True)


class Tiny(Trunk):
    width = 16

    def build(self):
        self.stem, self.top, self.pool = ConvNorm(3, 8, 3, 2, "relu"), ConvNorm(8, 16, 1, 1, "relu"), GlobalPool()

    def forward(self, x):
        return self.pool(self.top(self.stem(x))).flatten(1)


class TinyTransformer(SigLip):
    shape = Shape(128, 2, 16, tanh_gelu=True)

    def from_published(self, published):
        return published


def test_a_new_task_on_a_new_backbone(tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, "tiny", Backbone(lambda: Tiny, has_cpu_kernels=True))
    monkeypatch.setitem(runtime.TASKS, "brightness", TrainBrightness.runtime)
    monkeypatch.setitem(TASKS, "brightness", TrainBrightness())
    monkeypatch.setitem(COMPARISONS, "brightness", CompareBrightness)
    random, levels = np.random.default_rng(0), np.linspace(0.1, 0.9, 200)
    for level in levels:
        save_texture(tmp_path / f"{level}.jpg", 255 * level, random)
    (tmp_path / "list.txt").write_text("".join(f"{level}.jpg {level}\n" for level in levels))

    model = edge_train.train(
        "brightness", train=tmp_path / "list.txt", out=tmp_path / "run", learning_rate=0.01, epochs=15
    )
    assert model.metrics["error"] < 0.06
    assert edge_export.export(tmp_path / "run", out=tmp_path / "bundle", quantize="int8").passed
    assert edge_export.parity(tmp_path / "bundle", tmp_path / "run").passed
    analyzer = Analyzer(tmp_path / "bundle", precision="int8")
    for level in levels[[20, 180]]:
        assert analyzer.predict(Brightness(), tmp_path / f"{level}.jpg") == pytest.approx(level, abs=0.12)


def test_a_transformer_trains_and_exports_to_int8(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, "tiny", Backbone(lambda: TinyTransformer, "nobody/tiny", is_transformer=True))
    random, tensors = np.random.default_rng(0), TinyTransformer({}, 64).state_dict()
    weights = {name: random.normal("norm.weight" in name, 0.05, one.shape).astype("f") for name, one in tensors.items()}
    save_file(weights, tmp_path / "model.safetensors")
    options = {"backbone": "tiny", "size": 64, "pretrained": tmp_path, "out": tmp_path / "run"}
    assert edge_train.train("album", **sources(trained["album"]), **options).metrics["mAP"] > 0.95
    (verdict,) = edge_export.export(tmp_path / "run", out=tmp_path / "bundle", quantize="int8", lean=True).verdicts
    assert verdict.passed
    assert verdict.int8_layers == 12
    full, int8 = (variant.size for variant in verdict.variants)
    assert int8 < 0.4 * full
    assert sorted(path.name for path in (tmp_path / "bundle").iterdir()) == [
        "album.int8.onnx",
        "album.self-test.npz",
        "manifest.json",
        "report",
    ]
    assert Analyzer(tmp_path / "bundle").tag(trained["album"] / "img/valid 0.jpg").scores
