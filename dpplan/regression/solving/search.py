"""Finds where a noisy condition holds on a log scale, without assuming that it is monotone."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dpplan.display.formatting import three_figures

_SHORTEST_STEP = 0.75  # of the tolerance, which leaves room for rounding
_WINDOW, _NARROWEST_WINDOW = 0.05, 0.01


@dataclass(frozen=True)
class Trial:
    met: bool
    margin: float  # above the target, in Monte Carlo errors
    overshoots: bool  # it fails for a reason that a smaller value would cure
    # Each condition's margin, on a scale that suits interpolation. With none, the search bisects.
    leads: tuple[float, ...] = ()


def _crossing(without: Trial, having: Trial, level: float) -> float:
    """About what share of the way from one trial to the other the last lead reaches this level."""
    shares = [
        (level - start) / (end - start)
        for start, end in zip(without.leads, having.leads, strict=False)
        if -math.inf < start < level <= end < math.inf
    ]
    return max(shares, default=0.5)


def _mends(without: Trial, having: Trial) -> bool:
    """Whether the leads show that all that one trial lacks, the other has."""
    pairs = zip(without.leads, having.leads, strict=False)
    return min((end for start, end in pairs if start < 0), default=-1) >= 0


class Search:
    """Tries values of three significant figures, each once."""

    def __init__(self, attempt: Callable[[float], Trial], whole_numbers: bool = False) -> None:
        self._attempt = attempt
        self._whole_numbers = whole_numbers
        self.trials: dict[float, Trial] = {}

    def at(self, value: float) -> Trial:
        if value not in self.trials:
            self.trials[value] = self._attempt(value)
        return self.trials[value]

    def rounded(self, value: float) -> float:
        return three_figures(round(value) if self._whole_numbers else value)

    def _between(
        self, without: float, having: float, level: float, shortest: float, longest: float
    ) -> float:
        """The value to try next. Its distance in logs from either end is within those limits."""
        span = abs(math.log(having / without))
        share = _crossing(self.at(without), self.at(having), level)
        least = min(max(shortest, span - longest) / span, 0.5)
        share = min(max(share, least), 1 - least)
        return self.rounded(without ** (1 - share) * having**share)

    def narrow(
        self,
        without: float,
        having: float,
        has: Callable[[Trial], bool],
        tolerance: float,
        level: float = 0.0,
    ) -> tuple[float, float]:
        """Close in from a value without a property and one having it, in either order.

        The property should start at a margin of about `level`. Trials with no leads are bisected.
        However far leads mislead, they cost only about one trial more than that would.
        """
        halvings = math.ceil(math.log2(max(abs(math.log(having / without)) / tolerance, 1)))
        longest = tolerance * 2**halvings
        while abs(math.log(having / without)) > tolerance:
            middle = self._between(without, having, level, _SHORTEST_STEP * tolerance, longest)
            if middle in (without, having):
                middle = self.rounded(math.sqrt(without * having))
            if middle in (without, having):
                break
            without, having = (without, middle) if has(self.at(middle)) else (middle, having)
            longest /= 2
        return without, having

    def scan(self, grid: Sequence[float], stop_when_met: bool = False) -> None:
        """Try the grid, and look for a narrow window wherever too little turns into too much."""
        self.at(grid[0])
        for below, above in itertools.pairwise(grid):
            if stop_when_met and self.first_met() is not None:
                return
            if self.at(above).overshoots and not (self.at(below).overshoots or self.at(below).met):
                self._seek_window(below, above)

    def _seek_window(self, short: float, over: float) -> None:
        def is_enough(trial: Trial) -> bool:
            return trial.met or trial.overshoots

        short, over = self.narrow(short, over, is_enough, _WINDOW)
        # Too little ends in what is left, and may do so before too much starts.
        if not self.at(over).met and _mends(self.at(short), self.at(over)):
            self.narrow(short, over, is_enough, _NARROWEST_WINDOW)

    def first_met(self) -> float | None:
        return min((value for value, trial in self.trials.items() if trial.met), default=None)

    def rise(
        self, has: Callable[[Trial], bool], within: float, tolerance: float, level: float = 0.0
    ) -> float:
        """Where the stretch of values having a property starts, given one value `within` it."""
        lacking = [
            value for value, trial in self.trials.items() if value < within and not has(trial)
        ]
        without = max(lacking, default=0.0)
        having = min(value for value in self.trials if value > without)
        return self.narrow(without, having, has, tolerance, level)[1] if lacking else having
