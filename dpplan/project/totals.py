"""The least at which all of a project passes, and what to cut if that is too much."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dpplan.plan.fields import MAX_EPSILON
from dpplan.privacy.composition import fits
from dpplan.project import allocation
from dpplan.project.allocation import Epsilons
from dpplan.project.lines import BudgetLine
from dpplan.project.plan import ProjectPlan


@dataclass(frozen=True)
class Totals:
    plan: ProjectPlan
    waiting: Sequence[BudgetLine]

    @property
    def unreachable(self) -> list[BudgetLine]:
        return [line for line in self.waiting if line.enough is None]

    @property
    def can_refine(self) -> bool:
        """Whether the server runs a job again, with whatever ε is asked for each part of it."""
        return self.plan.server is not None and self.plan.server.budget.job_epsilon is not None

    @property
    def _has_fixed_split(self) -> bool:
        return ("budget", "split") in self.plan.fixed and self.plan.budget.split != "target"

    @property
    def how_split(self) -> str:
        """To start a sentence on the smallest total."""
        if not self._has_fixed_split:
            return "Split by target"
        return "With each refined to its need" if self.can_refine else "As the server splits it"

    @property
    def servers_limit(self) -> float | None:
        """The most that refining can reach."""
        return self.plan.server.budget.largest_job if self.plan.server and self.can_refine else None

    @property
    def limit(self) -> float:
        """The total that the needs are held against."""
        return self.servers_limit or self.plan.budget.epsilon

    @cached_property
    def _needs(self) -> Epsilons:
        return {line.item.name: line.enough for line in self.waiting if line.enough is not None}

    @cached_property
    def _weights(self) -> Mapping[str, float]:
        """Of the items whose shares rise only together. Empty where each can have its own."""
        if self.can_refine or not self._has_fixed_split:
            return {}
        counts = {line.item.name: line.background.statistics for line in self.waiting}
        free = [line.item for line in self.waiting if line.item.epsilon is None]
        return allocation.weights_of(self.plan.budget.split, free, counts)

    def _shares(self, names: Iterable[str]) -> Epsilons:
        """The least at which these items all pass."""
        needs = {name: self._needs[name] for name in names}
        tied = {name: weight for name, weight in self._weights.items() if name in needs}
        level = max((needs[name] / weight for name, weight in tied.items()), default=0.0)
        return needs | {name: level * weight for name, weight in tied.items()}

    def total_for(self, names: Iterable[str]) -> float:
        return allocation.total_for(self.plan, self._shares(names))

    def _release_for(self, names: Iterable[str]) -> float:
        return allocation.round_up(allocation.cost_to_release(self.plan, self._shares(names)))

    @cached_property
    def smallest(self) -> float | None:
        """At which every waiting item passes. None if some item never does."""
        return None if self.unreachable or not self.waiting else self.total_for(self._needs)

    @property
    def smallest_release(self) -> float:
        return self._release_for(self._needs)

    def _fit(self, names: Iterable[str]) -> bool:
        release = self.plan.budget.release_epsilon
        return fits(self.total_for(names), self.limit) and (
            release is None or fits(self._release_for(names), release)
        )

    @cached_property
    def cuts(self) -> list[BudgetLine]:
        """What to drop or simplify, in order: what never passes, and then what costs most."""

        def cost(line: BudgetLine) -> float:
            name = line.item.name
            return self._needs[name] / self._weights.get(name, 1) + line.item.bounds_epsilon

        kept = sorted((line for line in self.waiting if line.enough is not None), key=cost)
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
        return not self.plan.overrun_at(total) and (not release or self.smallest_release <= release)

    def at_smallest(self) -> ProjectPlan:
        """The project at that total, with each item at its need. Locks that fail are lifted."""
        lines, items = {line.item.name: line for line in self.waiting}, self.plan.to_dict()["items"]
        for values in items:
            if (line := lines.get(values["name"])) is None:
                continue
            if self._has_fixed_split and self.can_refine:
                values["epsilon"] = line.enough
            elif not line.verdict.passes:
                values.pop("epsilon", None)
        changes = {"items": items, "budget.epsilon": self.smallest}
        if not self._has_fixed_split:
            changes["budget.split"] = "target"
        if (
            self.plan.budget.release_epsilon
            and ("budget", "release_epsilon") not in self.plan.fixed
        ):
            changes["budget.release_epsilon"] = self.smallest_release
        return self.plan.with_changes(changes)
