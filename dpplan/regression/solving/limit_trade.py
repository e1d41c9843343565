"""What one public limit buys and costs: a tighter one needs less noise, and biases the fit."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dpplan.data.formula.values import resolve
from dpplan.display.charts.spec import Axis, Band, Chart, Rule, Series
from dpplan.plan.base import Key
from dpplan.population.base import Population
from dpplan.privacy.margins import HARMLESS_BIAS
from dpplan.regression.assessment.assessment import focus_terms
from dpplan.regression.assessment.draws import beside
from dpplan.regression.assessment.metrics import MAX_REPAIRED
from dpplan.regression.estimators.errors import fit_sums
from dpplan.regression.mechanisms.release import SampledRuns
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.sampling.samples import SampleBounds, Samples
from dpplan.support.blas import one_thread
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, silent
from dpplan.support.types import Floats

End = Literal["lower", "upper"]
Limits = tuple[float, float]

_TAIL_SHARES = np.array([0.0001, 0.001, 0.003, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3])
_RUNS = 500  # which gives the noise's SD to about 4%
_WORTHWHILE_GAIN = 0.05  # a smaller one is within that error
_TAILS_TRIMMED = 3
_BINS = 40


def clipped_shares(values: Floats, limits: Limits) -> tuple[float, float]:
    """The shares of rows below and above the limits."""
    return float((values < limits[0]).mean()), float((values > limits[1]).mean())


def with_end(limits: Limits, end: End, value: float) -> Limits:
    return (value, limits[1]) if end == "lower" else (limits[0], value)


def histogram(name: str, values: Floats, limits: Limits) -> Chart:
    """The column's values, with what the limits clip shaded."""
    least, most = float(values.min()), float(values.max())
    edges = np.linspace(least, most, _BINS + 1)
    if (values == np.rint(values)).all():  # bins of equal counts of whole numbers
        width = np.ceil((most - least + 1) / (1.5 * _BINS))
        edges = least - 0.5 + width * np.arange((most - least) // width + 2)
    shares = np.histogram(values, edges)[0] / len(values)
    tails = ((edges[0], limits[0], limits[0] > least), (limits[1], edges[-1], limits[1] < most))
    return Chart(
        f"{name} in the table",
        Axis(name),
        Axis("Share of rows", percent=True, span=(0, 1.15 * float(shares.max()))),
        (Series(name, (edges[1:] + edges[:-1]) / 2, shares, "bars"),),
        (Rule("x", limits[0], "lower"), Rule("x", limits[1], "upper")),
        tuple(Band(float(start), float(end), "") for start, end, bites in tails if bites),
    )


@dataclass(frozen=True)
class LimitTrade:
    """Arrays have one row for each limit tried, the widest first, and one column a term."""

    column: str
    end: End
    current: float
    terms: tuple[str, ...]
    focus: list[int]
    tried: Floats
    bias: Floats
    noise_sd: Floats  # NaN where the noise swamps the data
    ols_se: Floats

    @property
    def error(self) -> Floats:
        return np.hypot(self.bias, self.noise_sd)

    @property
    def is_swamped(self) -> bool:
        return bool(np.isnan(self.noise_sd).any())

    def better_limit(self, term: str) -> float | None:
        """The widest limit with about the least error for `term`, unless the current one has it.

        Its bias must be harmless to every focus term, and so must that of each wider limit: a
        bias that merely crosses 0 in the synthetic file won't do so in the confidential data.
        """
        worst_so_far = np.maximum.accumulate(abs(self.bias))
        spread = np.hypot(self.noise_sd, self.ols_se)
        harmless = (worst_so_far <= HARMLESS_BIAS * spread)[:, self.focus].all(axis=1)
        error = np.where(harmless, self.error[:, self.terms.index(term)], np.inf)
        widest_good = int(np.argmax(error <= error.min() * (1 + _WORTHWHILE_GAIN)))
        is_current = self.tried == self.current
        if not harmless.any() or (error[is_current] <= error.min() * (1 + _WORTHWHILE_GAIN)).any():
            return None
        return float(self.tried[widest_good])

    def chart(self, term: str) -> Chart:
        index = self.terms.index(term)
        bias, error, ols_se = abs(self.bias[:, index]), self.error[:, index], self.ols_se[index]
        known = error[np.isfinite(error)]
        # Far from the best limit the error can be a hundred times larger, and would flatten it.
        top = np.nanmax([*error[self.tried == self.current], 4 * min(known, default=np.inf)])
        top = 1.15 * max(min(top, max(known, default=bias.max())), ols_se)
        least, most = float(self.tried.min()), float(self.tried.max())
        log_span = (least / 1.1, most * 1.1) if 0 < 20 * least < most else None
        return Chart(
            f"Bias against noise, for {term}",
            Axis(f"{self.end.capitalize()} limit of {self.column}", bool(log_span), span=log_span),
            Axis("In the coefficient's units", span=(0, float(top))),
            (
                Series("Both together", self.tried, error),
                Series("Noise (SD)", self.tried, self.noise_sd[:, index]),
                Series("Clipping bias", self.tried, bias),
            ),
            (
                Rule("x", self.current, f"now {self.current:g}"),
                Rule("y", float(ols_se), "standard error without privacy"),
            ),
        )


def _candidates(values: Floats, end: End, current: float, default: float) -> list[float]:
    """Round limits from the default one to well inside the column, the widest first."""
    extreme = float(values.min() if end == "lower" else values.max())
    tails = _TAIL_SHARES if end == "lower" else 1 - _TAIL_SHARES
    inner = np.quantile(values, tails, method="nearest")
    # The best limit may lie in the gap before an outlier.
    spots = np.array([*inner, *np.linspace(extreme, inner[-1], 5)[1:-1]])
    if default != extreme:  # and so it may in the unseen tail
        spots = np.r_[spots, extreme + (default - extreme) * np.array([0.15, 0.3, 0.5, 0.75])]
    scale = np.minimum(abs(spots - np.median(values)), abs(spots))
    rounded = {
        round(float(spot), 1 - int(np.floor(np.log10(size)))) if size else float(spot)
        for spot, size in zip(spots, scale, strict=True)
    }
    least, most = min(values.min(), default), max(values.max(), default)
    inside = {spot for spot in rounded if least < spot < most}
    return sorted({default, extreme, current, *inside}, reverse=end == "upper")


def _bias_and_noise(population: Population, plan: RegressionPlan, n: int) -> tuple[Floats, Floats]:
    """The release is repeated on a sample's expected sums, so that it varies by noise alone."""
    limits, weights = population.public_limits(plan.privacy.limits, n), population.weights
    means = population.pool_sums(np.arange(len(weights)), limits.pool)
    sums = np.broadcast_to(population.freedom(n).rows * means, (_RUNS, *means.shape))
    samples = Samples(sums, sums, SampleBounds.starting(_RUNS, population.width, limits))
    fit = fit_sums(population, sums[:1], n).of(np.zeros(_RUNS, dtype=np.int64))
    if not np.isfinite(clipped_fit := population.terms_at(fit.estimate[0])).all():
        raise InputError("These limits leave nothing to fit.")
    spec = plan.sample_spec(n)._replace(runs=_RUNS)
    release = plan.privacy.release(SampledRuns(population, spec, samples, fit, {}), silent)
    usable = release.estimate[~release.repaired & np.isfinite(release.estimate).all(axis=1)]
    own = slice(len(clipped_fit))
    is_swamped = len(usable) < (1 - MAX_REPAIRED) * _RUNS
    noise_sd = np.full(len(clipped_fit), np.nan) if is_swamped else usable.std(axis=0)[own]
    bias = clipped_fit - population.truth
    return bias + beside(bias, population.unseen_bias(n, limits)[own]), noise_sd


def trimmed_limits(simulator: Simulator, plan: RegressionPlan, term: str) -> dict[str, Limits]:
    """The plan's limits, with the few longest tails each cut where that serves `term` best."""
    design, limits = simulator.design(plan), simulator.limits(plan)
    tails: list[tuple[float, str, End]] = []
    for name, values in design.sources.items():
        (lower, upper), (low, high) = limits[name], np.quantile(values, [0.01, 0.99])
        width = (upper - lower) or 1.0
        tails += [((low - lower) / width, name, "lower"), ((upper - high) / width, name, "upper")]
    trimmed, fixed = dict(plan.privacy.limits), simulator.servers_limits(plan)
    for length, name, end in sorted(tails, reverse=True)[:_TAILS_TRIMMED]:
        if length > _WORTHWHILE_GAIN and resolve(name, fixed) not in fixed:
            so_far = plan.with_changes({"privacy.limits": trimmed})
            if (better := limit_trade(simulator, so_far, name, end).better_limit(term)) is not None:
                trimmed[name] = limits[name] = with_end(limits[name], end, better)
    return trimmed


def limit_trade(
    simulator: Simulator, plan: RegressionPlan, column: str, end: End, progress: Progress = silent
) -> LimitTrade:
    """Moves one end of one column's limits, and holds the rest of the plan as it is."""
    if plan.privacy.probe is not None:  # the trade is worked out on sums alone
        raise InputError(
            f"A limit's bias and noise can't be charted for {plan.privacy.long_label}."
        )
    design, population = simulator.design(plan), simulator.population(plan)
    n, limits = simulator.sample_size(plan), simulator.limits(plan)
    current = limits[column][end == "upper"]
    default = population.limits_in_force({}, n)[column][end == "upper"]
    candidates = _candidates(design.sources[column], end, current, default)
    found = {}
    stated = dict(simulator.stated_limits(plan))
    for done, value in enumerate(candidates):
        progress(done / len(candidates))
        # Asymptotic intervals cost least, and only the estimates are used.
        changes: dict[Key, object] = {"privacy.interval": "asymptotic", "privacy.limits": stated}
        if value != current:  # an outcome with no stated limits follows an assumed effect
            changes["privacy", "limits", column] = with_end(limits[column], end, value)
        try:
            with one_thread(), np.errstate(all="ignore"):
                found[value] = _bias_and_noise(population, plan.what_if(changes), n)
        except (InputError, np.linalg.LinAlgError):  # it passes the other end, or leaves no fit
            continue
    if current not in found:
        raise InputError(f'These limits leave too little of "{column}" to fit. Widen them.')
    bias, noise_sd = np.array(list(found.values())).swapaxes(0, 1)
    return LimitTrade(
        column,
        end,
        current,
        population.terms,
        focus_terms(plan, population.terms),
        np.array(list(found)),
        bias,
        noise_sd,
        population.standard_errors(n),
    )
