"""dpplan study"""

import signal
import sys
from argparse import Namespace
from pathlib import Path
from typing import NoReturn

from dpplan.cli.terminal import shown_progress
from dpplan.study import StudyPlan, run_study
from dpplan.study.catalogue import BUILT_IN
from dpplan.support.errors import InputError, suggest


class _Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does: it stops the workers, and undoes a half-made write."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def _plan(name: str) -> StudyPlan:
    if name in BUILT_IN:
        return StudyPlan.from_dict({"builtin": name})
    if not Path(name).exists():
        raise InputError(
            f'There is no study "{name}".{suggest(name, BUILT_IN)} Give paper, slides, newton or '
            "the path of a study file."
        )
    return StudyPlan.load(name)


def main(arguments: Namespace) -> None:
    plan, folder = _plan(arguments.study), arguments.output
    usual_handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        with shown_progress("Running the study") as progress:
            result = run_study(
                plan,
                output=folder,
                workers=arguments.workers,
                scheduler=arguments.scheduler,
                progress=progress,
            )
    except KeyboardInterrupt as stop:
        print("Stopped. The same command goes on from the cells that are done.", file=sys.stderr)
        if isinstance(stop, _Terminated):
            sys.exit(128 + signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
    if result.resumed:
        print(f"Resumed: {result.resumed:,} cells were already done.", file=sys.stderr)
    print(f"{result.describe()}\n\nWrote summary.csv, report.html and figures to {folder}")
