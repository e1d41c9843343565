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
from dpplan.stewardship.suppression.links.blocks import Block
from dpplan.stewardship.suppression.links.relation import (
    Match,
    Relation,
    bits_to_convince,
    surprise,
)
from dpplan.stewardship.suppression.links.tables import Tables
from dpplan.stewardship.suppression.structure.layout import NO_CELL
from dpplan.support.types import Ints

_MOST_PAIRED, _MOST_REGROUPED, _MOST_COMPARED = 40, 200, 1_000_000


def _grouped(blocks: Iterable[Block], key: Callable[[Block], Hashable]) -> list[list[Block]]:
    groups = defaultdict(list)
    for block in blocks:
        groups[key(block)].append(block)
    return [group for group in groups.values() if len({block.table for block in group}) > 1]


def _pairs(tables: Tables, groups: list[list[Block]]) -> Iterator[tuple[Block, Block]]:
    for group in groups:
        tables.clock.tick()
        for first, second in (
            combinations(group, 2) if len(group) <= _MOST_PAIRED else pairwise(group)
        ):
            if not tables.tied[first.table, second.table]:
                yield first, second


def _match(tables: Tables, first: Block, second: Block, convincing: bool) -> bool:
    """Whether to keep it: tables of different people share a few small counts by chance."""
    return convincing or not tables.of_others[first.table, second.table]


def _with_corners(sums: Equations, fine: Block, coarse: Block) -> Equations:
    if fine.corner is None or coarse.corner is None:
        return sums
    return Equations.joined([sums, Equations.of_lines(np.array([[fine.corner, coarse.corner]]))])


def _aligned(tables: Tables, fine: Block, coarse: Block, verb: str) -> Relation | None:
    tables.clock.tick()
    with suppress(alignment.Undecided):
        if sums := alignment.by_figures(coarse, [fine]):
            in_full = fine.values.ndim > 1 and not (fine.is_slice and coarse.is_slice)
            tied = (fine.table, coarse.table) if in_full else ()
            return Relation(
                verb.format(fine.name, coarse.name), _with_corners(sums, fine, coarse), tied
            )
    return None


def _of_size(tables: Tables, *, lines: bool) -> list[Block]:
    return [b for b in chain(*tables.blocks) if b.total and (b.values.ndim == 1) == lines]


def under_same_labels(tables: Tables, *, lines: bool) -> Iterator[Match]:
    blocks = _of_size(tables, lines=lines)
    rivals = Counter((block.labels, bool(block.at)) for block in blocks)
    groups = _grouped(blocks, lambda block: (block.values.ndim, f"{block.signature:.12g}"))
    for first, second in _pairs(tables, groups):
        comparisons = math.prod(rivals[own.labels, bool(own.at)] for own in (first, second))
        convincing = first.bits >= bits_to_convince(comparisons)
        if _match(tables, first, second, convincing):
            yield Match(convincing, partial(_aligned, tables, first, second, "{} is {}"))


def under_other_labels(tables: Tables, *, lines: bool) -> Iterator[Match]:
    """The same figures in any order, where one is a margin or they are varied enough to tell."""
    blocks = _of_size(tables, lines=lines)
    rivals = Counter(bool(block.at) for block in blocks)
    groups = _grouped(blocks, lambda b: (b.values.ndim, np.sort(b.values[b.values > 0]).tobytes()))
    for first, second in _pairs(tables, groups):
        is_bland = first.at and second.at and len(np.unique(first.values)) <= 2
        if is_bland or math.isclose(first.signature, second.signature, rel_tol=1e-12):
            continue
        orders = 1
        if first.values.shape != second.values.shape or (first.values != second.values).any():
            orders = math.prod(math.factorial(min(length, 30)) for length in first.values.shape)
        comparisons = rivals[bool(first.at)] * rivals[bool(second.at)] * float(orders)
        convincing = first.bits >= bits_to_convince(comparisons)
        if _match(tables, first, second, convincing):
            yield Match(convincing, partial(_aligned, tables, first, second, "{} is {}"))


