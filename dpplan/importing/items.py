"""A do-file's estimations as a project's items, each checked on the table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dpplan.data.formula.design import Design, build_design
from dpplan.data.formula.values import names_of
from dpplan.data.steps.applying import prepared
from dpplan.data.steps.lines import StepError
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import shorten
from dpplan.importing.dataset import steps_behind
from dpplan.importing.estimations import Estimation
from dpplan.importing.key_coefficient import key_coefficient
from dpplan.importing.session import StataSession
from dpplan.importing.statements import Statement
from dpplan.regression.plan import RegressionPlan
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress


def item_names(estimations: Sequence[Estimation]) -> list[str]:
    stored = Counter(each.name for each in estimations)
    names, seen = [], Counter[str]()
    for each in estimations:
        label = shorten(" ".join((each.name or each.summary).split()), 60)
        place = "" if each.name and stored[each.name] == 1 else f"line {each.line}"
        seen[key := f"{label} {place}"] += 1
        place = ", ".join(filter(None, [place, f"no. {seen[key]}" * (seen[key] > 1)]))
        names.append(f"{label} ({place})" if place else label)
    return names


class ItemMaker:
    def __init__(
        self, session: StataSession, source: TableSource, typed: Sequence[Statement]
    ) -> None:
        self._session, self._where = session, source.where
        self._source = source.model_dump(
            mode="json", exclude_none=True, include=set(TableSource.model_fields)
        )
        self._typed = dict(typed)
        self._prepared = "", session.table  # models in a row often share their steps

    def _frame(self, steps: list[tuple[int, str]]) -> pd.DataFrame:
        text = "\n".join(step for _, step in steps)
        if text != self._prepared[0]:
            try:
                self._prepared = text, prepared(self._session.table, text)
            except StepError as error:
                line = next(line for line, step in steps if step.split() == error.typed.split())
                doubt = self._session.note(line, self._typed[line], error.cause)
                raise InputError(doubt.in_full) from None
        return self._prepared[1]

    def _with_follow_ups(
        self, estimation: Estimation, frame: pd.DataFrame, progress: Progress
    ) -> tuple[str, Design]:
        """A line that can't be read is passed over, and the model stands without it."""
        formula = "\n".join([estimation.model, *estimation.follow_ups])
        try:
            return formula, build_design(frame, formula, self._where)
        except InputError:
            if not estimation.follow_ups:
                raise
        formula = estimation.model
        design = build_design(frame, formula, self._where)
        for place, (text, statement) in enumerate(estimation.follow_ups.items()):
            progress(place / len(estimation.follow_ups))
            try:
                design = build_design(frame, f"{formula}\n{text}", self._where)
                formula += f"\n{text}"
            except InputError as error:
                self._session.note(*statement, str(error))
        return formula, design

    def _plan(self, estimation: Estimation, progress: Progress) -> dict[str, Any]:
        steps = steps_behind(estimation.needs, names_of(self._session.table))
        formula, design = self._with_follow_ups(estimation, self._frame(steps), progress)
        data = self._source | {"formula": formula, "steps": self._prepared[0]}
        plan = {"kind": "regression", "focus": [key_coefficient(design)], "data": data}
        RegressionPlan.from_dict(plan)
        return plan

    def item(self, estimation: Estimation, name: str, progress: Progress) -> dict[str, Any]:
        item = {"name": name, "line": estimation.line, "command": estimation.command}
        if estimation.not_planned:
            return item | {"not_planned": estimation.not_planned}
        try:
            return item | {"plan": self._plan(estimation, progress)}
        except InputError as error:
            for statement in estimation.follow_ups.values():
                self._session.note(*statement, "It is not about a model that is planned.")
            return item | {"not_planned": str(error)}
