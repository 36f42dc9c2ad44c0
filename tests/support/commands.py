"""Running the installed commands as a user does."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def command(name, *arguments):
    return [str(Path(sys.executable).with_name(name)), *map(os.fspath, arguments)]


def run(name, *arguments, status=0, **options):
    done = subprocess.run(command(name, *arguments), capture_output=True, errors="surrogateescape", **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def json_lines(name, *arguments, **options):
    return [json.loads(line) for line in run(name, *arguments, "--json", **options).stdout.splitlines()]


def program(name):
    """A program that the test needs. Without it the test is skipped, but in CI it fails."""
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
