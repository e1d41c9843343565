"""What a command prints beside its answer."""

import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dpplan.support.progress import Progress


@contextmanager
def shown_progress(label: str) -> Iterator[Progress]:
    """Quiet for quick work; then one line in a terminal, or a line now and then in a log."""
    live = sys.stderr.isatty()
    pause = 0.2 if live else 5.0
    due = time.monotonic() + 1.0

    def progress(share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + pause
            print(f"{label}: {share:4.0%}", end="\r" if live else "\n", file=sys.stderr, flush=True)

    try:
        yield progress
    finally:
        if live:
            print(" " * (len(label) + 6), end="\r", file=sys.stderr)


def show_notes(notes: list[str], beside_data: bool) -> None:
    """On standard error where standard output is for a program to read."""
    if notes:
        text = "\n".join(textwrap.fill(note, 100) for note in notes)
        print(f"\n{text}", file=sys.stderr if beside_data else sys.stdout)
