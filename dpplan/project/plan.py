"""The plan of a project: its budget, the items still to run, and the ledger of those run."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import model_validator

from dpplan.display.formatting import number
from dpplan.plan.base import Section, changed
from dpplan.plan.fields import MAX_EPSILON, Delta, Epsilon, Flag, Seed, Text, between, whole
from dpplan.privacy.composition import Charge, Cost, fits, total_epsilon
from dpplan.profiles.loading import profile_of
from dpplan.profiles.profile import ServerProfile, Split
from dpplan.profiles.serving import Fixed, ServedPlan, Values
from dpplan.project.items import Item, LineNumber, LongText
from dpplan.regression.plan import RegressionPlan
from dpplan.summaries.plan import StatisticPlan
from dpplan.support.errors import InputError

MAX_ITEMS = 200
MAX_PARTITIONS = 4

Figure = Annotated[float, between(-1e300, 1e300)]
# Items, each with the ε of its noise.
Shares = Iterable[tuple[Item, float]]


class ProjectBudget(Section):
    """With `release_epsilon`, `epsilon` is the review budget."""

    epsilon: Epsilon = 10.0
    delta: Delta = 1e-7
    reserve: Annotated[float, between(0, 0.99)] = 0.0
    split: Split = "even"
    release_epsilon: Epsilon | None = None
    submission_epsilon: Annotated[float, between(0, MAX_EPSILON)] = 0.0

    @property
    def usable(self) -> float:
        """What first runs may spend. Reruns may also draw on the reserve."""
        return self.epsilon * (1 - self.reserve)


class Answer(Section):
    """One number of a rehearsed release. A release that failed has no estimate."""

    term: Text
    estimate: Figure | None = None
    low: Figure | None = None
    high: Figure | None = None


class Entry(Section):
    """An item that has been rehearsed, locked at the ε it spent."""

    batch: Annotated[int, whole(1, MAX_ITEMS)]
    released: Flag = False
    deleted: Flag = False
    unit: Text | None = None  # that it protected, if not the row. Once deleted, it reads no table
    answers: tuple[Answer, ...] = ()
    item: Item

    @model_validator(mode="after")
    def _has_its_cost(self) -> Self:
        if self.item.epsilon is None:
            raise ValueError(f'The ledger\'s item "{self.item.name}" needs the epsilon it spent.')
        return self

    @property
    def share(self) -> tuple[Item, float]:
        assert self.item.epsilon is not None
        return self.item, self.item.epsilon

    def may_become(self, later: "Entry") -> bool:
        """An entry can only be released, or have its answers deleted."""
        return (
            (later.item, later.batch, later.unit) == (self.item, self.batch, self.unit)
            and later.answers == (() if later.deleted else self.answers)
            and later.deleted >= self.deleted
            and later.released >= self.released
        )


class PassedOver(Section):
    line: LineNumber
    text: LongText
    reason: LongText


class DoFileRecord(Section):
    """The do-file that the items came from, and the lines of it that were not followed."""

    name: Text
    passed_over: tuple[PassedOver, ...] = ()


_KINDS: dict[Any, type[ServedPlan]] = {"regression": RegressionPlan, "statistic": StatisticPlan}


def _with_item_plans(
    values: Values, change: Callable[[type[ServedPlan], Values], Values]
) -> Values:
    """What has the wrong shape stays as it is, for validation to refuse."""

    def walk(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(walk, value))
        if isinstance(value, Section):
            value = value.model_dump(mode="json", exclude_none=True)
        if not isinstance(value, dict):
            return value
        if kind := _KINDS.get(str(value.get("kind"))):
            return change(kind, value)
        return value | {key: walk(value[key]) for key in value.keys() & {"item", "plan"}}

    return values | {key: walk(values[key]) for key in values.keys() & {"items", "ledger"}}


class ProjectPlan(ServedPlan):
    """No valid project overspends, and `with_changes` gives nothing back."""

    kind: Literal["project"] = "project"
    seed: Seed = 0
    budget: ProjectBudget = ProjectBudget()
    items: tuple[Item, ...] = ()
    ledger: tuple[Entry, ...] = ()
    do_file: DoFileRecord | None = None

    EPSILON_KEY: ClassVar = ("budget", "epsilon")

    @classmethod
    def fixed_by(cls, server: ServerProfile, values: Values) -> Fixed:
        rules = server.budget.model_dump(exclude={"epsilon", "job_epsilon"})
        rules["delta"] = server.settings.get("delta")
        return {("budget", key): value for key, value in rules.items() if value is not None}

    @classmethod
    def first_epsilon(cls, server: ServerProfile, usual: float) -> float:
        budget = server.budget
        return budget.first_run if budget.job_epsilon else budget.epsilon or usual

    @classmethod
    def moved(cls, values: Values, server: ServerProfile | None) -> Values:
        if values.get("ledger"):
            raise InputError(
                "The server is fixed once a rehearsal has spent from the budget. To try another, "
                "start a new project from these items."
            )
        earlier = {"server": values["server"]} if values.get("server") else {}
        values = _with_item_plans(values, lambda kind, plan: kind.moved(earlier | plan, server))
        return super().moved(values, server)

    @classmethod
    def on_servers_table(cls, values: Values, server: ServerProfile) -> Values:
        return _with_item_plans(values, lambda kind, plan: kind.on_servers_table(plan, server))

    @model_validator(mode="before")
    @classmethod
    def _items_are_for_its_server(cls, values: Values) -> Values:
        values = cls._completed(values, ProjectBudget().epsilon)
        if (server := profile_of(values.get("server"))) is None:
            return values
        return _with_item_plans(values, lambda kind, plan: kind.moved(plan, server))

    @model_validator(mode="after")
    def _keeps_to_the_server(self) -> Self:
        most = self.server.budget.epsilon if self.server else None
        if most is not None and not fits(self.budget.epsilon, most):
            raise ValueError(
                f"budget.epsilon = {self.budget.epsilon:g} is not allowed: this server gives an "
                f"applicant {most:g}. Lower it, or plan for no server."
            )
        return self

    def to_dict(self) -> Values:
        """The server is held once, and not in each item."""
        values = super().to_dict()
        if self.server is None:
            return values
        return _with_item_plans(values, lambda kind, plan: changed(plan, {"server": None}))

    @property
    def has_fixed_split(self) -> bool:
        """Whether its server sets each share by a rule that ignores the item's need."""
        return self.server is not None and self.server.budget.split not in (None, "target")

    @property
    def all_items(self) -> tuple[Item, ...]:
        return (*(entry.item for entry in self.ledger), *self.items)

    def columns_used(self, names: Sequence[str]) -> set[str]:
        """Of a table's columns, those that its items name."""
        used: set[str] = set()
        for item in self.all_items:
            with suppress(InputError):  # an item on another table
                used.update(item.plan.columns_used(names) if item.plan else ())
        return used

    @property
    def holds_answers_from_a_file(self) -> bool:
        return any(e.answers and e.item.plan and e.item.plan.uses_own_table for e in self.ledger)

    @property
    def batches(self) -> int:
        return max((entry.batch for entry in self.ledger), default=0)

    @property
    def spent(self) -> float:
        return self.cost([], submissions=0)

    @property
    def released(self) -> float:
        return self.release_cost([])

    def charges(self, shares: Shares, submissions: int, reruns: bool = True) -> list[Charge]:
        """The ledger's charges, with those of `shares` and of further `submissions`."""
        every = [*(entry.share for entry in self.ledger), *shares]
        fees = Cost(self.budget.submission_epsilon * (self.batches + submissions))
        own = [i.charge(e, self.budget.delta) for i, e in every if reruns or not i.rerun_of]
        return [Charge(fees), *own]

    def cost(self, shares: Shares, submissions: int, reruns: bool = True) -> float:
        return total_epsilon(self.charges(shares, submissions, reruns), self.budget.delta)

    def release_cost(self, shares: Shares) -> float:
        every = [*(entry.share for entry in self.ledger if entry.released), *shares]
        delta = self.budget.delta
        return total_epsilon((item.charge(epsilon, delta) for item, epsilon in every), delta)

    def overrun(self, shares: Shares) -> str:
        """Why one more batch, of `shares`, doesn't fit in the budget; or nothing if it does."""
        shares, budget = list(shares), self.budget
        cost = self.cost(shares, submissions=bool(shares))
        if not fits(cost, budget.epsilon):
            return f"ε = {number(cost, 6)}, over the total of {number(budget.epsilon, 6)}"
        # Fees count against the reserve only when a first run is submitted.
        if any(not item.rerun_of for item, _ in shares):
            cost = self.cost(shares, submissions=1, reruns=False)
            if not fits(cost, budget.usable):
                limit = number(budget.usable, 6)
                return f"ε = {number(cost, 6)}, over the {limit} that is not held back"
        return ""

    @model_validator(mode="after")
    def _items_are_distinct(self) -> Self:
        if len(self.all_items) > MAX_ITEMS:
            raise ValueError(f"A project may have at most {MAX_ITEMS} items, its ledger included.")
        for name, count in Counter(item.name for item in self.all_items).items():
            if count > 1:
                raise ValueError(f'Two items are named "{name}". Rename one.')
        if len({item.partition.casefold() for item in self.all_items} - {""}) > MAX_PARTITIONS:
            raise ValueError(f"A project may have at most {MAX_PARTITIONS} partitions.")
        rehearsed = {entry.item.name for entry in self.ledger}
        for item in self.all_items:
            if item.rerun_of and item.rerun_of not in rehearsed - {item.name}:
                raise ValueError(
                    f'"{item.name}" is a rerun of "{item.rerun_of}", which is not in the ledger.'
                )
        return self

    @model_validator(mode="after")
    def _nothing_overspends(self) -> Self:
        if overrun := self.overrun([]):
            raise ValueError(f"The ledger has spent {overrun}.")
        if overrun := self.overrun((i, i.epsilon) for i in self.items if i.epsilon is not None):
            spent = " with what is spent" if self.ledger else ""
            raise ValueError(
                f"That would overspend: the locked items{spent} come to {overrun}. "
                "Lower a locked ε, or unlock an item."
            )
        limit = self.budget.release_epsilon
        if limit is None and any(entry.released for entry in self.ledger):
            raise ValueError("Only a project with a release budget can release an item.")
        if limit is not None and not fits(self.released, limit):
            raise ValueError(
                f"That would overspend: the released items come to ε = {number(self.released, 6)}, "
                f"over the release budget of {number(limit, 6)}."
            )
        return self

    def keeps_ledger_of(self, earlier: "ProjectPlan") -> bool:
        """Whether all that `earlier` spent, released and deleted still stands here."""
        return len(self.ledger) >= len(earlier.ledger) and all(
            map(Entry.may_become, earlier.ledger, self.ledger)
        )

    def with_changes(self, changes: Mapping[Any, Any]) -> Self:
        later = super().with_changes(changes)
        if not self.ledger:
            return later
        movable = {"reserve", "split"}
        if later.budget.model_dump(exclude=movable) != self.budget.model_dump(exclude=movable):
            raise InputError(
                "The budget is fixed once a rehearsal has spent from it. To try another, start "
                "a new project from these items."
            )
        if not later.keeps_ledger_of(self):
            raise InputError(
                "A rehearsed item is frozen, and what it spent is never refunded. Rerun it to "
                "try other settings."
            )
        return later
