"""A project's shares, verdicts and totals, in figures and in words."""

import math
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from dpplan.display.formatting import MISSING, listing, number, percent
from dpplan.plan.fields import MAX_EPSILON
from dpplan.privacy.composition import remaining, remaining_gaussian
from dpplan.project import allocation
from dpplan.project.appraisers import Background
from dpplan.project.guarantee import Guarantee, Spending, guarantee_of, names_of
from dpplan.project.items import Item
from dpplan.project.plan import Answer, Entry, ProjectPlan
from dpplan.summaries.result import BriefVerdict
from dpplan.summaries.simulator import Need

PRACTICE_NOTICE = (
    "A rehearsal is practice on synthetic data. It is not a way to publish confidential data: "
    "its noise can be reproduced, and so protects nobody."
)

_COLUMNS = (
    *("name", "kind", "mechanism", "status", "partition", "subgroup", "weight", "epsilon"),
    *("bounds_epsilon", "total_epsilon", "needs_epsilon", "verdict", "passes", "caveats"),
    "unit",
)


def show_epsilon(value: float) -> str:
    return number(value, 4)


@dataclass(frozen=True)
class BudgetLine:
    """An item at its share. A rehearsed one has an `entry`, and a deleted one no `need`."""

    item: Item
    entry: Entry | None
    epsilon: float
    verdict: BriefVerdict
    need: Need | None
    background: Background

    @property
    def status(self) -> str:
        if self.entry is None:
            return "planned" if self.item.epsilon is None else "locked"
        if self.entry.released:
            return "released"
        return "deleted" if self.entry.deleted else "rehearsed"

    @property
    def protects(self) -> str:
        if not self.item.is_formally_private:
            return "No guarantee"
        return f"Each {self.background.unit or 'row'}"

    @property
    def bounds_epsilon(self) -> float:
        return self.item.bounds_epsilon if self.epsilon else 0.0

    @property
    def enough(self) -> float | None:
        """The ε that a waiting item needs to pass: its lock, if that passes."""
        if self.item.epsilon is not None and self.verdict.passes:
            return self.epsilon
        return self.need.epsilon if self.need else None

    @property
    def needs(self) -> str:
        if self.need is None:
            return MISSING
        return self.with_bounds(self.need.epsilon) if self.need.epsilon else "No ε is enough"

    def with_bounds(self, epsilon: float | None) -> str:
        if not epsilon:
            return MISSING
        bounds = self.item.bounds_epsilon
        return show_epsilon(epsilon) + (f" + {show_epsilon(bounds)} for bounds" if bounds else "")


def _subgroup_notes(lines: list[BudgetLine]) -> list[str]:
    """On items in subgroups that may protect more than a row."""
    notes = []
    in_full = [line for line in lines if not line.item.costs_only_its_subgroup]
    if people := [line.item for line in in_full if line.background.unit]:
        notes.append(
            f"Subgroups save nothing for {names_of(people)}, since one person can have rows in "
            "two, as with years. If nobody can, say so for each item (in a plan file, with "
            "whole_units = true)."
        )
    if clustered := [line.item for line in in_full if not line.background.unit]:
        notes.append(
            f"Subgroups save nothing for {names_of(clustered)}, since clusters can become the "
            'privacy unit. State that it is the row (in a plan file, with unit = "row").'
        )
    if vouched := [x.item for x in lines if x.item.whole_units and x.background.unit]:
        notes.append(
            f"The cost of {names_of(vouched)} rests on your word that no person has rows in two "
            "subgroups. The planning data can't prove that of the confidential data."
        )
    return notes


def _statuses(items: list[Item]) -> list[str]:
    """On each mechanism that no server runs, with the items that rest on it."""
    sentences = []
    for status in filter(None, dict.fromkeys(item.mechanism_status for item in items)):
        own = [item for item in items if item.mechanism_status == status]
        sentences.append(f"{status} That concerns {names_of(own)}.")
    return sentences


