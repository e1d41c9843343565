"""Assesses and rehearses projects, and remembers what it learnt about each item."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from dpplan.population.planning_tables import Given, PlanningTables
from dpplan.profiles.profile import NotTaken
from dpplan.project import editing
from dpplan.project.allocation import Epsilons, allocate, why_unfunded
from dpplan.project.appraisers import (
    Appraiser,
    Background,
    RegressionAppraiser,
    StatisticAppraiser,
    TableAppraiser,
)
from dpplan.project.items import Item
from dpplan.project.lines import NOT_PLANNED, BudgetLine
from dpplan.project.overlap import Footprint, check_disjoint
from dpplan.project.plan import ProjectPlan
from dpplan.project.result import ProjectResult
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.result import BriefVerdict
from dpplan.summaries.simulator import Need
from dpplan.support.errors import InputError
from dpplan.support.memo import WORKINGS, Memo
from dpplan.support.progress import Progress, portion, silent, step


@contextmanager
def _about(item: Item) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f'The item "{item.name}" can\'t be run. {error}') from None


class Workbench:
    """`tables` must give the same table for the same source every time."""

    def __init__(self, tables: Given = lambda source: None) -> None:
        self._tables = PlanningTables(lambda source: None if source.example else tables(source), 3)
        self._simulators: Memo[Simulator] = Memo(3)
        self._appraisers: Memo[Appraiser] = Memo(6, pool=WORKINGS)
        self._verdicts: Memo[BriefVerdict] = Memo(1000)
        self._needs: Memo[Need] = Memo(1000)
        self._backgrounds: Memo[Background] = Memo(1000)

    def assess(self, project: ProjectPlan, progress: Progress = silent) -> ProjectResult:
        planned, refusals = self._planned(project, portion(progress, 0, 0.3))
        # A rehearsed item's need says what a rerun would take.
        live = [*(entry.item for entry in project.ledger if not entry.deleted), *planned.items]
        needs = self._find_needs(project, live, portion(progress, 0.3, 0.85))
        epsilons = self._allocate(planned, needs)
        lines = []
        judging = portion(progress, 0.85, 1)
        for index, item in enumerate(project.all_items):
            entry = project.ledger[index] if index < len(project.ledger) else None
            epsilon = entry.share[1] if entry else epsilons.get(item.name, 0.0)
            if item.name in refusals:
                verdict, known = BriefVerdict(NOT_PLANNED, refusals[item.name], "bad"), Background()
            elif entry and entry.deleted:
                verdict = BriefVerdict("deleted", "What it spent is not refunded.", "neutral")
                known = Background(unit=entry.unit or item.stated_unit)
            elif epsilon:
                own = step(judging, index, len(project.all_items))
                verdict = self._verdict(project, item, epsilon, own)
                known = self._background(project, item)
            else:
                verdict = BriefVerdict("no budget", why_unfunded(planned, epsilons, item), "bad")
                known = self._background(project, item)
            lines.append(BudgetLine(item, entry, epsilon, verdict, needs.get(item.name), known))
        return ProjectResult(project, tuple(lines))

    def _planned(
        self, project: ProjectPlan, progress: Progress
    ) -> tuple[ProjectPlan, dict[str, str]]:
        """The project without the items that can't be planned, and by name, why each can't."""
        refusals = {}
        for index, item in enumerate(project.items):
            progress(index / len(project.items))
            if reason := item.not_planned or self._refusal(project, item, progress, index):
                refusals[item.name] = reason
        items = tuple(item for item in project.items if item.name not in refusals)
        planned = project.model_copy(update={"items": items})
        self._check_disjoint(planned)
        return planned, refusals

    def _refusal(self, project: ProjectPlan, item: Item, progress: Progress, index: int) -> str:
        """One estimation of a do-file must not hold up the others. A missing table holds up all."""
        if item.table and project.server and not project.server.takes("tables"):
            return str(project.server.refusal("a table of counts that names no columns"))
        with _about(item):
            if item.plan and item.plan.data:
                self._frame(project, item.plan)
            try:
                self._known_of(project, item)
            except InputError as error:
                progress(index / len(project.items))  # raises if it was the work that was stopped
                if isinstance(error, NotTaken) or item.line is not None:
                    return str(error)
                raise
        return ""

    def _allocate(self, planned: ProjectPlan, needs: Mapping[str, Need]) -> Epsilons:
        counts = {item.name: self._background(planned, item).statistics for item in planned.items}
        return allocate(planned, {name: need.epsilon for name, need in needs.items()}, counts)

    def rehearse(
        self, project: ProjectPlan, names: Collection[str], progress: Progress = silent
    ) -> ProjectPlan:
        """The project after one noisy release of each named item, at its present share."""
        items = [project.items[editing.position(project, name)] for name in dict.fromkeys(names)]
        planned, refusals = self._planned(project, portion(progress, 0, 0.2))
        if refused := [item.name for item in items if item.name in refusals]:
            raise InputError(f'"{refused[0]}" is not planned. {refusals[refused[0]]}')
        aimed = planned.items if project.budget.split == "target" else ()
        epsilons = self._allocate(
            planned, self._find_needs(project, aimed, portion(progress, 0.2, 0.5))
        )
        answers = {}
        for index, item in enumerate(items):
            if item.name not in epsilons:
                raise InputError(f'That would overspend: no budget is left for "{item.name}".')
            # Every line of the ledger has noise of its own.
            stream = np.random.default_rng([project.seed, len(project.ledger) + index])
            own = step(portion(progress, 0.5, 1), index, len(items))
            with _about(item):
                answers[item.name] = self._appraiser(project, item).draw(
                    epsilons[item.name], int(stream.integers(2**53)), own
                )
        units = {item.name: self._background(project, item).unit for item in items}
        return editing.record(project, {name: epsilons[name] for name in answers}, answers, units)

    def _find_needs(
        self, project: ProjectPlan, items: Sequence[Item], progress: Progress
    ) -> dict[str, Need]:
        def need(item: Item, own: Progress) -> Need:
            own(0.0)
            with _about(item):
                key = self._key(project, item)
                return self._needs.get(key, lambda: self._appraiser(project, item).need(own))

        return {
            item.name: need(item, step(progress, i, len(items))) for i, item in enumerate(items)
        }

    def _verdict(
        self, project: ProjectPlan, item: Item, epsilon: float, progress: Progress
    ) -> BriefVerdict:
        progress(0.0)
        with _about(item):
            return self._verdicts.get(
                (self._key(project, item), epsilon),
                lambda: self._appraiser(project, item).verdict(epsilon, progress),
            )

    def _background(self, project: ProjectPlan, item: Item) -> Background:
        with _about(item):
            return self._known_of(project, item)

    def _known_of(self, project: ProjectPlan, item: Item) -> Background:
        return self._backgrounds.get(
            self._key(project, item), lambda: self._appraiser(project, item).background()
        )

    @staticmethod
    def _key(project: ProjectPlan, item: Item) -> Hashable:
        delta = project.budget.delta if item.privacy.uses_delta else None
        return item.model_dump_json(include={"plan", "table"}), delta, project.folder

    def _frame(self, project: ProjectPlan, plan: RegressionPlan | StatisticPlan) -> pd.DataFrame:
        assert plan.data is not None
        return self._tables.get(
            plan.data,
            project.folder,
            lambda names: [*plan.columns_used(names), *project.columns_used(names)],
        )

    def _appraiser(self, project: ProjectPlan, item: Item) -> Appraiser:
        def build() -> Appraiser:
            if item.plan is None:
                assert item.table is not None
                return TableAppraiser(item.table)
            plan = item.plan.with_changes({"privacy.delta": project.budget.delta})
            frame = self._frame(project, plan) if plan.data else None
            if not isinstance(plan, RegressionPlan):
                return StatisticAppraiser(plan, frame)
            columns = () if frame is None else tuple(frame.columns)
            table = plan.data.reading() if plan.data else None, project.folder, columns
            return RegressionAppraiser(plan, self._simulators.get(table, lambda: Simulator(frame)))

        return self._appraisers.get(self._key(project, item), build)

    def _check_disjoint(self, project: ProjectPlan) -> None:
        footprints = []
        for item in project.all_items:
            if item.costs_only_its_subgroup and item.plan and item.plan.data:
                has_a_unit = item.may_protect_a_unit and bool(self._background(project, item).unit)
                with _about(item):
                    frame = self._frame(project, item.plan)
                    footprints.append(Footprint.of(item, frame, has_a_unit))
        check_disjoint(footprints, project.folder)


def run_project(
    plan: ProjectPlan, *, data: pd.DataFrame | None = None, progress: Progress = silent
) -> ProjectResult:
    return Workbench(lambda source: data).assess(plan, progress)
