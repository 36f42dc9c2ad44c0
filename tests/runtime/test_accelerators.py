"""What is done for a GPU, on a CPU that is told to want it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from edge_runtime import Analyzer
from edge_runtime.batching import Batcher
from edge_runtime.pictures.decoding import decode, long_side
from edge_runtime.sessions import PROVIDERS, Session


@pytest.fixture
def shapes(monkeypatch):
    """Those of the inputs that sessions are run on."""
    seen, run = [], Session.run
    monkeypatch.setitem(PROVIDERS, "cpu", replace(PROVIDERS["cpu"], batches=PROVIDERS["cuda"].batches))
    monkeypatch.setattr(Session, "run", lambda self, batch, *rest: seen.append(batch.shape) or run(self, batch, *rest))
    return seen


def test_those_who_wait_for_the_device_share_its_next_batch():
    sizes, is_busy, may_finish = [], threading.Event(), threading.Event()

    def run(batch):
        sizes.append(len(batch))
        is_busy.set()
        assert may_finish.wait(30)
        return 2 * batch

    batcher = Batcher(run, (1, 4, 16))
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(batcher, [np.array(0)])
        assert is_busy.wait(30)
        others = [pool.submit(batcher, [np.array(number)]) for number in (1, 2, 3)]
        while len(batcher._waiting) < 3:
            may_finish.wait(0.001)
        may_finish.set()
    assert [future.result() for future in (first, *others)] == [[0], [2], [4], [6]]
    assert batcher(list(np.arange(21))) == list(range(0, 42, 2))
    assert sizes == [1, 4, 16, 16]


def test_a_fault_of_the_device_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Batcher(lambda _: 1 / 0, (1, 4))([np.zeros(1)] * 2)


def test_a_stream_gives_the_same_answers_in_batches(analyzer, bundle, shapes):
    images = [Image.new("RGB", (40, 30), (level, 255 - level, 0)) for level in range(0, 255, 3)]
    found = [result.tags.scores["Red"] for result in Analyzer(bundle, threads=8).stream(images)]
    assert {shape[0] for shape in shapes} <= {1, 4, 16}
    assert found == pytest.approx([1 / (1 + np.exp(6.4 - level / 20)) for level in range(0, 255, 3)], abs=1e-5)


def test_the_detector_keeps_to_a_few_shapes_and_a_photos_faces_go_in_one_batch(starter_bundle, real_data, shapes):
    analyzer, photo = Analyzer(starter_bundle), decode(real_data / "photos/bartender.jpg", long_side(1400)).image
    for width in range(1000, 1500, 70):
        assert len(analyzer.faces(photo.crop((0, 0, width, 900)))) == 1
    assert {shape[2:] for shape in shapes if shape[1] == 3} <= {(160, 160), (736, 960), (960, 960)}
    face, three = photo.crop((600, 150, 930, 480)), Image.new("RGB", (990, 450))
    for left in (0, 330, 660):
        three.paste(face, (left, 0))
    assert len(analyzer.faces(three)) == 3
    assert (4, 128, 128, 3) in shapes
