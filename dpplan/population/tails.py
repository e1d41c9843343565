"""What lies beyond a sample's least and greatest values: a cautious generalised Pareto tail.

On average 1/(m + 1) of a population lies beyond each end of a sample of m. The constants were
chosen on the tuning tables of benchmarks/small_files.py; docs/method.md gives their reasons.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox

from dpplan.data.formula.coding import is_binary
from dpplan.data.formula.intervals import Span
from dpplan.display.formatting import round_outwards, round_step
from dpplan.support.types import Floats, Ints

UNBOUNDED = (-math.inf, math.inf)

# Plans on fewer rows fail on the whole table too often for a verdict to be worth having.
FEWEST_ROWS = 100

# An end that holds this many rows, and this share of them, is a true bound: a zero or a top code.
_BOUND_ROWS, _BOUND_SHARE = 10, 0.02
# A shape fitted to the k outermost values has a standard error near 1/√k. So it is shrunk towards
# that of the outer fifth, as if by this many more values, and then raised to err on the heavy side.
_OUTER_SHARE, _OUTER_WEIGHT = 0.2, 100
_SHAPE_MARGIN = 0.2
_LIGHTEST_SHAPE, _HEAVIEST_SHAPE = -0.4, 0.5
# One stray value can multiply a fitted tail's reach tenfold, so the tail that is used lies halfway
# between the fit and a typical one. That one's scale is a share of the way from the median to the
# end: a large share at the long end of a skewed column, such as high incomes, and else a small one.
_TYPICAL_SHAPE = 0.3
_LONG_END_SCALE, _OTHER_END_SCALE = 0.25, 0.03
# No logged value is this large.
_LARGEST_LOG = 25
# Clipping a share s shifts a mean by about s·√n standard errors for each SD of excess.
_IGNORED_SHARE_AT_ONE_ROW = 0.01
_STEPS = 16  # the values that stand for one tail
_EXTREME_ROWS = 20  # the rows nearest an end, which lend unseen values their other columns


@dataclass(frozen=True)
class UnseenTail:
    """One open end of one column."""

    side: int  # -1 for the lower end, 1 for the upper
    end: float  # the sample's most extreme value
    share: float  # of the population, beyond `end`
    scale: float
    shape: float
    wall: float  # where a transform, such as a log, is undefined. Infinite if nowhere
    farthest: float  # the most extreme value that is possible
    step: float  # a round number, small beside the column's range
    is_whole: bool
    extreme_rows: Ints  # the positions of the rows nearest this end

    def _beyond(self, shares: Floats) -> Floats:
        """The values that these shares of the population lie beyond."""
        # The generalised Pareto quantile: scale·((share/s)^shape − 1)/shape.
        excess = self.scale * boxcox(self.share / shares, self.shape)
        values = self.end + self.side * excess
        if math.isfinite(self.wall):
            values = self.wall + (self.end - self.wall) * np.exp(-excess)
        outwards = np.ceil(self.side * values) if self.is_whole else self.side * values
        return np.asarray(self.side * np.minimum(outwards, self.side * self.farthest))

    def values(self, n: float) -> tuple[Floats, Floats]:
        """Values that stand for the tail in n rows, outwards, and the share of rows at each."""
        last = max(_IGNORED_SHARE_AT_ONE_ROW / math.sqrt(n), 1 / n)
        if last >= self.share:
            return np.empty(0), np.empty(0)
        edges = np.geomspace(self.share, last, _STEPS)
        middles = np.r_[np.sqrt(edges[1:] * edges[:-1]), last]
        return self._beyond(middles), -np.diff(edges, append=0.0)

    def limit(self, n: float) -> float:
        """A round limit that clips none of the tail in n rows."""
        values, _ = self.values(n)
        if not len(values):
            return self.end
        reach = float(values[-1])
        step = min(self.step, round_step(min(abs(reach - self.wall), 1e300) / 10))
        rounded = round_outwards(reach, reach, max(step, 1.0) if self.is_whole else step)
        outwards = max(self.side * rounded[self.side > 0], self.side * reach)
        return self.side * min(outwards, self.side * self.farthest) + 0.0


def _shape(rising: Floats) -> float:
    """Of the excesses over the first, by probability-weighted moments (Hosking and Wallis 1987)."""
    excesses, count = rising[1:] - rising[0], len(rising) - 1
    weighted = excesses @ (1 - (np.arange(1, count + 1) - 0.35) / count) / count
    return float(2 - excesses.mean() / (excesses.mean() - 2 * weighted))


def _fit(outer: Floats, count: int, typical_scale: float) -> tuple[float, float]:
    """The scale and shape beyond the last of some rising values, mainly from the last `count`."""
    top, weight = outer[-count - 1 :], count / (count + _OUTER_WEIGHT)
    # Ties can give any negative shape, and -1 is already that of a uniform distribution.
    shape = weight * max(_shape(top), -1) + (1 - weight) * max(_shape(outer), -0.6)
    shape = float(np.clip(shape, _LIGHTEST_SHAPE, 0.8))
    scale = float((top[1:] - top[0]).mean()) * (1 - shape)  # the mean excess is scale/(1 − shape)
    shape = min(shape + _SHAPE_MARGIN, _HEAVIEST_SHAPE)
    # Beyond a threshold that is k times rarer, the scale is k^shape times as large.
    scale *= count**shape
    return math.sqrt(scale * typical_scale), (shape + _TYPICAL_SHAPE) / 2


def _never_negative(values: Floats, is_whole: bool) -> bool:
    """Counts, shares and amounts of money have no negative values, where a logged wage may."""
    least, most, mean = values.min(), values.max(), values.mean()
    if least <= 0 or is_whole:
        return bool(least >= 0)
    may_be_a_log = 1 < most < _LARGEST_LOG and most - mean < 2 * (mean - least)
    return not (may_be_a_log and 3 * least < mean)


def unseen_tails(
    values: Floats, possible: Span = UNBOUNDED, defined: Span = UNBOUNDED
) -> list[UnseenTail]:
    """The open ends of a sample. No value lies outside `possible`, or on or outside `defined`."""
    rows = np.flatnonzero(~np.isnan(values))
    values = values[rows]
    count, ends = len(values), (float(values.min()), float(values.max()))
    if ends[0] == ends[1] or (ends == (0, 1) and is_binary(values)):
        return []
    is_whole = bool((values == np.rint(values)).all())
    if _never_negative(values, is_whole):
        possible = max(possible[0], 0.0), possible[1]
    fitted = min(int(3 * math.sqrt(count)), count - 1)
    outermost = max(fitted, int(_OUTER_SHARE * count))
    step, median = round_step((ends[1] - ends[0]) / 20), np.median(values)
    tails = []
    for side, end, farthest, wall in zip((-1, 1), ends, possible, defined, strict=True):
        if is_whole and math.isfinite(wall):
            farthest = side * min(side * farthest, math.ceil(side * wall) - 1)
        is_bound = (values == end).sum() >= max(_BOUND_ROWS, _BOUND_SHARE * count)
        if is_bound or side * end >= min(side * farthest, side * wall):
            continue
        nearest = np.argpartition(-side * values, outermost)[: outermost + 1]
        nearest = nearest[np.argsort(side * values[nearest], kind="stable")]
        # Towards a wall the tail is fitted to the log of the distance, so it never gets there.
        outer = np.r_[ends[side < 0], median, values[nearest]]
        outer = -np.log(abs(outer - wall)) if math.isfinite(wall) else side * outer
        (other_end, middle), outer = outer[:2], outer[2:]
        if outer[-1] > max(outer[-fitted - 1], middle):
            reach = outer[-1] - middle
            typical = _LONG_END_SCALE if reach > 2 * (middle - other_end) else _OTHER_END_SCALE
            scale, shape = _fit(outer, fitted, typical * reach)
            share, extreme = 1 / (count + 1), rows[nearest[-_EXTREME_ROWS:]]
            tails.append(
                UnseenTail(side, end, share, scale, shape, wall, farthest, step, is_whole, extreme)
            )
    return tails


def limits_for(ends: Span, tails: list[UnseenTail], n: float) -> Span:
    """A sample's range, stretched to hold its unseen tails in n rows."""
    reached = [*ends, *(tail.limit(n) for tail in tails)]
    return min(reached), max(reached)


def too_few_rows(count: int) -> str:
    """Why a sample of this size gets no verdict, or nothing if it does."""
    if count >= FEWEST_ROWS:
        return ""
    return (
        f"{count:,} usable rows are too few to tell how far the confidential data's tails reach, "
        "and the noise and the clipping bias both depend on that."
    )


TOO_FEW_REMEDY = (
    f"Use a file with at least {FEWEST_ROWS} rows, and preferably 500 or more. If the confidential "
    "data have no values beyond the file's, treat the file as the whole population."
)
