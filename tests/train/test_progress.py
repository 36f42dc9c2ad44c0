import io
import logging
import re
import sys
import time
from types import SimpleNamespace

import pytest

from edge_train import progress as module
from edge_train.progress import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_a_bar_with_the_time_left(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    for _ in progress(range(3), "Rounding", 3, "layer"):
        time.sleep(0.11)
    assert re.search(r"Rounding: +67%.* 2/3 \[\d\d:\d\d<\d\d:\d\d, .*layer", terminal.getvalue())
    assert "\n" not in terminal.getvalue()


@pytest.mark.parametrize(("seconds", "counts"), [(1 / 128, []), (1 / 16, [241, 482, 723, 964])])
def test_a_log_gets_a_line_every_15_seconds(monkeypatch, capsys, caplog, seconds, counts):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with caplog.at_level(logging.INFO):
        for expected, item in zip(range(1000), progress(range(1000), "Loading", 1000), strict=True):
            assert item == expected
            clock.now += seconds
    assert caplog.messages == [f"Loading: {n} of 1000, about {(1000 - n) * seconds:.0f} s left" for n in counts]
    assert capsys.readouterr().err == ""
