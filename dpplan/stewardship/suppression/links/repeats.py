"""A table, slice or total that another table repeats, as it is or in wider groups."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, combinations, islice, pairwise, permutations

import numpy as np

from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links import alignment, crossed
from dpplan.stewardship.suppression.links.relation import (
    Match,
    Relation,
    bits_to_convince,
    surprisal,
)
from dpplan.stewardship.suppression.links.subtables import Subtable
from dpplan.stewardship.suppression.links.tables import TableSet
from dpplan.stewardship.suppression.structure.axes import ROUNDING
from dpplan.stewardship.suppression.structure.layout import NO_CELL
from dpplan.support.types import Ints

_MOST_PAIRED = 40  # pairs grow with the square, so a larger group is compared in a chain
_MOST_REGROUPED, _MOST_COMPARED = 200, 1_000_000  # caps on the pairs of tables, and of lines


def _grouped(
    subtables: Iterable[Subtable], key: Callable[[Subtable], Hashable]
) -> list[list[Subtable]]:
    groups = defaultdict(list)
    for own in subtables:
        groups[key(own)].append(own)
    return [group for group in groups.values() if len({own.table for own in group}) > 1]


def _pairs(tables: TableSet, groups: list[list[Subtable]]) -> Iterator[tuple[Subtable, Subtable]]:
    for group in groups:
        tables.clock.tick()
        pairs = combinations(group, 2) if len(group) <= _MOST_PAIRED else pairwise(group)
        for first, second in pairs:
            if not tables.tied[first.table, second.table]:
                yield first, second


def _is_kept(tables: TableSet, first: Subtable, second: Subtable, convincing: bool) -> bool:
    """Tables of different people share a few small counts by chance."""
    return convincing or not tables.other_people[first.table, second.table]


def _with_totals(sums: Equations, fine: Subtable, coarse: Subtable) -> Equations:
    if fine.total_cell is None or coarse.total_cell is None:
        return sums
    totals = Equations.of_lines(np.array([[fine.total_cell, coarse.total_cell]]))
    return Equations.joined([sums, totals])


def _aligned(tables: TableSet, fine: Subtable, coarse: Subtable, verb: str) -> Relation | None:
    tables.clock.tick()
    with suppress(alignment.Undecided):
        if sums := alignment.by_figures(coarse, [fine]):
            ties_tables = fine.values.ndim > 1 and not (fine.is_slice and coarse.is_slice)
            tied = (fine.table, coarse.table) if ties_tables else ()
            said = verb.format(fine.name, coarse.name)
            return Relation(said, _with_totals(sums, fine, coarse), tied)
    return None


def _of_size(tables: TableSet, *, lines: bool) -> list[Subtable]:
    return [s for s in chain(*tables.subtables) if s.total and (s.values.ndim == 1) == lines]


def under_same_labels(tables: TableSet, *, lines: bool) -> Iterator[Match]:
    subtables = _of_size(tables, lines=lines)
    candidates = Counter((own.labels, bool(own.at)) for own in subtables)
    groups = _grouped(subtables, lambda own: (own.values.ndim, f"{own.signature:.12g}"))
    for first, second in _pairs(tables, groups):
        comparisons = math.prod(candidates[own.labels, bool(own.at)] for own in (first, second))
        convincing = first.bits >= bits_to_convince(comparisons)
        if _is_kept(tables, first, second, convincing):
            yield Match(convincing, partial(_aligned, tables, first, second, "{} is {}"))


def under_other_labels(tables: TableSet, *, lines: bool) -> Iterator[Match]:
    """The same figures in any order, where one is a margin or they are varied enough to tell."""
    subtables = _of_size(tables, lines=lines)
    candidates = Counter(bool(own.at) for own in subtables)
    groups = _grouped(
        subtables, lambda s: (s.values.ndim, np.sort(s.values[s.values > 0]).tobytes())
    )
    for first, second in _pairs(tables, groups):
        is_uniform = first.at and second.at and len(np.unique(first.values)) <= 2
        if is_uniform or math.isclose(first.signature, second.signature, rel_tol=ROUNDING):
            continue
        orders = 1
        if first.values.shape != second.values.shape or (first.values != second.values).any():
            orders = math.prod(math.factorial(min(length, 30)) for length in first.values.shape)
        comparisons = candidates[bool(first.at)] * candidates[bool(second.at)] * float(orders)
        convincing = first.bits >= bits_to_convince(comparisons)
        if _is_kept(tables, first, second, convincing):
            yield Match(convincing, partial(_aligned, tables, first, second, "{} is {}"))


def regrouped_tables(tables: TableSet) -> Iterator[Match]:
    """Rows or columns merged in any way, such as states into regions."""
    subtables = _of_size(tables, lines=False)
    groups = _grouped(subtables, lambda own: (own.values.ndim, own.total))
    differing = (
        sorted(pair, key=lambda own: -np.count_nonzero(own.values))
        for pair in _pairs(tables, groups)
        if pair[0].all_labels != pair[1].all_labels
    )

    def convinces(fine: Subtable, coarse: Subtable) -> bool:
        # Along each axis, any of f fine labels may go into any of c coarse ones: c^f ways.
        ways = math.prod(map(math.pow, coarse.values.shape, np.minimum(fine.values.shape, 20)))
        return coarse.bits >= bits_to_convince(len(subtables) ** 2 * ways)

    for fine, coarse in islice(differing, _MOST_REGROUPED):
        if relation := _aligned(tables, fine, coarse, "{1} regroups cells of {0}"):
            convincing = convinces(fine, coarse)
            # One that may be chance must not keep the narrower searches from these tables.
            yield Match.of(convincing, relation if convincing else replace(relation, tables=()))
            if convincing:
                continue
        for common, sums in crossed.common_tables(fine, coarse, tables.clock):
            said = f"{fine.name} and {coarse.name} make one table in wider groups"
            yield Match.of(convinces(fine, common), Relation(said, sums))


def _edges(line: Subtable) -> Ints:
    """Running shares of the total, rounded so that equal ones compare as equal."""
    return np.asarray((line.values.cumsum() / line.total * 1e12).round(), dtype=np.int64)


def _banded(tables: TableSet, fine: Subtable, coarse: Subtable) -> Relation:
    ends, edges = _edges(fine), _edges(coarse)
    # A zero between two bands may belong to either, so the reader is taken to know it.
    known = (fine.values == 0) & np.isin(ends, [0, *edges])
    bands = np.where(known, len(edges) + np.arange(len(ends)), np.searchsorted(edges, ends))
    sums = Equations(
        np.append(bands, np.arange(len(edges))),
        np.append(fine.cells, coarse.cells),
        np.append(np.ones(len(ends)), -np.ones(len(edges))),
    )
    said = f"{tables.names[coarse.table]} regroups cells of {tables.names[fine.table]}"
    return Relation(said, _with_totals(sums, fine, coarse))


def regrouped_lines(tables: TableSet) -> Iterator[Match]:
    """Lines that give another table's line in wider bands, if they have one name or are a Total."""
    lines = _of_size(tables, lines=True)
    if len({line.labels for line in lines}) < 2:
        return
    candidates, compared = Counter(line.at for line in lines), 0
    for group in _grouped(lines, lambda line: line.total):
        tables.clock.tick()
        edges = {line: frozenset(_edges(line).tolist()) - {0} for line in group}
        varied = [line for line in group if len(edges[line]) > 1]
        for fine, coarse in islice(permutations(varied, 2), max(_MOST_COMPARED - compared, 0)):
            compared += 1
            if not edges[coarse] < edges[fine] or tables.tied[fine.table, coarse.table]:
                continue
            is_related = fine.at == coarse.at or not (fine.at and coarse.at)
            if is_related and fine.all_labels != coarse.all_labels:
                ways = math.comb(min(len(edges[fine]), 60), min(len(edges[coarse]), 30))
                comparisons = candidates[fine.at] * len(lines) * ways
                convincing = coarse.bits >= bits_to_convince(comparisons)
                if _is_kept(tables, fine, coarse, convincing):
                    yield Match(convincing, partial(_banded, tables, fine, coarse))


