import paddle
import pytest

from edge_runtime import DeviceError
from edge_train.models import devices


def test_the_probe_computes_on_a_device_that_works():
    assert devices.fault_of("cpu") == ""


@pytest.mark.skipif(paddle.is_compiled_with_cuda(), reason="it needs a Paddle that cannot use a GPU")
def test_a_gpu_that_is_found_but_cannot_compute_is_not_chosen(monkeypatch, caplog):
    monkeypatch.setattr(paddle, "is_compiled_with_cuda", lambda: True)
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices.log, "handlers", [caplog.handler])
    with devices.on_device("auto") as chosen:
        assert chosen == "cpu"
    assert "cannot compute on this GPU" in caplog.text
    with pytest.raises(DeviceError, match="Paddle 3"), devices.on_device("cuda"):
        pass
