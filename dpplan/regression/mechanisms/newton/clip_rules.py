"""From what a histogram shows to a release's clip, given the budget and the public file."""

import math

import numpy as np

from dpplan.data.formula.coding import is_binary
from dpplan.population.base import Population
from dpplan.regression.mechanisms.newton.budget import NewtonBudget, Shares
from dpplan.regression.mechanisms.newton.clipping import Sizes
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.support.types import Floats

_EVENT_MARGIN = 1.5  # standard deviations of its design
# While a release's noise is less than these, some is traded for less bias.
_CHEAP_IN_AN_ESTIMATE = 0.55  # in standard errors, which widens an interval by about a sixth
_CHEAP_IN_A_VARIANCE, _CHEAP_IN_THE_SUMS = 0.04, 0.12  # as shares of them
_MOST_WIDENING, _WIDEST = 10, 70  # times the clip, and in SDs. Stray values seldom lie further


def _size_of_an_event(population: Population) -> float:
    """A rare outcome's score in one direction, or 0 for an outcome that isn't a count or 0 and 1.

    They may be too few for a histogram to see, and clipping them all leaves nothing to fit.
    """
    y, shares = population.rows.columns[-1], population.weights
    if population.structure.method.family == "linear" and not is_binary(y):
        return 0.0
    residuals = y - shares @ y
    squares = np.minimum(residuals**2, 1)
    in_sds = math.sqrt((shares @ squares**2) / (shares @ squares) / (shares @ residuals**2))
    return in_sds / float(population.whitening[-1, -1]) / math.sqrt(population.structure.group_rows)


class ClipRules:
    def __init__(
        self, population: Population, coordinates: Coordinates, budget: NewtonBudget
    ) -> None:
        self._coordinates, self._budget = coordinates, budget
        self._event = _size_of_an_event(population)

    def of_an_event(self, directions: int) -> float:
        """The least clip on a score."""
        return self._event * (math.sqrt(directions) + _EVENT_MARGIN)

    def for_designs(self, sizes: Sizes, share: float) -> Floats:
        """It leans towards the public file's largest design, as far as the noise allows.

        That holds a category whose rows are too few to be seen, and no more than one that is seen.
        """
        clip, seen = sizes.tight_clip, sizes.farthest
        known, budget = self._coordinates.largest_design, self._budget
        noise = (
            math.sqrt(2 * self._coordinates.width) * float(budget.sd(1.0, share)) / budget.groups
        )
        wider = np.maximum(np.cbrt(clip * _CHEAP_IN_THE_SUMS / noise), clip)
        return np.asarray(np.minimum(wider, np.maximum(known, np.minimum(seen**2 / known, clip))))

    def for_scores(
        self, sizes: Sizes, unit: Floats, directions: int, shares: Shares
    ) -> tuple[Floats, Floats]:
        """Each run's clip for their total, and for their errors. `sizes` are in this unit."""
        budget, typical = self._budget, unit * sizes.typical / math.sqrt(directions)
        least = np.minimum(sizes.tight_clip, sizes.holding * sizes.stretch)
        least, wide = np.maximum(
            unit * np.array([least, sizes.wide_clip]), self.of_an_event(directions)
        )
        cheap = (
            _CHEAP_IN_AN_ESTIMATE
            * typical
            * math.sqrt(budget.groups)
            / budget.sd(1.0, shares.total)
        )
        widest = np.minimum(_MOST_WIDENING * wide, _WIDEST * typical)
        clip = np.maximum(np.minimum(np.cbrt(wide * cheap**2), widest), wide)
        if not shares.errors:
            return clip, clip
        # The noise in a variance, as a share of it, is this times (clip/typical)².
        sd = float(budget.sd(1.0, shares.errors))
        noise = (math.sqrt(2 * budget.clusters) * sd**2 or sd) / budget.groups
        return clip, (typical * math.sqrt(_CHEAP_IN_A_VARIANCE / noise)).clip(least, clip)