def regrouped_tables(tables: Tables) -> Iterator[Match]:
    """Rows or columns merged in any way, such as states into regions."""
    blocks = _of_size(tables, lines=False)
    groups = _grouped(blocks, lambda block: (block.values.ndim, block.total))
    differing = (
        sorted(pair, key=lambda block: -np.count_nonzero(block.values))
        for pair in _pairs(tables, groups)
        if {*chain(*pair[0].labels)} != {*chain(*pair[1].labels)}
    )

    def convinces(fine: Block, coarse: Block) -> bool:
        ways = math.prod(map(math.pow, coarse.values.shape, np.minimum(fine.values.shape, 20)))
        return coarse.bits >= bits_to_convince(len(blocks) ** 2 * ways)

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


def _edges(line: Block) -> Ints:
    return np.asarray((line.values.cumsum() / line.total * 1e12).round(), dtype=np.int64)


def _banded(tables: Tables, fine: Block, coarse: Block) -> Relation:
    ends, edges = _edges(fine), _edges(coarse)
    # A zero between two bands may belong to either, so the reader is taken to know it.
    known = (fine.values == 0) & np.isin(ends, [0, *edges])
    bands = np.where(known, len(edges) + np.arange(len(ends)), np.searchsorted(edges, ends))
    sums = Equations(
        np.append(bands, np.arange(len(edges))),
        np.append(fine.cells, coarse.cells),
        np.append(np.ones(len(ends)), -np.ones(len(edges))),
    )
    names = (tables.wholes[line.table].name for line in (coarse, fine))
    return Relation("{} regroups cells of {}".format(*names), _with_corners(sums, fine, coarse))


def regrouped_lines(tables: Tables) -> Iterator[Match]:
    """Lines that give another table's line in wider bands, if they have one name or are a Total."""
    lines = _of_size(tables, lines=True)
    if len({line.labels for line in lines}) < 2:
        return
    rivals, compared = Counter(line.at for line in lines), 0
    for group in _grouped(lines, lambda line: line.total):
        tables.clock.tick()
        edges = {line: frozenset(_edges(line).tolist()) - {0} for line in group}
        varied = [line for line in group if len(edges[line]) > 1]
        for fine, coarse in islice(permutations(varied, 2), max(_MOST_COMPARED - compared, 0)):
            compared += 1
            if not edges[coarse] < edges[fine] or tables.tied[fine.table, coarse.table]:
                continue
            is_related = fine.at == coarse.at or not (fine.at and coarse.at)
            if is_related and {*fine.labels[0]} != {*coarse.labels[0]}:
                ways = math.comb(min(len(edges[fine]), 60), min(len(edges[coarse]), 30))
                comparisons = rivals[fine.at] * len(lines) * ways
                convincing = coarse.bits >= bits_to_convince(comparisons)
                if _match(tables, fine, coarse, convincing):
                    yield Match(convincing, partial(_banded, tables, fine, coarse))


def totals(tables: Tables) -> Iterator[Match]:
    """Each grand total, with the margins of other tables that equal it."""
    layout = tables.layout
    is_one_way = np.array([len(table.axes) == 1 for table in layout.tables])
    margins = np.flatnonzero((layout.is_margin | is_one_way[layout.table_of])[:NO_CELL])
    by_value = defaultdict(list)
    for cell in margins.tolist():
        by_value[layout.values[cell]].append(cell)
    corners = {whole.corner for whole in tables.wholes}
    needed = bits_to_convince(len(tables) * len(margins))

    def relation(whole: Block, cell: int) -> Relation:
        other = tables.wholes[layout.table_of[cell]].name
        what = f"the grand total of {other}" if cell in corners else layout.names[cell]
        said = f"the grand total of {whole.name} is {what}"
        return Relation(said, Equations.of_lines(np.array([[cell, whole.corner]])))

    for whole in tables.wholes:
        if whole.corner is None or not whole.total:
            continue
        convincing = bool(surprise(np.array(whole.total)) >= needed)
        for cell in by_value[layout.values[whole.corner]][:_MOST_PAIRED]:
            other = layout.table_of[cell]
            is_repeat = cell in corners and other < whole.table
            if not (
                is_repeat or tables.tied[whole.table, other] or tables.of_others[whole.table, other]
            ):
                yield Match(convincing, partial(relation, whole, cell))
