"""Users' text reaches the terminal as text, and numbers are finite."""

import logging

import click
import pytest
from click.testing import CliRunner

from edge_runtime import console
from edge_runtime.errors import CallError, EdgeError
from support.commands import run

NAME, SHOWN = "a\x1b]0;title\x07\x9b2J\r\n.jpg", r"a\x1b]0;title\x07\x9b2J\r\n.jpg"


@pytest.fixture(autouse=True)
def own_loggers(monkeypatch):
    for package in ("edge_runtime", "edge_train", "edge_export"):
        for attribute in ("handlers", "propagate", "level"):
            monkeypatch.setattr(logger := logging.getLogger(package), attribute, getattr(logger, attribute))


@pytest.mark.parametrize("error", [EdgeError(f"{NAME}: bad"), CallError(f"{NAME}: bad"), OSError(2, "bad", NAME)])
def test_errors_and_log_lines_show_control_characters(error):
    @click.command()
    @console.user_errors()
    def command():
        logging.getLogger("edge_train.data").warning("%s: odd", f"{NAME}\n")
        raise error

    lines = CliRunner().invoke(command, color=True).stderr.splitlines()
    assert (lines[0], lines[-1]) == (rf"{SHOWN}\n: odd", f"Error: {SHOWN}: bad")


def test_a_message_keeps_its_own_lines():
    with pytest.raises(click.ClickException, match=r"^2 problems:\none\ntwo$"), console.user_errors():
        raise EdgeError("2 problems:", "one", "two")


def test_clicks_own_errors_show_them_too():
    assert SHOWN in run("edge-run", "check", NAME, status=2).stderr


def test_a_command_shows_a_files_name_as_text():
    assert f"Error: {SHOWN}/manifest.json: missing" in run("edge-run", "check", "--bundle", NAME, status=1).stderr


@pytest.mark.parametrize("number", ["nan", "inf"])
def test_bench_needs_a_finite_time(bundle, number):
    done = run("edge-run", "bench", "--bundle", bundle, "--seconds", number, status=2, timeout=30)
    assert "not a finite number" in done.stderr


@pytest.mark.parametrize(("option", "number"), [("--min-score", "nan"), ("--min-age", "inf"), ("--max-age", "nan")])
def test_search_needs_finite_numbers(tmp_path, option, number):
    done = run("edge-run", "search", "--index", tmp_path / "index.db", "--tag", "Red", option, number, status=2)
    assert "not a finite number" in done.stderr
