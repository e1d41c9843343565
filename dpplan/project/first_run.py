"""A server's first run of a job, at a set ε, and what it costs to refine its answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dpplan.display.formatting import counted, number
from dpplan.privacy.composition import fits
from dpplan.privacy.observed import STATISTICS_A_TERM
from dpplan.profiles.profile import ServerProfile
from dpplan.project.allocation import Epsilons, allocate, shares_of
from dpplan.project.lines import BudgetLine, show_epsilon
from dpplan.project.plan import ProjectPlan


@dataclass(frozen=True)
class FirstRun:
    """Whatever gets more ε than in this run pays its whole new ε."""

    server: ServerProfile
    plan: ProjectPlan
    waiting: Sequence[BudgetLine]

    @property
    def cost(self) -> float:
        return self.server.budget.first_run

    @cached_property
    def shares(self) -> Epsilons:
        """Empty where the applicant chooses the split, or the ledger stands for this run."""
        if self.plan.ledger or not self.plan.has_fixed_split:
            return {}
        items = tuple(line.item.model_copy(update={"epsilon": None}) for line in self.waiting)
        budget = self.plan.budget.model_copy(update={"epsilon": self.cost, "reserve": 0})
        job = self.plan.model_copy(update={"items": items, "budget": budget})
        return allocate(job, {}, {x.item.name: x.background.statistics for x in self.waiting})

    def enough_for(self, line: BudgetLine) -> float | None:
        """An item has its share of this run, however little it needs."""
        share = self.shares.get(line.item.name, 0)
        if line.verdict.passes and line.epsilon <= share:
            return share
        return line.enough and max(line.enough, share)

    def refined(self, epsilons: Epsilons) -> Epsilons:
        """Those that take a second run."""
        plan = self.plan
        if not self.shares and fits(plan.cost(shares_of(plan, epsilons), submissions=1), self.cost):
            return {}
        return {name: x for name, x in epsilons.items() if x > self.shares.get(name, 0)}

    def cost_of_refining(self, epsilons: Epsilons) -> float:
        """Before the second run's fee. A ledger that this run could be is taken to be it."""
        plan = self.plan
        cost = plan.cost(shares_of(plan, self.refined(epsilons)), submissions=0)
        return cost - plan.spent * fits(plan.spent, self.cost)

    def can_refine(self, epsilons: Epsilons) -> bool:
        return fits(self.cost_of_refining(epsilons), self.server.budget.left_to_refine)

    def overrun(self, epsilons: Epsilons) -> str:
        """A sentence if too little is left for these shares, or else nothing."""
        if self.can_refine(epsilons):
            return ""
        return self.server.shortfall(self.cost_of_refining(epsilons))

    def _on_key_coefficients(self) -> list[str]:
        wanted = {x.item.name: self.enough_for(x) or 0 for x in self.waiting}
        refined = self.refined(wanted)
        keyed = [x for x in self.waiting if x.item.name in refined and x.background.key_terms]
        if not keyed:
            return []
        whole = sum(refined[line.item.name] for line in keyed)
        alone = STATISTICS_A_TERM * sum(
            refined[x.item.name] * x.background.key_coefficients / x.background.statistics
            for x in keyed
        )
        return [
            f"For {counted(len(keyed), 'model')} that would pass with more, refining only the key "
            f"coefficient's four statistics costs ε = {number(alone)}, and not {number(whole)}. "
            "The other terms then keep the first run's noise."
        ]

    def notes(self, epsilons: Epsilons) -> list[str]:
        budget = self.server.budget
        note = f"The server first runs a job at ε = {show_epsilon(budget.job_epsilon or 0)}"
        notes = [f"{note}. Another ε takes a second run, which is paid for in full."]
        if self.plan.budget.split == "statistics":
            count = sum(line.background.statistics for line in self.waiting)
            notes = [
                f"{note}, split evenly over its {count:,} statistics. You can then refine any of "
                "them, and pay its whole new ε.",
                *self._on_key_coefficients(),
            ]
        if self.refined(epsilons) and not self.plan.ledger:
            second = self.cost_of_refining(epsilons) + self.plan.budget.submission_epsilon
            in_all = show_epsilon(self.cost + second)
            notes.append(f"The first run and refining to these shares cost ε = {in_all} in all.")
        return notes
