"""However the command is stopped, no worker outlives it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.study.helpers import EXAMPLES, small_study

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals"),
]

PATIENCE_SECONDS = 120  # so that a fault fails the test and doesn't hang it
STALLED_COMMAND = """
import functools, signal, sys
from dpplan.cli import main
from dpplan.cli import study
from tests.study.helpers import Stalls

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
study.run_study = functools.partial(study.run_study, plugins=[Stalls(sys.argv[1])])
sys.exit(main(sys.argv[2:]))
"""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("name", "workers", "status"),
    [("SIGTERM", 2, 143), ("SIGKILL", 2, -9), ("SIGINT", 2, 130), ("SIGTERM", 1, 143)],
)
def test_a_signal_ends_every_process_of_a_study(name, workers, status, tmp_path):
    (busy := tmp_path / "busy").mkdir()
    small_study({"n": [500, 600]}).save(plan := tmp_path / "study.toml")
    words = [busy, "study", plan, "-o", tmp_path / "out", "--workers", str(workers)]
    command = subprocess.Popen(
        [sys.executable, "-c", STALLED_COMMAND, *words],
        cwd=EXAMPLES.parent,
        stderr=subprocess.PIPE,
        text=True,
    )
    family = [psutil.Process(command.pid)]
    try:
        wait_until(lambda: len(list(busy.iterdir())) == workers)
        family += family[0].children(recursive=True)
        assert {int(path.name) for path in busy.iterdir()} <= {each.pid for each in family}
        command.send_signal(signal.Signals[name])
        wait_until(lambda: all(map(has_ended, family)))
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    errors = command.communicate()[1]
    assert command.returncode == status
    if name != "SIGKILL":
        assert errors.endswith("Stopped. The same command goes on from the cells that are done.\n")
        assert "Traceback" not in errors
