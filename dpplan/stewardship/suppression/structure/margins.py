"""Which of a table's dimensions are summed, and under which labels."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dpplan.display.formatting import listing
from dpplan.stewardship.suppression.structure.axes import (
    Parents,
    Texts,
    adds_up,
    named_total,
    stated_parents,
    subtotals,
)
from dpplan.stewardship.suppression.structure.derived import refuse_derived, refuse_sizes_in
from dpplan.stewardship.suppression.structure.sheet import Sheet
from dpplan.stewardship.valuation.values import TOTAL
from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

MAX_COMBINATIONS = 2_000_000


@dataclass
class Summing:
    """How one dimension adds up."""

    total: str | None
    parents: Parents
    added: set[str] = field(default_factory=set)  # sums that have no row in the file


def check_combinations(name: str, count: float) -> None:
    if count > MAX_COMBINATIONS:
        raise InputError(
            f'The labels of "{name}" make {count:,.0f} combinations, and at most '
            f"{MAX_COMBINATIONS:,} are allowed. If one column's labels lie within another's, as "
            'counties do in states, give them in one column with a column "parent".'
        )


def _slices(name: str, labels: dict[str, Texts], values: Floats) -> dict[str, dict[str, Floats]]:
    """For each dimension, each label's figures over the other dimensions."""
    coded = {dimension: pd.factorize(own) for dimension, own in labels.items()}
    slices = {}
    for dimension, (own, names) in coded.items():
        rest = np.zeros_like(own)
        for other in coded.keys() - {dimension}:
            rest = pd.factorize(rest * len(coded[other][1]) + coded[other][0])[0]
        check_combinations(name, len(names) * (rest.max() + 1))
        figures = np.zeros((len(names), rest.max() + 1))
        figures[own, rest] = values
        slices[dimension] = dict(zip(names, figures, strict=True))
    return slices


def _refuse_misspelt_parents(
    slices: dict[str, Floats], parents: Parents, total: str | None
) -> None:
    """The parent's own row would be taken for one more part, and give its parts away."""
    strays = slices.keys() - {*parents, *parents.values(), total}
    for parent in sorted({*parents.values()} - slices.keys()) if strays else ():
        parts = {label: own for label, own in slices.items() if parents.get(label) == parent}
        for label in sorted(strays):
            if slices[label].any() and adds_up(parts | {label: slices[label]}, label):
                raise InputError(
                    f'The parent "{parent}" has no row, and "{label}" is the sum of its parts. If '
                    "they are the same, spell them alike. Otherwise add the parent's own rows."
                )


def _summing(slices: dict[str, Floats], parents: Parents) -> tuple[Summing, str]:
    """And a note, if the figures showed what the labels didn't."""
    total = named_total([*slices])
    if parents:
        _refuse_misspelt_parents(slices, parents, total)
        tops = {*slices, *parents.values()} - {*parents}
        total = total or (tops.pop() if len(tops) == 1 else None)
        return Summing(total, parents, {*parents.values()} - {*slices}), ""
    if len(slices) < 2:
        return Summing(None, {}), ""
    if total is None:
        largest = max(slices, key=lambda label: slices[label].sum())
        if len(slices) > 2 and slices[largest].any() and adds_up(slices, largest):
            return Summing(largest, {}), f'"{largest}" is the sum of the others, so it is a total.'
    elif not adds_up(slices, total):
        inner = {label: figures for label, figures in slices.items() if label != total}
        for found in (*subtotals(inner, fewest=2), *subtotals(inner)):
            above = {label: figures for label, figures in slices.items() if label not in found}
            if found and adds_up(above, total):
                names = listing([f'"{label}"' for label in dict.fromkeys(found.values())])
                return Summing(total, found), f"Read as subtotals of their neighbours: {names}."
    return Summing(total, {}), ""


def _refuse_unnamed_sums(name: str, slices: dict[str, Floats]) -> None:
    """Totals that counted a subtotal again would be wrong, and the subtotal would go unaudited."""
    for found in subtotals(slices, fewest=2):
        for part, whole in found.items():
            raise InputError(
                f'"{name}" has nothing named Total, yet "{whole}" is the sum of "{part}" and its '
                "neighbours. Add the totals, named Total. If it is a subtotal, name it in a column "
                '"parent" beside its parts.'
            )


def _add_totals(
    name: str, found: dict[str, Summing], main: dict[str, dict[str, Floats]], on_request: bool
) -> None:
    """Only the steward can say that labels with no total are separate parts of one."""
    has_none = all(each.total in (None, *each.added) for each in found.values())
    for dimension, each in found.items():
        is_stated = on_request or (has_none and each.parents)
        if is_stated and len(main.get(dimension, ())) > 1 and not each.total:
            if not each.parents:
                _refuse_unnamed_sums(name, main[dimension])
            each.total = TOTAL
            each.added.add(TOTAL)


def read_margins(
    name: str, sheet: Sheet, rows: Ints, add_totals: bool
) -> tuple[dict[str, Summing], list[str]]:
    """For each dimension that the table in `rows` has; and notes."""
    labels = {name: own[rows] for name, own in sheet.texts.items() if own[rows[0]]}
    found, slices, notes = {}, _slices(name, labels, sheet.values[rows]), []
    unproven = {}
    for dimension, own in labels.items():
        stated, figures = sheet.parents.get(dimension), slices[dimension]
        parents = {} if stated is None else stated_parents(own, stated.iloc[rows])
        each, note = _summing(figures, parents)
        found[dimension] = each
        notes += [note] * bool(note)
        refuse_sizes_in(figures)
        if len(figures) > 1 and not (each.parents or (each.total and adds_up(figures, each.total))):
            unproven[dimension] = figures
    refuse_derived(unproven)
    _add_totals(name, found, {own: slices[own] for own in sheet.main if own in found}, add_totals)
    if len(rows) == 1:
        raise InputError(f'"{name}" has one cell. Give it at least two, and their Total.')
    if not any(each.total or each.parents for each in found.values()):
        raise InputError(
            f'"{name}" has no Total, so a subtotal or a rate among its figures would go unnoticed, '
            "and give hidden cells away. Give its totals, named Total. Or, if everyone is counted "
            'in just one cell, turn on "Add the missing totals" (add_totals = true).'
        )
    if any(each.added for each in found.values()):
        notes.append("Totals that the file lacks are added, and protected with the rest.")
    return found, notes
