"""A project from a do-file, with one item for each estimation."""

import re
from collections.abc import Sequence

import pandas as pd

from dpplan.data.tables.corrections import corrected
from dpplan.data.tables.encoding import decoded
from dpplan.data.tables.source import TableSource
from dpplan.importing.blocks import Piece, tree_of
from dpplan.importing.commands import CommandFollower
from dpplan.importing.files import stem_of
from dpplan.importing.flow import DoFileWalker
from dpplan.importing.items import ItemMaker, item_names
from dpplan.importing.limits import (
    MAX_DO_FILE_BYTES,
    MAX_LINES,
    Allowance,
    OverLimitError,
    check_limit,
)
from dpplan.importing.macros import GAP
from dpplan.importing.session import StataSession
from dpplan.importing.statements import statements_in
from dpplan.plan.base import MAX_PLAN_BYTES
from dpplan.plan.fields import LONGEST_TEXT
from dpplan.project.plan import ProjectPlan
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, portion, silent, step

_SMALLER = "Split it, or keep only the models that you will ask for."
# The rest is room for a server's settings, and for a ledger.
_MOST_PROJECT_BYTES = MAX_PLAN_BYTES * 3 // 4
_READING_SHARE = 0.1


def _text(content: bytes, name: str) -> str:
    check_limit(len(content), MAX_DO_FILE_BYTES, "bytes")
    try:
        text = decoded(content, None)[0].rstrip("\x1a\0") if content else ""
    except InputError:
        text = "\0"
    if re.search(r"[\x00-\x08]|\A(?:%PDF|\{\\rtf|\{smcl\})", text):
        raise InputError(
            f"{name} is not a do-file: it isn't plain text, in Unicode or Windows-1252. Choose the "
            "file of Stata commands, whose name ends in .do."
        )
    text = GAP.sub("\ufffd", re.sub(r"\r{0,2}\n|\r", "\n", text)).replace("\ufeff", "")
    check_limit(text.rstrip().count("\n") + 1, MAX_LINES, "lines")
    return text


def _walked(
    tree: Sequence[Piece], table: pd.DataFrame, only_stem: str | None, progress: Progress
) -> tuple[StataSession, CommandFollower]:
    """A loop over a column's levels is left unresolved if it would put the file over a limit."""
    lists_levels = True
    while True:
        session = StataSession(table, Allowance(progress), lists_levels)
        follower = CommandFollower(session, only_stem)
        try:
            DoFileWalker(session, follower).walk(tree)
        except OverLimitError as error:
            if not session.has_listed_levels:
                raise OverLimitError(f"{error} (at line {session.statement.line})") from None
            lists_levels = False
        else:
            return session, follower


def _project(
    content: bytes, name: str, table: pd.DataFrame, source: TableSource, progress: Progress
) -> ProjectPlan:
    statements, surprises = statements_in(_text(content, name))
    tree, reading = tree_of(statements), portion(progress, 0, _READING_SHARE)
    session, follower = _walked(tree, table, None, reading)
    if (stem := stem_of(source.file or "")) and follower.files.meets_later(stem):
        session, follower = _walked(tree, table, stem, reading)
    if not (estimations := follower.estimations.found):
        hint = f" On line {surprises[0].line}: {surprises[0].reason}" if surprises else ""
        raise InputError(
            f"{name} has no estimation, such as regress or logit. Choose the do-file that fits "
            f"your models: the files that it calls are not opened.{hint}"
        )
    maker, checking = ItemMaker(session, source, statements), portion(progress, _READING_SHARE, 1)
    items = []
    for place, (each, label) in enumerate(zip(estimations, item_names(estimations), strict=True)):
        checking(place / len(estimations))
        items.append(maker.item(each, label, step(checking, place, len(estimations))))
    if (taken := follower.files.taken_for_table) and stem and taken[0] != stem:
        reason = "No file is opened. This one has another name, but is taken to be your table."
        session.note(*taken[1], reason, outranks=False)
    for surprise in surprises:
        session.note(*surprise)
    passed_over = [each._asdict() for each in sorted(session.passed_over.values())]
    record = {"name": name[-LONGEST_TEXT:], "passed_over": passed_over}
    project = ProjectPlan.from_dict({"kind": "project", "items": items, "do_file": record})
    size = len(project.to_toml().encode())
    check_limit(size, _MOST_PROJECT_BYTES, "bytes of steps and passed-over lines to save")
    progress(1.0)
    return project


def import_do_file(
    content: bytes,
    name: str,
    table: pd.DataFrame,
    source: TableSource,
    progress: Progress = silent,
) -> ProjectPlan:
    """`table` is the whole of the table that `source` names. `name` is only shown."""
    try:
        return _project(content, name, corrected(table, source), source, progress)
    except OverLimitError as error:
        raise InputError(f"{name} has {error}. {_SMALLER}") from None
