"""The built-in studies from a cold start, with their files: python benchmarks/study.py"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import seconds, show, yardstick

from dpplan.study import StudyPlan, run_study
from dpplan.support.cache import ResultCache

TARGETS = {"slides": 60, "paper": 120}
# The page's first exhibit, and its largest.
EXHIBITS = (("slides", "epsilon"), ("paper", "table-3"))


def command(name: str, folder: Path) -> None:
    words = [sys.executable, "-m", "dpplan", "study", name, "-o", str(folder)]
    subprocess.run(words, check=True, capture_output=True)


def exhibit(builtin: str, name: str, cache: ResultCache) -> object:
    """What the page computes."""
    plan = StudyPlan.from_dict({"builtin": builtin, "exhibits": [name]})
    return run_study(plan, workers=1, cache=cache).exhibits[0].panels


def main() -> None:
    yardstick()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name, target in TARGETS.items():
            took = seconds(partial(command, name, Path(scratch, name)), repeats=1)
            show(f"dpplan study {name}, 1,000 runs a cell, all cores", took, target)
        cache = ResultCache(Path(scratch, "cache"))
        for builtin, name in EXHIBITS:
            for state in ("cold", "cached"):
                took = seconds(partial(exhibit, builtin, name, cache), repeats=1)
                show(f"One exhibit on one core: {builtin} {name}, {state}", took)


if __name__ == "__main__":
    main()
