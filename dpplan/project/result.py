"""A project's shares, verdicts and totals, in figures and in words."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from dpplan.display.formatting import listing, percent, shorten
from dpplan.privacy.composition import remaining, remaining_gaussian
from dpplan.profiles.profile import OVER_BUDGET
from dpplan.project import allocation
from dpplan.project.guarantee import Guarantee, Spending, guarantee_of, names_of
from dpplan.project.items import Item
from dpplan.project.lines import NOT_PLANNED, BudgetLine, show_epsilon
from dpplan.project.plan import ProjectPlan
from dpplan.project.tables import answers_table, items_table, summary_of
from dpplan.project.totals import Totals
from dpplan.summaries.result import BriefVerdict

PRACTICE_NOTICE = (
    "A rehearsal is practice on synthetic data. It is not a way to publish confidential data: "
    "its noise can be reproduced, and so protects nobody."
)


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
        return [line for line in self.lines if line.entry is None and line.is_planned]

    @property
    def unplanned(self) -> list[BudgetLine]:
        return [line for line in self.lines if not line.is_planned]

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

    @cached_property
    def totals(self) -> Totals:
        return Totals(self.plan, self.waiting)

    @property
    def smallest_total(self) -> float | None:
        return self.totals.smallest

    @property
    def can_move_to_smallest_total(self) -> bool:
        return self.totals.can_move_to_smallest

    def at_smallest_total(self) -> ProjectPlan:
        return self.totals.at_smallest()

    def _on_totals(self) -> list[str]:
        """Sentences on what it would take for everything to pass, or else for the most."""
        totals, sentences = self.totals, []
        if totals.unreachable:
            sentences.append(
                f"No total is enough for {names_of(x.item for x in totals.unreachable)}."
            )
        elif totals.smallest is not None:
            which = "what is not yet rehearsed" if self.plan.ledger else "everything"
            which += " that is planned" * bool(self.unplanned and not self.plan.ledger)
            total = show_epsilon(totals.smallest)
            if self.plan.budget.release_epsilon is not None:
                total += f" for review and {show_epsilon(totals.smallest_release)} for release"
            sentences.append(f"{totals.how_split}, {which} would pass at a total of {total}.")
        if totals.cuts and (kept := totals.kept):
            first, *later = (line.item for line in totals.cuts)
            rest = "The other item" if len(kept) == 1 else f"The other {len(kept)}"
            sentences += [
                f'To fit in {self._limits()}, drop or simplify "{first.name}"'
                + (f" first, and then {names_of(later)}." if later else "."),
                f"{rest} would pass at {show_epsilon(totals.total_for(kept))}.",
            ]
        elif totals.smallest and totals.cost_of_refining and (limits := self._limits()):
            cost = show_epsilon(totals.cost_of_refining)
            does = "doesn't fit" if totals.cuts else "fits"
            sentences.append(f"Refining costs {cost}, which {does} in {limits}.")
        return sentences

    def _limits(self) -> str:
        """What the needs are held against."""
        budget, run = self.plan.budget, self.totals.first_run
        limits = [] if run else [f"a total of {show_epsilon(budget.epsilon)}"]
        if run and run.server.budget.epsilon:
            left = show_epsilon(run.server.budget.left_to_refine)
            limits.append(f"the {left} that the server leaves after its first run")
        if budget.release_epsilon is not None:
            limits.append(f"the release budget of {show_epsilon(budget.release_epsilon)}")
        return listing(limits)

    @cached_property
    def verdict(self) -> BriefVerdict:
        replaced = {line.item.rerun_of for line in self.lines if line.status != "deleted"}
        live = [
            line
            for line in self.lines
            if line.item.name not in replaced and line.status not in ("deleted", NOT_PLANNED)
        ]
        unplanned = self.unplanned
        if unplanned and not live:
            text = f"{unplanned[0].item.name}: {unplanned[0].verdict.text}"
            return BriefVerdict("nothing can be planned", text, "bad")
        if not live:
            return BriefVerdict("nothing to judge", "Add a regression or a statistic.", "neutral")
        failing = [line.item.name for line in live if not line.verdict.passes]
        total = show_epsilon(self.plan.budget.epsilon)
        passing = (
            f"{len(live) - len(failing)} of {len(live)} {'planned ' * bool(unplanned)}items pass"
        )
        if len(live) == 1:
            passing = f"the one item {'fails' if failing else 'passes'}"
        text = f"At a total ε of {total}, {passing}."
        if unplanned:
            text += f" {len(unplanned)} more {'is' if len(unplanned) == 1 else 'are'} not planned."
        overrun = self.totals.first_run.overrun(self.epsilons) if self.totals.first_run else ""
        text = " ".join(filter(None, [text, overrun, *self._on_totals()]))
        text += "".join(f" {words}" for words in _statuses([line.item for line in live]))
        if failing:
            return BriefVerdict("not everything passes", text, "caution")
        caveats = dict.fromkeys(caveat for line in live for caveat in line.verdict.caveats)
        caveats |= {OVER_BUDGET: None} if overrun else {}
        if unplanned:
            return BriefVerdict("not everything is planned", text, "caution")
        return BriefVerdict.passing(text, list(caveats), "everything passes")

    @cached_property
    def guarantee(self) -> Guarantee:
        """Of all that is spent or allocated. A deleted answer was seen, so it counts."""
        funded = [line for line in self.lines if line.epsilon]
        spendings = [Spending(line.item, line.epsilon, line.background.unit) for line in funded]
        return guarantee_of(spendings, self.plan.budget.delta)

    def facts(self) -> list[tuple[str, str]]:
        budget = self.plan.budget
        separate = budget.release_epsilon is not None and not self.totals.first_run
        facts = [
            ("Review budget" if separate else "Total ε", show_epsilon(budget.epsilon)),
            ("Spent or allocated", show_epsilon(self.cost)),
            ("Remains", show_epsilon(self.remains())),
        ]
        if self.smallest_total is not None:
            facts.append(("Smallest total", show_epsilon(self.smallest_total)))
        if (server := self.plan.server) and (server.budget.epsilon or 0) > budget.epsilon:
            facts.append(("The server's budget", show_epsilon(server.budget.epsilon or 0)))
        if budget.release_epsilon is not None:
            left = max(round(budget.release_epsilon - self.plan.released, 9), 0)
            facts.append(("Left to release", show_epsilon(left)))
        return facts

    @property
    def cautions(self) -> list[str]:
        """For wherever its figures appear without the verdict."""
        return _statuses([x.item for x in self.lines if x.status not in ("deleted", NOT_PLANNED)])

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

    def _size_notes(self) -> list[str]:
        """A synthetic file's size is seldom the confidential table's."""
        plans = [line.item.plan for line in self.waiting if line.item.line is not None]
        if not any(
            plan and plan.data and not (plan.n or plan.data.confidential_rows) for plan in plans
        ):
            return []
        return [
            "The confidential table is taken to have as many rows as this file. If it has more, "
            "give their number: the ε needed depends heavily on it."
        ]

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
        if any(line.background.key_terms for line in self.waiting):
            notes.append(
                "A model's verdict and need are for its key coefficient alone. Its other terms may "
                "be noisier, and its verdict in full names any whose intervals are invalid."
            )
        if self.totals.first_run and self.waiting:
            notes += self.totals.first_run.notes(self.epsilons)
        notes += self._size_notes()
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
        return summary_of(self.lines, self.totals.cuts)

    def table(self) -> pd.DataFrame:
        """The main figures, as text."""
        return items_table(self.plan, self.lines, self.totals.cuts)

    def explanation(self, line: BudgetLine) -> str:
        reason = line.need.reason if line.need and line.enough is None else ""
        simpler = line.simplification if line in self.totals.cuts else ""
        return " ".join(
            filter(
                None,
                [
                    line.verdict.text,
                    reason * (reason.lower() not in line.verdict.text.lower()),
                    simpler,
                ],
            )
        )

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
        if (do_file := self.plan.do_file) and do_file.passed_over:
            text += ["", f"Passed over in {do_file.name}:"]
            text += [
                f"Line {x.line}: {shorten(x.text, 60)} ({x.reason})" for x in do_file.passed_over
            ]
        if self.plan.ledger:
            text += ["", PRACTICE_NOTICE]
        return "\n".join(text).rstrip()
