"""What a project's releases guarantee together, and to whom."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from dpplan.display.formatting import listing, number
from dpplan.privacy.composition import Charge, Cost, total_epsilon, unit_in_words
from dpplan.project.items import Item


class Spending(NamedTuple):
    item: Item
    epsilon: float
    unit: str  # the column of its privacy unit, or empty for the row


class Guarantee(NamedTuple):
    text: str
    warning: str = ""  # in a few words, unless the project's ε holds for every item's own unit

    def __str__(self) -> str:
        return f"{self.warning} {self.text}".strip()


def names_of(items: Iterable[Item]) -> str:
    return listing([f'"{item.name}"' for item in items])


def _whom(unit: str) -> str:
    return unit_in_words(unit) if unit else "one row"


def _level(charges: Sequence[Charge], delta: float) -> str:
    epsilon = f"ε = {number(total_epsilon(charges, delta), 4)}"
    uses_delta = any(charge.cost.precision for charge in charges)
    return f"{epsilon} and δ = {delta:g}" if uses_delta else epsilon


def _charges(spendings: Iterable[Spending], delta: float) -> list[Charge]:
    return [each.item.charge(each.epsilon, delta) for each in spendings]


def _charge_to_a_row(spending: Spending, delta: float) -> Charge:
    """To change one of a unit's rows is to remove the unit and add another, which doubles Δ."""
    charge, steps = spending.item.charge(spending.epsilon, delta), 2 if spending.unit else 1
    return replace(charge, cost=Cost(steps * charge.cost.pure, steps**2 * charge.cost.precision))


def guarantee_of(spendings: Sequence[Spending], delta: float) -> Guarantee:
    if not spendings:
        return Guarantee("")
    if informal := [each.item for each in spendings if not each.item.is_formally_private]:
        text = f"{names_of(informal)}. The total is then bookkeeping, and no guarantee."
        return Guarantee(text, "Not formally private:")
    by_unit: dict[str, list[Spending]] = defaultdict(list)
    for each in spendings:
        by_unit[each.unit].append(each)
    if len(by_unit) == 1:
        level, whom = _level(_charges(spendings, delta), delta), _whom(spendings[0].unit)
        return Guarantee(
            f"Together, the items guarantee differential privacy at {level}, for adding or "
            f"removing {whom}."
        )
    apart = [
        f"{names_of(each.item for each in own)} would protect {_whom(unit)} at "
        f"{_level(_charges(own, delta), delta)}"
        for unit, own in by_unit.items()
    ]
    for_a_row = _level([_charge_to_a_row(each, delta) for each in spendings], delta)
    return Guarantee(
        f"The items protect different units. Released apart from the rest, {'; '.join(apart)}. "
        f"Together they guarantee differential privacy only for one row, at {for_a_row}: changing "
        "one of a person's rows counts as removing the person and adding another. To protect a "
        "person, give every item the same unit. Only a regression on a table can have one.",
        "The total is no guarantee.",
    )
