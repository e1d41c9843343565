"""The dpplan command: its arguments, and its exit status."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from dpplan.support.errors import InputError
from dpplan.support.version import __version__

_CLOSED_PIPE = 141  # what a shell reports for any other command that SIGPIPE ends


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="dpplan", description="A power calculator for differential privacy."
    )
    parser.add_argument("--version", action="version", version=f"dpplan {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    serve = commands.add_parser("serve", help="start the dashboard (the default)")
    serve.add_argument(
        "--host",
        nargs="?",
        default="127.0.0.1",
        const="0.0.0.0",
        help="open the dashboard to a room, on this address or else on all of this machine's",
    )
    serve.add_argument("--port", type=int, help="by default 8501, or the next free one")
    serve.add_argument("--no-browser", action="store_true", help="don't open a browser")
    serve.add_argument("--allow-uploads", action="store_true", help="when shared: accept files")
    serve.add_argument(
        "--public-name",
        action="append",
        default=[],
        metavar="NAME",
        help="the name that visitors type, if not this machine's own, as behind a proxy",
    )
    serve.add_argument(
        "--profile", metavar="FILE", help="plan only for this server: its profile, or a built-in"
    )

    run = commands.add_parser("run", help="print a plan's verdict and table")
    run.add_argument("plan", type=Path)
    run.add_argument("--csv", action="store_true", help="print only the table, as CSV")
    run.add_argument(
        "--audit",
        action="store_true",
        help="for cell suppression: print the confidential audit, as CSV, in place of the table",
    )
    run.add_argument(
        "--against",
        type=Path,
        metavar="FILE",
        help="judge the plan's request on this other table, taken as the whole population",
    )

    advise = commands.add_parser("advise", help="rank the changes that would lower the ε needed")
    advise.add_argument("plan", type=Path)
    advise.add_argument("--json", action="store_true", help="print the remedies as JSON")

    solve = commands.add_parser("solve", help="find the smallest ε, n or effect that works")
    solve.add_argument("plan", type=Path)
    solve.add_argument("--for", dest="unknown", required=True, choices=["epsilon", "n", "effect"])
    solve.add_argument("--term", help="the one term that must meet the target")
    target = solve.add_mutually_exclusive_group()
    target.add_argument("--power", type=float, help="aim at this power, such as 0.8")
    target.add_argument("--ess-share", type=float, help="aim at this ESS over n, such as 0.5")
    target.add_argument("--ci-ratio", type=float, help="aim at this CI ratio, such as 1.25")
    target.add_argument("--verdict", action="store_true", help="aim at a passing verdict")
    solve.add_argument("--json", action="store_true", help="print the answer as JSON")

    report = commands.add_parser("report", help="write a plan's report")
    report.add_argument("plan", type=Path)
    report.add_argument("-o", "--output", type=Path, required=True, help="a .pdf or .html file")

    do_file = commands.add_parser("import", help="make a project from a Stata do-file")
    do_file.add_argument("do_file", type=Path, metavar="FILE.do")
    do_file.add_argument("--data", type=Path, metavar="TABLE", help="the synthetic table it uses")
    do_file.add_argument("-o", "--output", type=Path, required=True, help="the project's file")
    do_file.add_argument("--server", help="paper, urban-v2 or a profile's file")
    do_file.add_argument("--n", type=float, help="the rows of the confidential table")
    do_file.set_defaults(module="import_do_file")

    export = commands.add_parser("export", help="write the R script for Urban's server")
    export.add_argument("plan", type=Path)
    export.add_argument("-o", "--output", type=Path, required=True, help="an .R file")

    study = commands.add_parser("study", help="run a grid of plans")
    study.add_argument("study", help="paper, slides, newton or a study file")
    study.add_argument("-o", "--output", type=Path, required=True, help="the folder for results")
    study.add_argument("--workers", type=int, help="local processes; by default one a core")
    study.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    return parser


def _imported_for_good(name: str) -> ModuleType:
    """Modules last as long as the process, so a search of them for garbage is time lost."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # Python searches once more as it exits


def _run(words: list[str], owns_process: bool) -> int:
    try:
        arguments = _parser().parse_args(words)
        module = getattr(arguments, "module", arguments.command)  # "import" can't name one
        load = _imported_for_good if owns_process else importlib.import_module
        load(f"dpplan.cli.{module}").main(arguments)
    except InputError as error:
        print(f"dpplan: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        if sys.stdout:  # None if it was closed from the start
            sys.stdout.flush()
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "serve")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # Windows' default can't write ε
    if argv is None:
        # The simulations use one thread, and idle ones would spin while the imports go on.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return _run(words, owns_process=argv is None)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would meet the same error again as it exits.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return _CLOSED_PIPE
