"""Sums that nearly hold, and tables that lie inside others."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links.relation import (
    Match,
    Relation,
    bits_to_convince,
    surprisal,
)
from dpplan.stewardship.suppression.links.sums import SumFinder
from dpplan.stewardship.suppression.links.tables import FEW_TABLES, TableSet
from dpplan.stewardship.suppression.structure.axes import ROUNDING
from dpplan.support.types import Ints

_NEAR = 0.05  # of a total: the most that rounding, a slip or a small missing part explains


def _near_subsets(sums: SumFinder, whole: int) -> Iterator[Ints]:
    totals, among = sums.tables.totals, sums.tables.smaller(whole)
    beside = int(np.searchsorted(among, whole))
    options = [among, *(np.intersect1d(group, among) for group in sums.name_groups[whole])]
    for side in (among[beside:], among[:beside][::-1]):
        if len(side):
            options.append(side[: np.abs(totals[side].cumsum() - totals[whole]).argmin() + 1])
    if len(among) <= 2 * FEW_TABLES:
        options += map(np.array, combinations(among, 2))
    for parts in options:
        if len(parts) > 1 and abs(totals[parts].sum() / totals[whole] - 1) <= _NEAR:
            yield np.sort(parts)


def nearly(sums: SumFinder) -> Iterator[Match]:
    """Sums that hold in most cells. The reader is taken to know what the others lack."""
    figures = sums.tables.figures
    for whole in sums.order.tolist():
        sums.tables.clock.tick()
        for parts in _near_subsets(sums, whole):
            own = figures[[whole]]
            agrees = np.isclose(figures[parts].sum(axis=0)[own.indices], own.data, ROUNDING, 0)
            if 2 * agrees.sum() < len(agrees) or sums.beyond_known(whole, parts) is None:
                continue
            if lines := _where_possible(sums, whole, parts):
                said = f"{sums.wholes[whole].name} is nearly the sum of {sums.names(parts)}"
                relation = Relation(said, lines, (whole, *parts.tolist()), is_exact=False)
                # Less a bit a cell, since any of the 2ⁿ sets of cells might have agreed.
                bits = surprisal(own.data[agrees]).sum() - len(agrees)
                yield Match.of(sums.convinces(bits, FEW_TABLES**2), relation)
                break


def _where_possible(sums: SumFinder, whole: int, parts: Ints) -> Equations | None:
    """Less the lines that have only zeros on one side, and so can't be sums at all."""
    found = sums.by_labels(whole, parts, np.ones(len(parts)))
    if not found or np.abs(found[1]).sum() > 2 * _NEAR * sums.wholes[whole].total:
        return None
    lines, lack = found
    sizes = np.bincount(lines.line, sums.tables.layout.values[lines.cell])
    kept = ((lack == 0) | (np.abs(lack) < sizes))[lines.line]
    return Equations(*(each[kept] for each in lines))


def _within(sums: SumFinder, whole: int, parts: Ints) -> Relation | None:
    found = sums.by_labels(whole, parts, np.ones(len(parts)))
    if not found or (found[1] < 0).any():
        return None
    said = f"{sums.wholes[whole].name} may include {sums.names(parts)}"
    return Relation(said, found[0], is_exact=False, remainders=found[1])


def inside_others(sums: SumFinder) -> Iterator[Match]:
    """Such as all people, and the women among them. No cell of the rest can be negative."""
    tables = sums.tables
    for whole, among in sums.inside.items():
        tables.clock.tick()
        among = among[~tables.tied[whole, among]]
        filled = np.diff(tables.figures.indptr)[among]
        if len(tables) > FEW_TABLES:  # by chance, each cell is as likely to be the larger
            among = among[filled >= bits_to_convince(len(tables) ** 2)]
        if not len(among):
            continue
        below = np.concatenate([sums.inside[part] for part in among.tolist()])
        largest = np.setdiff1d(among, below)
        for parts in _groupings(tables, whole, among, largest):
            yield Match(False, partial(_within, sums, whole, parts))


def _groupings(tables: TableSet, whole: int, among: Ints, largest: Ints) -> Sequence[Ints]:
    """All the parts together if they fit, since that says the most; and otherwise each alone."""
    own = tables.figures[[whole]].toarray()[0]
    for parts in (among, largest):
        if (tables.figures[parts].sum(axis=0) <= own * (1 + ROUNDING)).all():
            return [parts]
    return list(largest[:, None])
