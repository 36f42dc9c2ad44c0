"""Channels of very different sizes, in each kind of block that has them."""

import numpy as np
import pytest

from edge_export.convert.float_graph import fold_into_convs
from edge_export.convert.graphs import serialize
from edge_export.convert.model_io import ModelIO
from edge_export.gate.kernels import count_kernels
from edge_export.int8.calibration import Calibrated, measured_ranges
from edge_export.int8.equalising import Equaliser
from edge_export.int8.rewrite import rewrite
from edge_export.int8.statistics import input_means
from edge_runtime.sessions import Session
from edge_train.tasks import TASKS
from support.graphs import operators, output, tiny

IO, RANDOM = ModelIO(), np.random.default_rng(2)
# Flat pictures, so that the pooling cannot average the rounding out.
PIXELS = RANDOM.integers(0, 256, (64, 1, 1, 3), np.uint8).repeat(4, axis=1).repeat(4, axis=2)
IMAGES = IO.inputs(PIXELS)
SIZES = np.array([50, 1, 2, 1], np.float32)
EXCITED = "m = GlobalAveragePool(b) s = Conv(m, squeeze, shut) g = HardSigmoid(s) e = Mul(b, g)"
BLOCKS = {
    "ReLU": "b = Relu(a) d = Conv(b, second)",
    "hard swish": "b = HardSwish(a) d = Conv(b, second)",
    "depthwise": "b = HardSwish(a) c = Conv <group = 4> (b, each) d = Conv(c, mix)",
    "groups": "b = Relu(a) d = Conv <group = 2> (b, halves)",
    "sum": "c = Conv(x, twin) b = Add(a, c) d = Conv(b, second)",
    "excitation": f"b = Relu(a) {EXCITED} d = Conv(e, second)",
    "timm's": f"b = Relu(a) {EXCITED.replace('GlobalAveragePool', 'ReduceMean <axes = [-1, 2]>')} d = Conv(e, second)",
}


def calibrated(block, sizes=SIZES):
    def weights(*shape):
        return np.random.default_rng(shape).uniform(-0.4, 0.5, (*shape, 1, 1)).astype(np.float32)

    written, read = sizes.reshape(4, 1, 1, 1), sizes.reshape(1, 4, 1, 1)
    model = tiny(
        f"a = Conv(x, first) {block} p = GlobalAveragePool(d) f = Flatten(p) y = MatMul(f, matrix)",
        "n, 3, 4, 4",
        first=3 * weights(4, 3) * written,
        twin=weights(4, 3)[::-1] * written,
        second=weights(4, 4) / read,
        squeeze=weights(4, 4) / read / 4,
        shut=np.array([-2, 0, 1, -1], np.float32),
        halves=weights(4, 2) / sizes.reshape(2, 2, 1, 1).repeat(2, axis=0),
        each=1 / written,
        mix=weights(4, 4),
        matrix=np.eye(4, dtype=np.float32),
    )
    return Calibrated(model := fold_into_convs(model), measured_ranges(model, IMAGES, False))


def int8(model, ranges, means, float_layers=()):
    return serialize(rewrite(IO.wrap(model, TASKS["album"]), ranges, IO, float_layers, means), ("n", 4, 4), "ABCD", ())


def equalised(plain, float_layers=()):
    return Equaliser(plain, IMAGES).apply(input_means(plain.model, IMAGES), float_layers)


@pytest.mark.parametrize("block", BLOCKS)
def test_small_channels_get_their_levels_back_and_every_layer_stays_int8(block):
    plain = calibrated(BLOCKS[block])
    logits, result = output(plain.model, IMAGES), equalised(plain)
    np.testing.assert_allclose(output(result.model, IMAGES), logits, atol=1e-5)
    for layer, means in input_means(result.model, IMAGES).items():
        np.testing.assert_allclose(result.means.get(layer, means), means, atol=1e-4)
    models = int8(plain.model, plain.ranges, {}), int8(*result)
    before, after = (abs(Session(one).run(PIXELS)[0] - TASKS["album"].probabilities(logits)).mean() for one in models)
    assert after < before / 4
    assert count_kernels(models[1])[1] == 0


@pytest.mark.parametrize(
    ("block", "sizes"),
    [
        (BLOCKS["hard swish"], np.ones(4, np.float32)),
        ("b = Tanh(a) d = Conv(b, second)", SIZES),
        ("g = Sigmoid(a) b = Mul(a, g) d = Conv(b, second)", SIZES),
        ("m = ReduceMean <axes = [1]> (a) b = Add(a, m) d = Conv(b, second)", SIZES),
        ("b = Mul(a, a) d = Conv(b, second)", SIZES),
        ("b = Add(a, shut) d = Conv(b, second)", SIZES),
        ("b = Relu(a) c = Conv(b, second) d = Add(b, c)", SIZES),
    ],
)
def test_nothing_changes_where_there_is_no_gain_or_another_step_would_notice(block, sizes):
    plain = calibrated(block, sizes)
    result = equalised(plain)
    assert (result.ranges, operators(result.model)) == (plain.ranges, operators(plain.model))


def test_a_hard_swish_after_a_float_layer_is_not_rounded_before_it():
    plain = calibrated(BLOCKS["hard swish"])
    assert count_kernels(int8(*equalised(plain, ["first"]))) == (1, 2)
    assert "HardSwish" in operators(equalised(plain, ["first", "second"]).model)
