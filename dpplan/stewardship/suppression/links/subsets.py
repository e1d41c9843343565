"""Which tables might sum to which. Each candidate is checked afterwards, cell by cell."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.programme import Programme
from dpplan.support.types import Floats, Ints

_CLOSE = 1e-13  # of a sum, for its rounding error
_MOST_OF_A_KIND = 60  # candidates from one search for one whole
_MOST_ENUMERATED = 28  # tables: each half then has 2¹⁴ sums


class Subset(NamedTuple):
    parts: Ints
    comparisons: float  # how many subsets as simple as this one had the same chance to match


def choices(count: int, chosen: int, *, signed: bool = False) -> float:
    """The ways to choose tables, and perhaps a sign for each; capped so as to fit a float."""
    return float(min(math.comb(count, chosen) * (2**chosen if signed else 1), 10**300))


def _places(ordered: Floats, wanted: Floats, slack: float) -> Iterator[tuple[int, int]]:
    """Each place in `wanted`, with each place where `ordered` has that figure."""
    starts, ends = (np.searchsorted(ordered, wanted + side * slack) for side in (-1, 1))
    for index in np.flatnonzero(ends > starts).tolist():
        yield from ((index, at) for at in range(starts[index], ends[index]))


def runs(sizes: Floats, whole: int, among: Ints) -> Iterator[Subset]:
    """Neighbours in the file. Those beside the whole, or all there are, are the likeliest."""
    ends = np.append(0, sizes[among].cumsum())
    beside = int(np.searchsorted(among, whole))
    found = _places(ends, ends + sizes[whole], _CLOSE * (ends[-1] + sizes[whole]))
    for start, end in islice(found, _MOST_OF_A_KIND):
        if end - start > 1:
            is_plain = beside in (start, end) or end - start == len(among)
            yield Subset(among[start:end], 3 if is_plain else len(among) ** 2 / 2)


def pairs(sizes: Floats, whole: int, among: Ints) -> Iterator[Subset]:
    among = among[np.argsort(sizes[among], kind="stable")]
    found = _places(sizes[among], sizes[whole] - sizes[among], _CLOSE * sizes[whole])
    for pair in islice(((low, high) for low, high in found if low < high), _MOST_OF_A_KIND):
        yield Subset(np.sort(among[[*pair]]), len(among) ** 2 / 2)


def any_subsets(sizes: Floats, whole: int, among: Ints) -> Iterator[Subset]:
    """Meeting in the middle: every sum of one half against every sum of the other."""
    if not 2 < len(among) <= _MOST_ENUMERATED:
        return
    halves, sums = np.array_split(among, 2), []
    for half in halves:
        own = np.zeros(1)
        for size in sizes[half]:
            own = np.concatenate([own, own + size])
        sums.append(own)
    order = np.argsort(sums[1])
    found = _places(sums[1][order], sizes[whole] - sums[0], _CLOSE * sizes[whole])
    for first, second in islice(found, _MOST_OF_A_KIND):
        chosen = first + (int(order[second]) << len(halves[0]))
        parts = among[(chosen >> np.arange(len(among))) & 1 == 1]
        if len(parts) > 2:
            yield Subset(parts, 2.0 ** len(among))


def solved(figures: sparse.csr_array, whole: int, among: Ints, clock: Clock) -> Iterator[Subset]:
    """Shares from 0 to 1 of each table that make the whole. With cells enough, they are 0 or 1."""
    cells = figures[[whole]].indices
    while _MOST_ENUMERATED < len(among) <= 4 * len(cells):
        shares = figures[among][:, cells].toarray() / figures[[whole]].data
        programme = Programme(np.zeros(len(among)), np.ones(len(among)), clock)
        programme.add_rows(sparse.csr_array(shares.T), 1, 1)
        # The most tables: of a nation's regions and their states, the states.
        programme.set_costs(-np.ones(len(among)))
        point = programme.minimise()
        if point is None or np.abs(point - point.round()).max() > 1e-4:
            return
        yield Subset(among[point > 0.5], 2.0 ** min(len(among), np.log2(len(among)) * point.sum()))
        among = among[point < 0.5]


def sharing(words: Sequence[Iterable[str]]) -> dict[str, Ints]:
    """For each word that some tables have and others lack, those tables."""
    groups = defaultdict(list)
    for table, own in enumerate(words):
        for word in dict.fromkeys(own):
            groups[word].append(table)
    return {word: np.array(own) for word, own in groups.items() if 1 < len(own) < len(words)}


def name_groups(names: Sequence[str]) -> list[list[Ints]]:
    """For each table, the groups of tables that share a word of its name, such as its year."""
    words = [re.findall(r"[^\W_]+", name.casefold()) for name in names]
    shared = sharing(words)
    return [[shared[word] for word in own if word in shared] for own in words]
