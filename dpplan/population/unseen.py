"""The rows that the confidential data have and a sample of them lacks.

They can only harm a plan. They bias a fit that clips them, and stretch bounds and sensitivities
that are read off the data. They never widen the intervals without privacy, since a tail that errs
on the heavy side would then flatter the CI ratio.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dpplan.data.formula.design import Design
from dpplan.data.formula.intervals import Span
from dpplan.data.formula.ranges import possible_range
from dpplan.population.tails import UnseenTail, limits_for, unseen_tails
from dpplan.support.memo import Memo
from dpplan.support.types import Floats, Ints

# Which rows lie in an unseen tail is unknown, and they may be alike. So a tail's bias is taken
# with its standard error, as if it held this many kinds of row.
KINDS_OF_ROW = 3
_BISECTIONS = 60


@dataclass(frozen=True)
class UnseenRows:
    """Copies of a file's most extreme rows, each with one value moved out into its tail."""

    picks: Ints  # the rows that they copy
    sources: dict[str, Floats]
    weights: Floats  # shares of the population
    tail: Ints  # which tail each is in

    def bias(self, pulls: Floats) -> Floats:
        """The likely size of each term's bias, given each row's pull on it for a weight of 1.

        Tails are combined by their root sum of squares, since they can't be relied on to cancel.
        The sign is that of their sum.
        """
        pulls = pulls * self.weights
        squares = np.zeros(len(pulls))
        for tail in np.unique(self.tail):
            own = self.tail == tail
            copied = len(np.unique(self.picks[own]))
            by_row = copied * pulls[:, own].reshape(len(pulls), -1, copied).sum(axis=1)
            squares += by_row.mean(axis=1) ** 2 + by_row.var(axis=1) / KINDS_OF_ROW
        return np.asarray(np.copysign(np.sqrt(squares), pulls.sum(axis=1)))


def _wall(is_defined: Callable[[float], bool], end: float, reach: float) -> float:
    """The nearest value from `end` to `end + reach` at which the model is undefined."""
    inside, outside = end, end + reach
    if is_defined(outside):
        return math.copysign(math.inf, reach)
    for usual in (0.0, -1.0):  # the walls of log and log1p, which bisection would only approach
        is_between = min(inside, outside) < usual < max(inside, outside)
        if is_between and not is_defined(usual) and is_defined(usual + (end - usual) * 1e-12):
            return usual
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if is_defined(middle) else (inside, middle)
    return outside


class ModelTails:
    """The open ends of a model's sources. A file that is the whole population has none."""

    def __init__(self, design: Design, is_sample: bool) -> None:
        self._design = design
        self._tails: dict[str, list[UnseenTail]] = {}
        self._default_limits: Memo[dict[str, Span]] = Memo(4)
        # Each source is stretched within what those before it leave, as log(a - b) needs.
        widest = design.ranges
        for name, values in design.sources.items() if is_sample else ():
            possible = possible_range(design.conditions, name)
            self._tails[name] = unseen_tails(values, possible, self._defined(name, widest))
            widest[name] = limits_for(widest[name], self._tails[name], 1e9)

    def _defined(self, name: str, limits: dict[str, Span]) -> Span:
        low, high = limits[name]

        def is_defined(value: float) -> bool:
            stretched = min(low, value), max(high, value)
            return self._design.is_bounded_by(limits | {name: stretched}, name)

        # No tail reaches a thousand times the range beyond the sample.
        reach = 1000 * (high - low)
        return _wall(is_defined, low, -reach), _wall(is_defined, high, reach)

    def default_limits(self, n: int) -> dict[str, Span]:
        def find() -> dict[str, Span]:
            ranges = self._design.ranges.items()
            return {name: limits_for(ends, self._tails.get(name, []), n) for name, ends in ranges}

        return self._default_limits.get(n, find)

    def shares_beyond(self, name: str, limits: Span, n: int) -> tuple[float, float]:
        """The shares of the population that are unseen, and lie below and above the limits."""
        found = [tail.values(n) for tail in self._tails.get(name, [])]
        below = sum(float(shares @ (values < limits[0])) for values, shares in found)
        return below, sum(float(shares @ (values > limits[1])) for values, shares in found)

    def _blocks(self, n: int) -> Iterator[tuple[str, Ints, Floats, Floats]]:
        for name, tails in self._tails.items():
            for tail in tails:
                (values, shares), copied = tail.values(n), len(tail.extreme_rows)
                if len(values):
                    picks = np.tile(tail.extreme_rows, len(values))
                    yield name, picks, values.repeat(copied), shares.repeat(copied) / copied

    def rows(self, n: int) -> UnseenRows | None:
        """None if n rows would hold nothing that the file hasn't seen."""
        if not (blocks := list(self._blocks(n))):
            return None
        names, picks, values, weights = zip(*blocks, strict=True)
        tail = np.arange(len(blocks)).repeat([len(each) for each in picks])
        every = np.concatenate(picks)
        sources = {name: column[every] for name, column in self._design.sources.items()}
        for index, name in enumerate(names):
            sources[name][tail == index] = values[index]
        return UnseenRows(every, sources, np.concatenate(weights), tail)
