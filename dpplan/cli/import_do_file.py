"""dpplan import"""

import os
import textwrap
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import pandas as pd

from dpplan.cli.terminal import shown_progress
from dpplan.data.tables.load import fingerprint, load_table
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import shorten
from dpplan.importing.commands import LEAVES_DATA_ALONE
from dpplan.importing.do_file import import_do_file
from dpplan.importing.limits import MAX_DO_FILE_BYTES
from dpplan.plan.fields import MAX_N, MIN_N
from dpplan.profiles.loading import load_profile
from dpplan.profiles.profile import ServerProfile
from dpplan.project.editing import with_confidential_rows
from dpplan.project.plan import ProjectPlan
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress
from dpplan.support.saving import writing_to


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_DO_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Can't read the do-file {path}: {error.strerror}.") from None


def _is_same_file(one: Path, other: str | Path | None) -> bool:
    with suppress(OSError, ValueError):
        return other is not None and one.samefile(other)
    return False


def _source(table: Path | None, server: ServerProfile | None) -> TableSource:
    """Its file is named from the working folder. The server's own is read as the server says."""
    served = server.data if server else None
    if served and (table is None or _is_same_file(table, served.file)):
        return served
    if table is None:
        raise InputError("Name the synthetic table with --data. No server's profile gives one.")
    return TableSource.model_construct(file=str(table))


def _seen_from(folder: Path, source: TableSource) -> TableSource:
    if source.file is None:
        return source
    path = Path(source.file).parent.resolve() / Path(source.file).name
    with suppress(ValueError):  # on Windows, another drive has no relative path
        path = Path(os.path.relpath(path, folder.resolve()))
    return source.model_copy(update={"file": path.as_posix()})


def _entry(heading: str, detail: str = "") -> str:
    indent = " " * 6
    wrapped = textwrap.wrap(detail, 100, initial_indent=indent, subsequent_indent=indent)
    shown = "\n".join([f"  {shorten(heading, 98)}", *wrapped])
    return "".join(each if each.isprintable() or each == "\n" else " " for each in shown)


def _refusals(project: ProjectPlan, table: pd.DataFrame, progress: Progress) -> dict[str, str]:
    """By name, why an item is not planned. One that is refused only here keeps its plan."""
    refusals, simulator = {}, Simulator(table)
    for place, item in enumerate(project.items):
        progress(place / len(project.items))
        if item.not_planned:
            refusals[item.name] = item.not_planned
        elif isinstance(item.plan, RegressionPlan):
            try:
                simulator.check_releasable(item.plan)
            except InputError as error:
                refusals[item.name] = str(error)
    return refusals


def _account(project: ProjectPlan, refusals: dict[str, str]) -> str:
    passed_over = project.do_file.passed_over if project.do_file else ()
    sections = {
        "Planned": [
            _entry(f"{item.name}: {', '.join(item.plan.focus)}", item.command)
            for item in project.items
            if isinstance(item.plan, RegressionPlan) and item.name not in refusals
        ],
        "Not planned": [
            _entry(f"Line {item.line}: {item.command}", refusals[item.name])
            for item in project.items
            if item.name in refusals
        ],
        "Lines passed over": [
            _entry(f"Line {each.line}: {each.text}", each.reason)
            for each in passed_over
            if each.reason != LEAVES_DATA_ALONE
        ],
        "Lines passed over that leave the data alone": [
            _entry(f"Line {each.line}: {each.text}")
            for each in passed_over
            if each.reason == LEAVES_DATA_ALONE
        ],
    }
    return "\n\n".join(
        "\n".join([f"{title} ({len(entries)})", *entries])
        for title, entries in sections.items()
        if entries or title == "Planned"
    )


def main(arguments: Namespace) -> None:
    output: Path = arguments.output
    server = load_profile(arguments.server, Path()) if arguments.server else None
    source = _source(arguments.data, server)
    served = server.data.file if server and server.data else None
    for given in (arguments.do_file, source.file, arguments.server, served):
        if _is_same_file(output, given):
            raise InputError(f"Writing to {output} would overwrite {given}. Choose another name.")
    if output.suffix.lower() != ".toml":
        raise InputError(
            f"A project is a TOML file, so {output} can't hold it. End its name with .toml."
        )
    if arguments.n is not None and not (MIN_N <= arguments.n <= MAX_N and arguments.n % 1 == 0):
        raise InputError(f"--n {arguments.n:g} is not a whole number from {MIN_N} to {MAX_N:,}.")
    if arguments.data is not None and not arguments.data.exists():
        raise InputError(f"--data names {arguments.data}, and there is no such file.")
    content, table = _content(arguments.do_file), load_table(source, Path())
    if source.file is not None:
        stamp = fingerprint(Path(source.file).read_bytes())
        source = _seen_from(output.parent, source).model_copy(update={"fingerprint": stamp})
    with shown_progress("Reading") as progress:
        project = import_do_file(content, arguments.do_file.name, table, source, progress)
    if server is not None:
        data = server.data and _seen_from(output.parent, server.data)
        project = project.with_changes(
            {"server": server.model_copy(update={"data": data}).to_dict()}
        )
    if arguments.n is not None:
        project = with_confidential_rows(project, arguments.n)
    with writing_to(output):
        output.parent.mkdir(parents=True, exist_ok=True)
    project.save(output)
    with shown_progress("Checking") as progress:
        refusals = _refusals(project, table, progress)
    print(f"{_account(project, refusals)}\n\nWrote {output}")