def totals(tables: TableSet) -> Iterator[Match]:
    """Each grand total, with the margins of other tables that equal it."""
    layout = tables.layout
    is_one_way = np.array([len(table.axes) == 1 for table in layout.tables])
    margins = np.flatnonzero((layout.is_margin | is_one_way[layout.table_of])[:NO_CELL])
    by_value = defaultdict(list)
    for cell in margins.tolist():
        by_value[layout.values[cell]].append(cell)
    total_cells = {whole.total_cell for whole in tables.wholes}
    needed = bits_to_convince(len(tables) * len(margins))

    def relation(whole: Subtable, cell: int) -> Relation:
        other = tables.names[layout.table_of[cell]]
        what = f"the grand total of {other}" if cell in total_cells else layout.names[cell]
        said = f"the grand total of {whole.name} is {what}"
        return Relation(said, Equations.of_lines(np.array([[cell, whole.total_cell]])))

    for whole in tables.wholes:
        if whole.total_cell is None or not whole.total:
            continue
        convincing = bool(surprisal(np.array(whole.total)) >= needed)
        for cell in by_value[layout.values[whole.total_cell]][:_MOST_PAIRED]:
            other = layout.table_of[cell]
            is_repeat, pair = cell in total_cells and other < whole.table, (whole.table, other)
            if not (is_repeat or tables.tied[pair] or tables.other_people[pair]):
                yield Match(convincing, partial(relation, whole, cell))
