"""Two groups of tables with one sum, as all the states and all the regions have.

That shows even where the tables are too many and too small to show which sum to which.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dpplan.stewardship.suppression.links.relation import Match
from dpplan.stewardship.suppression.links.sums import SumFinder
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Ints


def _equal_groups(sums: SumFinder) -> Iterator[tuple[Ints, Ints]]:
    """The fewer tables, then the more. A group is the first tables, or those that share a word."""
    count, totals = len(sums.tables), sums.tables.totals
    sizes, places = sums.tables.signatures, np.arange(count)
    named = {group.tobytes(): group for own in sums.name_groups for group in own}
    groups: list[Bools] = [np.isin(places, group) for group in named.values()]
    groups += [places < end for end in range(2, count - 1)]
    for counted in (totals > 0, (totals > 0) & (totals < totals.max())):  # less any grand total
        for group in groups:
            fewer, more = sorted((places[group & counted], places[~group & counted]), key=len)
            if len(fewer) > 1 and np.isclose(sizes[fewer].sum(), sizes[more].sum(), 1e-13, 0):
                yield fewer, more


def with_one_sum(sums: SumFinder) -> Iterator[Match]:
    """Links the groups, or asks if they seem to hide sums that the search can't single out."""
    tables = sums.tables
    for fewer, more in _equal_groups(sums):
        figures = tables.figures[more]
        if not sums.convinces(float(max(sums.wholes[each].bits for each in fewer)), 2):
            continue
        unexplained = fewer[~tables.tied[np.ix_(fewer, more)].any(axis=1)]
        search_is_complete = len(more) <= len(np.unique(figures.indices))
        if len(unexplained) > 1 and not search_is_complete:
            raise InputError(
                f"The tables {sums.names(fewer)} add up to the same figures as {sums.names(more)}, "
                "so each may be the sum of some of those. They are too small to show which, and a "
                'reader would know. Put them in one table, with a column such as "area" for their '
                'names and "area_parent" for the one that each is a part of. If none is a sum of '
                'others, set find_links = false, and state their common total with "link".'
            )
        whole, *others = fewer.tolist()
        signs = np.repeat([1.0, -1.0], [len(more), len(others)])
        yield Match(True, partial(sums.exact_sum, whole, np.append(more, others), signs))