@dataclass(frozen=True)
class ProjectResult:
    plan: ProjectPlan
    lines: tuple[BudgetLine, ...]

    @property
    def waiting(self) -> list[BudgetLine]:
        return [line for line in self.lines if line.entry is None]

    @property
    def epsilons(self) -> dict[str, float]:
        return {line.item.name: line.epsilon for line in self.waiting if line.epsilon}

    @cached_property
    def cost(self) -> float:
        """Of the ledger and of every waiting item at its share, composed."""
        shares = allocation.shares_of(self.plan, self.epsilons)
        return self.plan.cost(shares, submissions=bool(shares))

    def remains(self, gaussian: bool = False) -> float:
        """The largest further item that fits, the reserve included."""
        budget, shares = self.plan.budget, allocation.shares_of(self.plan, self.epsilons)
        charges = self.plan.charges(shares, submissions=bool(shares))
        if remaining(charges, budget.epsilon, budget.delta) < allocation.DUST * budget.epsilon:
            return 0.0
        largest = remaining_gaussian if gaussian else remaining
        return largest(charges, budget.epsilon, budget.delta)

    @property
    def unreachable(self) -> list[BudgetLine]:
        return [line for line in self.waiting if line.enough is None]

    @property
    def _enough(self) -> dict[str, float]:
        return {line.item.name: line.enough for line in self.waiting if line.enough is not None}

    @cached_property
    def smallest_total(self) -> float | None:
        """At which every waiting item passes, split by target. None if some item never does."""
        if self.unreachable or not self.waiting:
            return None
        return allocation.total_for(self.plan, self._enough)

    @property
    def can_move_to_smallest_total(self) -> bool:
        return not self.plan.ledger and 0 < (self.smallest_total or 0) <= MAX_EPSILON

    def at_smallest_total(self) -> ProjectPlan:
        """The project split by target at that total. Locks that fail are lifted."""
        items = self.plan.to_dict()["items"]
        for values, line in zip(items, self.waiting, strict=True):
            if not line.verdict.passes:
                values.pop("epsilon", None)
        changes = {"items": items, "budget.split": "target", "budget.epsilon": self.smallest_total}
        if self.plan.budget.release_epsilon is not None:
            changes["budget.release_epsilon"] = self._smallest_release
        return self.plan.with_changes(changes)

    @property
    def _smallest_release(self) -> float:
        return allocation.round_up(allocation.cost_to_release(self.plan, self._enough))

    @cached_property
    def verdict(self) -> BriefVerdict:
        replaced = {line.item.rerun_of for line in self.lines if line.status != "deleted"}
        live = [
            line
            for line in self.lines
            if line.item.name not in replaced and not (line.entry and line.entry.deleted)
        ]
        if not live:
            return BriefVerdict("nothing to judge", "Add a regression or a statistic.", "neutral")
        failing = [line.item.name for line in live if not line.verdict.passes]
        total = show_epsilon(self.plan.budget.epsilon)
        passing = f"{len(live) - len(failing)} of {len(live)} items pass"
        if len(live) == 1:
            passing = f"the one item {'fails' if failing else 'passes'}"
        text = f"At a total ε of {total}, {passing}."
        if self.unreachable:
            names = names_of(line.item for line in self.unreachable)
            text += f" No total is enough for {names}."
        elif self.smallest_total is not None:
            which = "what is not yet rehearsed" if self.plan.ledger else "everything"
            text += (
                f" Split by target, {which} would pass at a total of "
                f"{show_epsilon(self.smallest_total)}"
            )
            if self.plan.budget.release_epsilon is not None:
                text += f" for review and {show_epsilon(self._smallest_release)} for release"
            text += "."
        text += "".join(f" {words}" for words in _statuses([line.item for line in live]))
        if failing:
            return BriefVerdict("not everything passes", text, "caution")
        caveats = dict.fromkeys(caveat for line in live for caveat in line.verdict.caveats)
        return BriefVerdict.passing(text, list(caveats), "everything passes")

    @cached_property
    def guarantee(self) -> Guarantee:
        """Of all that is spent or allocated. A deleted answer was seen, so it counts."""
        funded = [line for line in self.lines if line.epsilon]
        spendings = [Spending(line.item, line.epsilon, line.background.unit) for line in funded]
        return guarantee_of(spendings, self.plan.budget.delta)

    def facts(self) -> list[tuple[str, str]]:
        budget = self.plan.budget
        separate = budget.release_epsilon is not None
        facts = [
            ("Review budget" if separate else "Total ε", show_epsilon(budget.epsilon)),
            ("Spent or allocated", show_epsilon(self.cost)),
            ("Remains", show_epsilon(self.remains())),
        ]
        if self.smallest_total is not None:
            facts.append(("Smallest total", show_epsilon(self.smallest_total)))
        if budget.release_epsilon is not None:
            left = max(round(budget.release_epsilon - self.plan.released, 9), 0)
            facts.append(("Left to release", show_epsilon(left)))
        return facts

    @property
    def cautions(self) -> list[str]:
        """For wherever its figures appear without the verdict."""
        return _statuses([line.item for line in self.lines if line.status != "deleted"])

    @cached_property
    def request(self) -> ProjectPlan:
        """The project with each share locked, and each item's limits and levels spelt out."""
        values = self.plan.to_dict()
        items = [*(entry["item"] for entry in values["ledger"]), *values["items"]]
        for item, line in zip(items, self.lines, strict=True):
            if line.background.request is not None:
                item["plan"] = line.background.request.to_dict()
            if line.epsilon:
                item["epsilon"] = line.epsilon
        return ProjectPlan.from_dict(values, folder=self.plan.folder)

    @property
    def file_notes(self) -> list[str]:
        """Each table's notes once, however many items use it."""
        notes = [
            f"{line.item.plan.data.file or line.item.plan.data.example or 'The table'}: {note}"
            for line in self.lines
            if line.item.plan and line.item.plan.data
            for note in line.background.file.notes
        ]
        return list(dict.fromkeys(notes))

    def _reserve_note(self) -> str:
        budget, left = self.plan.budget, self.remains()
        reserve = budget.epsilon * budget.reserve
        share = f"{percent(budget.reserve)} of the total, ε = {show_epsilon(reserve)},"
        purpose = "held back for reruns or later analysts"
        if left >= reserve - allocation.DUST * budget.epsilon:
            return f"{share} is {purpose}. What remains includes it."
        if not left:
            return f"{share} was {purpose}. All of it is now spent or allocated."
        return (
            f"{share} was {purpose}. Of that, {show_epsilon(reserve - left)} is now spent or "
            f"allocated, and {show_epsilon(left)} remains."
        )

    @property
    def notes(self) -> list[str]:
        budget, notes = self.plan.budget, self.file_notes
        funded = [line for line in self.lines if line.epsilon]
        notes += _subgroup_notes([line for line in funded if line.item.subgroup])
        if self.plan.ledger:
            notes.append(f"Rehearsals have spent ε = {show_epsilon(self.plan.spent)}.")
        if budget.reserve:
            notes.append(self._reserve_note())
        if budget.submission_epsilon:
            notes.append(f"Each batch also costs ε = {show_epsilon(budget.submission_epsilon)}.")
        gaussian = sum(line.item.privacy.cost(1, budget.delta).precision > 0 for line in funded)
        added = sum(line.epsilon + line.bounds_epsilon for line in funded)
        fees = budget.submission_epsilon * (self.plan.batches + bool(self.epsilons))
        composed = self.cost - fees
        if added - composed > 1e-4 * self.cost:
            reasons = ["Gaussian items compose exactly"] * (gaussian > 1)
            if any(line.item.costs_only_its_subgroup for line in funded):
                reasons.append("disjoint subgroups cost their maximum")
            notes.append(
                f"The shares add up to {show_epsilon(added)} but cost {show_epsilon(composed)}, "
                f"because {listing(reasons)}."
            )
        if gaussian and (further := self.remains(gaussian=True)):
            notes.append(f"A further Gaussian item could have ε = {show_epsilon(further)}.")
        if budget.release_epsilon is not None:
            cost = allocation.cost_to_release(self.plan, self.epsilons)
            notes.append(
                f"Releasing everything would take ε = {show_epsilon(cost)} of the release budget "
                f"of {show_epsilon(budget.release_epsilon)}. Shares are held to both budgets."
            )
        return notes

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row an item. `epsilon` and `needs_epsilon` are for its noise, before any bounds."""
        rows = [
            (
                *(line.item.name, line.item.kind, line.item.privacy.mechanism, line.status),
                *(line.item.partition, line.item.subgroup, line.item.weight, line.epsilon),
                *(line.bounds_epsilon, line.epsilon + line.bounds_epsilon),
                line.need.epsilon if line.need else None,
                *(line.verdict.outcome, line.verdict.passes, "; ".join(line.verdict.caveats)),
                line.background.unit or "row",
            )
            for line in self.lines
        ]
        return pd.DataFrame(rows, columns=list(_COLUMNS)).astype({"needs_epsilon": float})

    def table(self) -> pd.DataFrame:
        """The main figures, as text."""
        rows = [
            (
                line.item.name,
                line.item.subgroup or MISSING,
                line.protects,
                line.status.capitalize(),
                number(line.item.weight) if line.status == "planned" else MISSING,
                line.with_bounds(line.epsilon),
                line.needs,
                line.verdict.label.rstrip("."),
            )
            for line in self.lines
        ]
        headings = ["Item", "Subgroup", "Protects", "Status", "Weight", "ε given", "ε needed"]
        unused = ["Weight"] * (self.plan.budget.split != "weight")
        unused += ["Subgroup"] * (not any(line.item.subgroup for line in self.lines))
        unused += ["Protects"] * (not any(line.background.unit for line in self.lines))
        return pd.DataFrame(rows, columns=[*headings, "Verdict"]).drop(columns=unused)

    def explanation(self, line: BudgetLine) -> str:
        reason = line.need.reason if line.need and line.enough is None else ""
        return line.verdict.text + (f" {reason}" if reason not in line.verdict.text else "")

    def describe(self) -> str:
        text = [self.plan.title or "Project budget", f"{self.verdict.label} {self.verdict.text}"]
        if self.lines:
            text += ["", self.table().to_string(index=False)]
        text += ["", *(f"{name}: {value}" for name, value in self.facts())]
        text += [*filter(None, [str(self.guarantee)]), *self.notes, ""]
        text += [f"{line.item.name}: {self.explanation(line)}" for line in self.lines]
        for entry in self.plan.ledger:
            if entry.answers:
                text += ["", f"Rehearsed: {entry.item.name}"]
                text.append(answers_table(entry).to_string(index=False))
        if self.plan.ledger:
            text += ["", PRACTICE_NOTICE]
        return "\n".join(text).rstrip()


def _answer_cells(answer: Answer) -> tuple[str, str]:
    """The estimate and its interval, to the decimal place of the width's third figure."""
    if answer.estimate is None:
        return "No answer", MISSING
    if answer.low is None or answer.high is None:
        return number(answer.estimate, 6), MISSING
    width = answer.high - answer.low
    decimals = max(2 - math.floor(math.log10(width)), 0) if 1e-6 < width < 1e12 else None
    estimate, low, high = (
        number(value, 12) if decimals is None else f"{value:z,.{decimals}f}"
        for value in (answer.estimate, answer.low, answer.high)
    )
    return estimate, f"{low} to {high}"


def answers_table(entry: Entry) -> pd.DataFrame:
    rows = [(answer.term, *_answer_cells(answer)) for answer in entry.answers]
    return pd.DataFrame(rows, columns=["Term", "Private estimate", "Interval"])
