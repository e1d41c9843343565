"""A class with only a method `fit`, as a mechanism. It is run on every row of every run."""

import copy
import itertools
import traceback
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from dpplan.display.formatting import exact
from dpplan.population.base import Population
from dpplan.privacy.composition import Cost
from dpplan.privacy.margins import normal_multiplier
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.release import Release, SampledRuns
from dpplan.sampling.probe import Probe, Reader, Readings
from dpplan.sampling.samples import SampleBounds, SampleSpec
from dpplan.sampling.streams import Stream
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress
from dpplan.support.types import Floats

UNCHECKED = "dpplan measures a plug-in's accuracy, and doesn't check its privacy."


class Bounds(NamedTuple):
    """Limits that hold for every row. The intercept's are 1 and 1, and a dummy's 0 and 1."""

    x_lower: Floats
    x_upper: Floats
    y_lower: float
    y_upper: float


class Budget(NamedTuple):
    """What the release may spend, with the bounds already paid for; and the intervals' level."""

    epsilon: float
    delta: float
    confidence: float


class Estimates(NamedTuple):
    """One value for each column of x. Without `se`, the intervals are taken to be normal."""

    estimate: ArrayLike
    low: ArrayLike
    high: ArrayLike
    se: ArrayLike | None = None


class Fitter(Protocol):
    """A private regression. It goes by its `name` attribute, or else by its class's name."""

    def fit(
        self, x: Floats, y: Floats, bounds: Bounds, budget: Budget, rng: np.random.Generator
    ) -> Estimates:
        """`x` has one row a record, and 1s in its first column. Use only `rng` for noise."""


@dataclass(frozen=True)
class PackedFitter:
    """Ready for a worker. Each simulation gets its own copy, so none affects another."""

    name: str
    packed: bytes = field(repr=False)
    original: Fitter | None = field(default=None, compare=False)  # only in its own process

    def __reduce__(self) -> tuple[type, tuple[str, bytes]]:
        return PackedFitter, (self.name, self.packed)

    def unpack(self) -> Fitter:
        # Unpickling here would cut a script's own class off from the script's globals.
        if self.original is not None:
            return copy.deepcopy(self.original)
        try:
            fitter: Fitter = cloudpickle.loads(self.packed)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f'A worker can\'t load the plug-in "{self.name}": {error}. Install it on every '
                "worker."
            ) from None
        return fitter


def _raised(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)[1:]  # the first is ours
    message = " ".join(str(error).split())[:200]
    # A script's class reaches a worker without its file's name.
    place = f" at line {frames[0].lineno}, in {frames[0].name}()" if frames else ""
    return f"it raised {type(error).__name__} ({message}){place}"


def _checked(answer: Estimates, terms: int, confidence: float) -> tuple[Floats, str]:
    """Estimates, standard errors, lows and highs, with NaN where unusable; and what is wrong."""
    try:
        given = Estimates(*answer)
        values = np.array(given[:3] if given.se is None else given, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape not in ((3, terms), (4, terms)):
        fault = f"it didn't return Estimates(estimate, low, high) with {terms} numbers in each"
        return np.full((4, terms), np.nan), fault
    finite = np.isfinite(values).all(axis=0)
    values[:, ~finite] = np.nan
    estimate, low, high = values[:3]
    se = values[3] if len(values) == 4 else (high - low) / (2 * normal_multiplier(confidence))
    usable = (low < high) & (se > 0)
    faults = {
        "it returned NaN or infinity": ~finite,
        "it returned an interval whose low is above its high, as if they were swapped": low > high,
        "it returned a negative standard error": se < 0,
        "it returned an interval or a standard error of no width": ~usable,
    }
    fault = next((words for words, found in faults.items() if found.any()), "")
    return np.where(usable, [estimate, se, low, high], np.nan), fault


@dataclass(frozen=True)
class _Fits(Probe):
    """Reads the whole private answer off each sample."""

    fitter: PackedFitter
    budget: Budget

    def reader(self, population: Population, spec: SampleSpec) -> Reader:
        fitter, runs, terms = self.fitter.unpack(), itertools.count(), len(population.terms)

        def attempt(rows: Floats, lower: Floats, upper: Floats) -> tuple[Floats, str]:
            # Copies, since the plug-in may work in place and other plans share these rows.
            x, y = rows[:-1].copy().T, rows[-1].copy()
            bounds = Bounds(
                lower[:-1].copy(), upper[:-1].copy(), float(lower[-1]), float(upper[-1])
            )
            rng = np.random.default_rng([spec.seed, int(Stream.NOISE), next(runs)])
            try:
                answer = fitter.fit(x, y, bounds, self.budget, rng)
            except (Exception, SystemExit) as error:
                return np.full((4, terms), np.nan), _raised(error)
            return _checked(answer, terms, self.budget.confidence)

        def read(rows: Floats, bounds: SampleBounds) -> Readings:
            answers, faults = zip(*map(attempt, rows, bounds.lower, bounds.upper), strict=True)
            return {"answers": np.array(answers), "faults": np.array(faults, dtype=object)}

        return read


class FitPlugin(Mechanism):
    """It may spend δ in any way, so a project books its ε with no guarantee."""

    _fitter: PackedFitter

    @property
    def probe(self) -> Probe:
        return _Fits(self._fitter, Budget(self.epsilon, self.delta, self.confidence))

    def release(self, runs: SampledRuns, progress: Progress) -> Release:
        estimate, se, low, high = runs.readings["answers"].swapaxes(0, 1).copy()
        fault = next(filter(None, runs.readings["faults"]), "")
        return Release(estimate, se, low, high, se, np.zeros(len(se), bool), fault)

    def cost(self, epsilon: float, delta: float) -> Cost:
        return Cost(epsilon)

    def describe_release(self) -> str:
        return (
            f"The release was made by {self.long_label}, at ε = {exact(self.epsilon)} and "
            f"δ = {self.delta:g}. {self.describe_clipping()}. {UNCHECKED}"
        )

    def describe_intervals(self) -> str:
        return "are the plug-in's own"

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.mechanism

    @property
    def long_label(self) -> str:
        return f'the plug-in "{self.mechanism}"'

    @property
    def is_built_in(self) -> bool:
        return False

    @property
    def uses_delta(self) -> bool:
        return True

    @property
    def warning(self) -> str:
        return super().warning or UNCHECKED

    @property
    def guarantee(self) -> str:
        return super().guarantee if super().warning else f"Unknown: {UNCHECKED.rstrip('.')}"
