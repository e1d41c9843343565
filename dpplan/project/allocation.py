"""Splits what is left of a budget between the items that wait for it."""

import math
from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from dpplan.plan.fields import MIN_EPSILON
from dpplan.privacy.composition import fits
from dpplan.profiles.profile import Split
from dpplan.project.items import Item
from dpplan.project.plan import ProjectPlan

# The ε of each item's noise, by its name. An item that gets nothing is left out.
Epsilons = dict[str, float]

# The most that the rounding of shares leaves over, as a share of the total.
DUST = 1e-6
_BISECTIONS = 42  # of a range of e^28, which leaves less than the shares' eighth digit


def _rounded(value: float, digits: int, rounding: str) -> float:
    return float(Context(digits, rounding).create_decimal(f"{value:.12g}"))


def shares_of(project: ProjectPlan, epsilons: Mapping[str, float]) -> list[tuple[Item, float]]:
    return [(item, epsilons[item.name]) for item in project.items if item.name in epsilons]


def cost_to_release(project: ProjectPlan, epsilons: Mapping[str, float]) -> float:
    """Of releasing everything, where a rerun takes the place of the run before it."""
    replaced = {item.rerun_of for item in project.items}
    replaced |= {entry.item.rerun_of for entry in project.ledger if not entry.deleted}
    unreleased = [
        entry.share
        for entry in project.ledger
        if not (entry.released or entry.deleted or entry.item.name in replaced)
    ]
    return project.release_cost([*unreleased, *shares_of(project, epsilons)])


def _fits(project: ProjectPlan, epsilons: Epsilons) -> bool:
    limit = project.budget.release_epsilon
    if limit is not None and not fits(cost_to_release(project, epsilons), limit):
        return False
    return not project.overrun(shares_of(project, epsilons))


def _least(project: ProjectPlan) -> float:
    return max(MIN_EPSILON, DUST * project.budget.epsilon)


def _extend(project: ProjectPlan, fixed: Epsilons, asks: Epsilons, most: float) -> Epsilons:
    """`fixed`, with the asks times the largest factor, up to `most`, that fits."""
    # An item whose bounds alone don't fit must not leave the others with nothing.
    admitted: Epsilons = {}
    for name in asks:
        if _fits(project, fixed | admitted | {name: _least(project)}):
            admitted[name] = MIN_EPSILON
    if not admitted:
        return fixed

    def scaled(factor: float) -> Epsilons:
        return fixed | {
            name: max(_rounded(factor * asks[name], 8, ROUND_FLOOR), MIN_EPSILON)
            for name in admitted
        }

    largest = max(asks[name] for name in admitted)
    low, high = MIN_EPSILON / largest, min(most, project.budget.epsilon / largest)
    if _fits(project, scaled(high)):
        return scaled(high)
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _fits(project, scaled(middle)) else (low, middle)
    return scaled(low)


def weights_of(split: Split, items: Iterable[Item], statistics: Mapping[str, int]) -> Epsilons:
    """What each item's share is in proportion to, unless the split is by target."""
    if split == "statistics":
        return {item.name: statistics[item.name] for item in items}
    return {item.name: item.weight if split == "weight" else 1.0 for item in items}


def allocate(
    project: ProjectPlan, needs: Mapping[str, float | None], statistics: Mapping[str, int] = {}
) -> Epsilons:
    """Locked shares and private bounds are paid first, and the rest is split.

    By target, no item gets more than it needs; where that doesn't fit, all are cut in proportion.
    Items that no ε can satisfy then share whatever is left.
    """
    locked = {item.name: item.epsilon for item in project.items if item.epsilon is not None}
    free = [item for item in project.items if item.epsilon is None]
    if project.budget.split != "target":
        return _extend(
            project, locked, weights_of(project.budget.split, free, statistics), math.inf
        )
    asks = {item.name: need for item in free if (need := needs[item.name]) is not None}
    met = _extend(project, locked, asks, 1.0)
    # An item that got nothing, as its bounds don't fit, is no sign that the budget is used up.
    if any(met[name] < ask * (1 - 1e-7) for name, ask in asks.items() if name in met):
        return met
    return _extend(project, met, {i.name: 1.0 for i in free if i.name not in asks}, math.inf)


def why_unfunded(project: ProjectPlan, epsilons: Epsilons, item: Item) -> str:
    """What stops `item` from having even the least share beside `epsilons`."""
    budget, trial = project.budget, epsilons | {item.name: _least(project)}
    shares = shares_of(project, trial)
    costs = []
    if item.bounds_epsilon:
        costs.append(f"its bounds, which alone cost ε = {item.bounds_epsilon:g}")
    if budget.submission_epsilon and not epsilons:
        costs.append(f"another batch's fee of ε = {budget.submission_epsilon:g}")
    unpaid = ", and ".join(costs)
    if not fits(project.cost(shares, submissions=1), budget.epsilon):
        return f"Too little is left for {unpaid}." if costs else "Nothing is left for this item."
    if project.overrun(shares):
        held = "held back, and only reruns may draw on that."
        return (
            f"Too little is left for {unpaid}. The rest is {held}"
            if costs
            else (f"What remains is {held}")
        )
    if not _fits(project, trial):
        bounds = f" Its bounds alone cost ε = {item.bounds_epsilon:g}." * bool(item.bounds_epsilon)
        return f"The release budget has no room for this item.{bounds}"
    return "Split by target, it waits until the other items have all that they need."


def round_up(epsilon: float) -> float:
    return _rounded(epsilon, 4, ROUND_CEILING)


def total_for(project: ProjectPlan, epsilons: Mapping[str, float]) -> float:
    """The smallest total that pays for these shares, the ledger and the reserve."""
    shares = shares_of(project, epsilons)
    total = project.cost(shares, submissions=bool(shares))
    if any(not item.rerun_of for item, _ in shares):
        first_runs = project.cost(shares, submissions=1, reruns=False)
        total = max(total, first_runs / (1 - project.budget.reserve))
    return round_up(total)
