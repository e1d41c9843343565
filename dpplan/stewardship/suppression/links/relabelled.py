"""Tables that sum to another whose labels are spelt, ordered or grouped differently."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

import numpy as np

from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links import alignment, dependencies, subsets
from dpplan.stewardship.suppression.links.relation import Match, Relation, surprisal
from dpplan.stewardship.suppression.links.subsets import Subset
from dpplan.stewardship.suppression.links.subtables import Subtable
from dpplan.stewardship.suppression.links.sums import SumFinder
from dpplan.stewardship.suppression.links.tables import FEW_TABLES
from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

# Caps on the work: candidates to align, and groups of tables with a label in common to search.
_MOST_ALIGNED, _MOST_FAMILIES = 1_000, 30


def _in_the_same_places(sums: SumFinder) -> Iterator[tuple[int, Subset]]:
    """Tables that add up if those of one shape have their rows and columns in one order."""
    order = sums.order
    for weights in dependencies.by_elimination(sums.tables.figures_by_position()[order]):
        *others, largest = np.flatnonzero(weights).tolist()
        if len(others) > 1 and (weights[others] == -weights[largest]).all():
            comparisons = subsets.choices(len(order), len(others))
            yield int(order[largest]), Subset(np.sort(order[others]), comparisons)


def _totals_that_add(sums: SumFinder) -> Iterator[tuple[int, Subset]]:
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
            among = sums.tables.smaller(whole)
            yield from ((whole, subset) for subset in search(totals, whole, among))


def _candidates(sums: SumFinder) -> Iterator[tuple[int, Subset]]:
    """Each once, and only where some label differs."""
    labels, seen = [whole.all_labels for whole in sums.wholes], set()
    if len({*labels}) == 1 or len(sums.order) < 3:
        return
    for whole, subset in chain(_in_the_same_places(sums), _totals_that_add(sums)):
        key = whole, subset.parts.tobytes()
        if key not in seen and any(labels[part] - labels[whole] for part in subset.parts):
            seen.add(key)
            yield whole, subset


def _margins(sums: SumFinder, table: int) -> list[Subtable]:
    """The table's figures by each one dimension alone."""
    return [own for own in sums.tables.subtables[table] if not own.at and own.values.ndim == 1]


def _in_margins(sums: SumFinder, whole: int, parts: Ints) -> Iterator[Equations]:
    """Tables that sum in one dimension alone, such as age, and differ in the others."""
    options = [_margins(sums, part) for part in parts]
    for line in _margins(sums, whole) if all(options) else ():
        for turn in range(max(map(len, options))):
            chosen = [
                max(own[turn:] + own[:turn], key=lambda s: len(s.all_labels & line.all_labels))
                for own in options
            ]
            with suppress(alignment.Undecided):
                if lines := alignment.by_figures(line, chosen):
                    yield lines
                    break


def _in_part(sums: SumFinder, whole: int, parts: Ints) -> Relation | None:
    if sums.beyond_known(whole, parts) is None:
        return None
    cells = [sums.wholes[table].cells.ravel() for table in (*parts, whole)]
    weights = np.repeat([1.0, -1.0], [sum(map(len, cells[:-1])), len(cells[-1])])
    totals = Equations(np.zeros(len(weights), dtype=int), np.concatenate(cells), weights)
    margins = [*_in_margins(sums, whole, parts)]
    what = "a margin" if margins else "the grand total"
    said = f"{what} of {sums.wholes[whole].name} is the sum over {sums.names(parts)}"
    return Relation(said, Equations.joined([totals, *margins]))


def sums_by_figures(sums: SumFinder) -> Iterator[Match]:
    """Grand totals point to the tables, and the figures then pair their rows and columns."""
    for whole, (parts, comparisons) in islice(_candidates(sums), _MOST_ALIGNED):
        sums.tables.clock.tick()
        if sums.beyond_known(whole, parts) is None:
            continue
        subtable, subtables = sums.wholes[whole], [sums.wholes[part] for part in parts]
        is_telling = sums.convinces(float(surprisal(np.array(subtable.total))), comparisons)
        try:
            lines = alignment.by_figures(subtable, subtables)
        except alignment.Undecided:
            if is_telling:
                raise InputError(
                    f"{subtable.name} seems to be the sum of {sums.names(parts)}, as their "
                    "totals are, but their rows and columns can't be paired. If it is, spell "
                    "their labels alike. If not, stop the search for links (find_links = "
                    'false), and declare every real one in a column named "link".'
                ) from None
            lines = None
        if lines:
            # Every order of the rows and columns was a chance to match.
            freedom = math.log2(math.prod(map(math.factorial, subtable.values.shape)))
            accept = partial(sums.accept, whole, parts, np.ones(len(parts)), lines)
            yield Match(sums.convinces(subtable.bits - freedom, comparisons), accept)
        elif is_telling or len(sums.tables) * comparisons <= FEW_TABLES**2:
            yield Match(False, partial(_in_part, sums, whole, parts))
