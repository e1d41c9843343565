"""A command whose reader leaves early, as `head` does, ends quietly."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("words", "buffered"),
    [(["run", "examples/table-value.toml"], False), (["solve", "--help"], True)],
)
def test_no_traceback_and_the_shells_usual_status(words, buffered):
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run(
        [sys.executable, "-m", "dpplan", *words],
        stdout=writing,
        stderr=subprocess.PIPE,
        cwd=ROOT,
        env=os.environ | {"PYTHONUNBUFFERED": "" if buffered else "1"},
    )
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (141, b"")
