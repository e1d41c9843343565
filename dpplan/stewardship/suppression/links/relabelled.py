"""Tables that sum to another whose labels are spelt, ordered or grouped differently."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

import numpy as np

from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links import alignment, dependencies, subsets
from dpplan.stewardship.suppression.links.blocks import Block
from dpplan.stewardship.suppression.links.relation import (
    Match,
    Relation,
    surprise,
)
from dpplan.stewardship.suppression.links.subsets import Subset
from dpplan.stewardship.suppression.links.sums import Sums
from dpplan.stewardship.suppression.links.tables import FEW_TABLES
from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

_MOST_ALIGNED, _MOST_FAMILIES = 1_000, 30


def _in_the_same_places(sums: Sums) -> Iterator[tuple[int, Subset]]:
    """Tables that add up if those of one shape have their rows and columns in one order."""
    order = sums.order
    for weights in dependencies.by_elimination(sums.tables.figures_by_position()[order]):
        *others, largest = np.flatnonzero(weights).tolist()
        if len(others) > 1 and (weights[others] == -weights[largest]).all():
            rivals = float(min(math.comb(len(order), len(others)), 10**300))
            yield int(order[largest]), Subset(np.sort(order[others]), rivals)


def _totals_that_add(sums: Sums) -> Iterator[tuple[int, Subset]]:
    """The simplest first."""
    totals = sums.tables.totals
    families = subsets.sharing([[*chain(*whole.labels)] for whole in sums.wholes])
    distinct = [*{own.tobytes(): own for own in families.values()}.values()][:_MOST_FAMILIES]

    def with_one_label(sizes: Floats, whole: int, among: Ints) -> Iterator[Subset]:
        for family in distinct:
            yield from subsets.runs(sizes, whole, np.intersect1d(family, among))

    for search in (sums.simple_subsets, with_one_label, subsets.pairs, subsets.any_subsets):
        for whole in sums.order[::-1].tolist():
            sums.tables.clock.tick()
            among = np.flatnonzero((totals > 0) & (totals < totals[whole]))
            yield from ((whole, subset) for subset in search(totals, whole, among))


def _candidates(sums: Sums) -> Iterator[tuple[int, Subset]]:
    """Each once, and only where some label differs."""
    labels, seen = [frozenset(chain(*whole.labels)) for whole in sums.wholes], set()
    if len({*labels}) == 1 or len(sums.order) < 3:
        return
    for whole, subset in chain(_in_the_same_places(sums), _totals_that_add(sums)):
        key = whole, subset.parts.tobytes()
        if key not in seen and any(labels[part] - labels[whole] for part in subset.parts):
            seen.add(key)
            yield whole, subset


def _margins(sums: Sums, table: int) -> list[Block]:
    return [own for own in sums.tables.blocks[table] if not own.at]


def _in_margins(sums: Sums, whole: int, parts: Ints) -> Iterator[Equations]:
    """Tables that sum in one dimension alone, such as age, and differ in the others."""
    for line in _margins(sums, whole):
        if line.values.ndim > 1:
            continue
        options = [[b for b in _margins(sums, part) if b.values.ndim == 1] for part in parts]
        for turn in range(max(map(len, options))):
            with suppress(alignment.Undecided):
                chosen = [
                    max(
                        own[turn:] + own[:turn],
                        key=lambda block: len({*block.labels[0]} & {*line.labels[0]}),
                    )
                    for own in options
                    if own
                ]
                if len(chosen) == len(parts) and (lines := alignment.by_figures(line, chosen)):
                    yield lines
                    break


def _in_part(sums: Sums, whole: int, parts: Ints) -> Relation | None:
    if sums.beyond_known(whole, parts) is None:
        return None
    cells = [sums.wholes[table].cells.ravel() for table in (*parts, whole)]
    weights = np.where(np.arange(sum(map(len, cells))) < sum(map(len, cells[:-1])), 1.0, -1.0)
    totals = Equations(np.zeros(len(weights), dtype=int), np.concatenate(cells), weights)
    margins = [*_in_margins(sums, whole, parts)]
    what = "a margin" if margins else "the grand total"
    said = f"{what} of {sums.wholes[whole].name} is the sum over {sums.names(parts)}"
    return Relation(said, Equations.joined([totals, *margins]))


def sums_by_figures(sums: Sums) -> Iterator[Match]:
    """Grand totals point to the tables, and the figures then pair their rows and columns."""
    for whole, (parts, rivals) in islice(_candidates(sums), _MOST_ALIGNED):
        sums.tables.clock.tick()
        if sums.beyond_known(whole, parts) is None:
            continue
        block, blocks = sums.wholes[whole], [sums.wholes[part] for part in parts]
        is_telling = sums.convinces(float(surprise(np.array(block.total))), rivals)
        try:
            lines = alignment.by_figures(block, blocks)
        except alignment.Undecided:
            if is_telling:
                raise InputError(
                    f"{block.name} seems to be the sum of {sums.names(parts)}, as their "
                    "totals are, but their rows and columns can't be paired. If it is, spell "
                    "their labels alike. If not, stop the search for links (find_links = "
                    'false), and declare every real one in a column named "link".'
                ) from None
            lines = None
        if lines:
            freedom = math.log2(math.prod(map(math.factorial, block.values.shape)))
            accept = partial(sums.accept, whole, parts, np.ones(len(parts)), lines)
            yield Match(sums.convinces(block.bits - freedom, rivals), accept)
        elif is_telling or len(sums.tables) * rivals <= FEW_TABLES**2:
            yield Match(False, partial(_in_part, sums, whole, parts))
