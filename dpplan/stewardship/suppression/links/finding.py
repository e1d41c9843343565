"""Every link of a file, and the system of sums that they make with the tables' own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links import groups, inexact, relabelled, repeats
from dpplan.stewardship.suppression.links.common_cells import CommonCells
from dpplan.stewardship.suppression.links.declared import declared_links
from dpplan.stewardship.suppression.links.relation import Match, Relation, screen
from dpplan.stewardship.suppression.links.sums import SumFinder
from dpplan.stewardship.suppression.links.tables import FEW_TABLES, TableSet
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.structure.layout import Layout
from dpplan.support.types import Floats, Ints

# Tables for many places or years match in hundreds of small counts by chance, and linking them
# all would hide nearly every cell. Up to this many doubtful matches of one kind are linked.
_MOST_DOUBTFUL = 50
_MOST_INSIDE = 12  # tables for places of different size lie inside one another by chance
_MOST_DESCRIBED = 6


@dataclass(frozen=True, eq=False)
class Links:
    variables: Ints  # of each cell; those that tables share have the same
    remainders: Floats  # further variables, for what a table has beyond the parts inside it
    sums: sparse.csr_array  # over all the variables
    found: tuple[str, ...]
    by_chance: int  # matches between tables that are not linked
    stacks: list[tuple[int, ...]]  # a table, and those that it is made of

    @property
    def described(self) -> str:
        more = len(self.found) - _MOST_DESCRIBED
        return "; ".join(self.found[:_MOST_DESCRIBED]) + f"; and {more:,} more" * (more > 0)


def _searches(tables: TableSet, zeros: bool) -> Iterator[tuple[Iterator[Match], int]]:
    """The widest relations first, since they explain the narrower ones."""
    sums = SumFinder(tables)
    for matches in (
        sums.under_same_labels(),
        sums.with_differences(),
        groups.with_one_sum(sums),
        repeats.under_same_labels(tables, lines=False),
        repeats.under_other_labels(tables, lines=False),
        relabelled.sums_by_figures(sums),
        inexact.nearly(sums),
        repeats.regrouped_tables(tables),
        repeats.under_same_labels(tables, lines=True),
        repeats.under_other_labels(tables, lines=True),
        repeats.regrouped_lines(tables),
        repeats.totals(tables),
    ):
        yield matches, _MOST_DOUBTFUL
    common = CommonCells(tables, zeros=zeros)
    yield common.in_tables_that_agree(), _MOST_DOUBTFUL
    yield common.in_tables_that_differ(), _MOST_DOUBTFUL
    yield common.large_in_other_tables(), _MOST_DOUBTFUL * (len(tables) <= FEW_TABLES)
    yield inexact.inside_others(sums), _MOST_INSIDE


def _described(relations: list[Relation]) -> tuple[str, ...]:
    """Less those that only repeat what earlier ones say."""
    same, said = DisjointSet(), []
    for relation in relations:
        is_new = True
        if relation.is_exact:
            pairs = relation.equations.pairs()
            for cell in pairs.ravel().tolist():
                same.add(cell)
            merged = [same.merge(*pair) for pair in pairs.tolist()]
            is_new = any(merged) or pairs.size < len(relation.equations.cell)
        said += [relation.said] * is_new
    return tuple(dict.fromkeys(said))


def _system(layout: Layout, relations: list[Relation], by_chance: int) -> Links:
    cells = len(layout.values)
    pairs = Equations.joined([each.equations for each in relations if each.is_exact]).pairs()
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(cells, cells))
    count, variables = connected_components(graph, directed=False)
    every = [sums for table in layout.tables for sums in table.sums()]
    remainders: list[float] = []
    for relation in relations:
        sums = relation.equations
        if relation.remainders is not None:
            lines = np.arange(sums.lines)
            sums = Equations(
                np.append(sums.line, lines),
                np.append(sums.cell, cells + len(remainders) + lines),
                np.append(sums.weight, np.ones(len(lines))),
            )
            remainders += relation.remainders.tolist()
        every.append(sums)
    matrix = Equations.joined(every).matrix(
        np.append(variables, count + np.arange(len(remainders)))
    )
    stacks = [relation.tables for relation in relations if relation.tables]
    return Links(variables, np.array(remainders), matrix, _described(relations), by_chance, stacks)


def read_links(layout: Layout, clock: Clock, *, search: bool, zeros: bool) -> Links:
    """`zeros` says that some may be hidden."""
    relations, by_chance = declared_links(layout), 0
    if search and len(layout.tables) > 1:
        tables = TableSet(layout, clock)
        for matches, most in _searches(tables, zeros):
            found, dropped = screen(matches, most)
            relations, by_chance = relations + found, by_chance + dropped
            for relation in found:
                tables.tie(relation.tables)
    return _system(layout, relations, by_chance)
