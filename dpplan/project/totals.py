"""The least at which all of a project passes, and what to cut if that is too much."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dpplan.plan.fields import MAX_EPSILON
from dpplan.privacy.composition import fits
from dpplan.project import allocation
from dpplan.project.allocation import Epsilons
from dpplan.project.first_run import FirstRun
from dpplan.project.lines import BudgetLine
from dpplan.project.plan import ProjectPlan


@dataclass(frozen=True)
class Totals:
    plan: ProjectPlan
    waiting: Sequence[BudgetLine]

    @property
    def unreachable(self) -> list[BudgetLine]:
        return [line for line in self.waiting if line.item.name not in self._needs]

    @cached_property
    def first_run(self) -> FirstRun | None:
        """Where the server runs a job at a set ε, and then again with whatever is asked for."""
        server = self.plan.server
        if server is None or server.budget.job_epsilon is None:
            return None
        return FirstRun(server, self.plan, self.waiting)

    @property
    def how_split(self) -> str:
        """To start a sentence on the smallest total."""
        if not self.plan.has_fixed_split:
            return "Split by target"
        if self.first_run and self.first_run.refined(self._needs):
            return "With each refined to its need"
        return "As the server splits it"

    @property
    def cost_of_refining(self) -> float:
        """Of bringing every item that can pass to its need, after any first run."""
        return self.first_run.cost_of_refining(self._needs) if self.first_run else 0.0

    @cached_property
    def _needs(self) -> Epsilons:
        run = self.first_run
        needs = {x.item.name: run.enough_for(x) if run else x.enough for x in self.waiting}
        return {name: need for name, need in needs.items() if need is not None}

    @cached_property
    def _weights(self) -> Mapping[str, float]:
        """Of the items whose shares rise only together. Empty where each can have its own."""
        if self.first_run or not self.plan.has_fixed_split:
            return {}
        counts = {line.item.name: line.background.statistics for line in self.waiting}
        # A lock that fails is lifted, and its item then shares like the rest.
        free = [x.item for x in self.waiting if x.item.epsilon is None or not x.verdict.passes]
        return allocation.weights_of(self.plan.budget.split, free, counts)

    def _shares(self, names: Iterable[str]) -> Epsilons:
        """The least at which these items all pass."""
        needs = {name: self._needs[name] for name in names}
        tied = {name: weight for name, weight in self._weights.items() if name in needs}
        level = max((needs[name] / weight for name, weight in tied.items()), default=0.0)
        return needs | {name: level * weight for name, weight in tied.items()}

    def total_for(self, names: Iterable[str]) -> float:
        shares = self._shares(names)
        total = allocation.total_for(self.plan, shares)
        if (run := self.first_run) is None:
            return total
        return max(total, run.cost) if run.refined(shares) or self.plan.budget.reserve else run.cost

    def _release_for(self, names: Iterable[str]) -> float:
        return allocation.round_up(allocation.cost_to_release(self.plan, self._shares(names)))

    @cached_property
    def smallest(self) -> float | None:
        """At which every waiting item passes. None if some item never does."""
        return None if self.unreachable or not self.waiting else self.total_for(self._needs)

    @property
    def smallest_release(self) -> float:
        return self._release_for(self._needs)

    def _server_allows(self, names: Collection[str]) -> bool:
        most = self.plan.server.budget.epsilon if self.plan.server else None
        run = self.first_run
        return fits(self.total_for(names), most or math.inf) and (
            run is None or run.can_refine(self._shares(names))
        )

    def _fit(self, names: Collection[str]) -> bool:
        """Where a job can be refined, the project's own total is no limit."""
        budget = self.plan.budget
        if budget.release_epsilon and not fits(self._release_for(names), budget.release_epsilon):
            return False
        if self.first_run:
            return self._server_allows(names)
        return fits(self.total_for(names), budget.epsilon)

    @cached_property
    def cuts(self) -> list[BudgetLine]:
        """What to drop or simplify, in order: what never passes, and then what costs most."""

        def cost(line: BudgetLine) -> float:
            name = line.item.name
            return self._needs[name] / self._weights.get(name, 1) + line.item.bounds_epsilon

        kept = sorted((line for line in self.waiting if line.item.name in self._needs), key=cost)
        cuts: list[BudgetLine] = []
        while kept and not self._fit([line.item.name for line in kept]):
            cuts.append(kept.pop())
        # Dropping an item saves nothing if another subgroup costs as much.
        for line in cuts[-2::-1]:
            if self._fit([each.item.name for each in (*kept, line)]):
                kept.append(line)
                cuts.remove(line)
        return [*self.unreachable, *cuts]

    @property
    def kept(self) -> list[str]:
        return [line.item.name for line in self.waiting if line not in self.cuts]

    @property
    def can_move_to_smallest(self) -> bool:
        server, total = self.plan.server, self.smallest or 0
        if self.plan.ledger or not 0 < total <= MAX_EPSILON:
            return False
        release = server and server.budget.release_epsilon
        can_release = not release or self.smallest_release <= release
        return can_release and self._server_allows(self._needs)

    def at_smallest(self) -> ProjectPlan:
        """The project at that total, with each item at its need. Locks that fail are lifted."""
        lines, items = {line.item.name: line for line in self.waiting}, self.plan.to_dict()["items"]
        for values in items:
            if (line := lines.get(values["name"])) is None:
                continue
            if self.plan.has_fixed_split and self.first_run:
                values["epsilon"] = self._needs[line.item.name]
            elif not line.verdict.passes:
                values.pop("epsilon", None)
        changes = {"items": items, "budget.epsilon": self.smallest}
        if not self.plan.has_fixed_split:
            changes["budget.split"] = "target"
        if (
            self.plan.budget.release_epsilon
            and ("budget", "release_epsilon") not in self.plan.fixed
        ):
            changes["budget.release_epsilon"] = self.smallest_release
        return self.plan.with_changes(changes)
