"""Compares each run's private answer with the fit without privacy, and sums up each term."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import bdtrik, ndtri, stdtrit

from dpplan.privacy.margins import USUAL_POWER
from dpplan.regression.assessment.draws import Draws, Setting
from dpplan.regression.assessment.joint_tests import TEST_FIGURES
from dpplan.regression.plan import RegressionPlan, Tolerances
from dpplan.support.types import Bools, Floats

# What makes intervals invalid, or a model miss: see "Validity and the verdict" in docs/method.md.
MAX_REPAIRED = 0.05
MAX_COVERAGE_LOSS = 0.05
MAX_OLS_SHORTFALL = 0.10
MAX_FAILED = 0.5
NEAR_ZERO_POWER = 0.5

# That sound intervals are called invalid; a solver or a map judges hundreds of plans.
_CHANCE = 1e-5
_ROUNDING = 1e-12
_SDS_A_MAD = 1.4826  # a normal's SD over its median absolute deviation, 1/Φ⁻¹(3/4)

# The model's, and so the same for every term.
PREDICTION_FIGURES = ("prediction_coverage", "ols_prediction_coverage")

# One array for each column, of shape (runs, terms).
RunColumns = dict[str, np.ndarray]


def _margins(draws: Draws, confidence: float) -> tuple[Floats, Floats]:
    """Without privacy: as stated, and with errors like the release's. Privacy adds the rest."""
    multiplier = stdtrit(draws.setting.model.freedom, 0.5 + confidence / 2)
    return multiplier * draws.ols_se, multiplier * draws.like_se


def compare_runs(draws: Draws, confidence: float, tolerances: Tolerances) -> RunColumns:
    setting, release = draws.setting, draws.release
    ols, truth = draws.ols_estimate, np.array(setting.truth)
    margin, like_margin = _margins(draws, confidence)
    usable = np.isfinite(ols + release.estimate + release.se + release.low + release.high)
    usable &= release.se > 0
    estimate, se, low, high = (
        np.where(usable, values, np.nan)
        for values in (release.estimate, release.se, release.low, release.high)
    )
    sd = np.where(usable, release.sd, np.nan)
    columns: RunColumns = {
        "estimate": estimate,
        "se": se,
        "low": low,
        "high": high,
        "ols_estimate": ols,
        "ols_se": draws.ols_se,
        "ols_low": ols - margin,
        "ols_high": ols + margin,
        "ess": setting.n * (draws.like_se / sd) ** 2,
        "ci_ratio": (high - low) / (2 * like_margin),
        "covers": (low <= truth) & (truth <= high),
        "ols_covers": np.abs(ols - truth) <= margin,
        "significant": (low > 0) | (high < 0),
        "ols_significant": np.abs(ols) > margin,
        "sign_match": np.sign(estimate) == np.sign(ols),
    }
    same_call = usable & (columns["significant"] == (np.abs(ols) > like_margin))
    if release.p_value is not None:  # a reader may go by either
        columns["p_value"] = release.p_value
        same_call &= (release.p_value < 1 - confidence) == (np.abs(ols) > like_margin)
    meets_error = np.abs(estimate - ols) <= tolerances.relative_error * np.abs(ols)
    meets_ci_ratio = columns["ci_ratio"] <= tolerances.ci_ratio
    return columns | {
        "significance_match": same_call,
        "meets_error": meets_error,
        "meets_ci_ratio": meets_ci_ratio,
        "meets_all": columns["sign_match"] & same_call & meets_error & meets_ci_ratio,
        "escaped": np.broadcast_to(draws.escaped[:, None], ols.shape),
        "repaired": np.broadcast_to(release.repaired[:, None], ols.shape),
        "failed": ~usable,
    }


def _over(total: np.ndarray, count: np.ndarray) -> Floats:
    return np.asarray(total / np.where(count > 0, count, np.nan))


def _totals(values: Bools | Floats) -> Floats:
    """Over the runs. With few columns, a product is several times as fast as a sum."""
    return np.asarray(np.ones(len(values)) @ values.astype(float, copy=False))


def _share(events: Bools, among: Bools | None = None) -> tuple[Floats, Floats]:
    count: Floats | int = len(events)
    if among is not None and not among.all():
        events, count = events & among, _totals(among)
        count[count == 0] = np.nan
    share = _totals(events) / count
    return share, np.sqrt(share * (1 - share) / count)


def _mean(values: Floats) -> tuple[Floats, Floats]:
    known = np.isfinite(values)
    count = _totals(known)
    mean = _over(_totals(np.where(known, values, 0)), count)
    squares = _totals(np.where(known, values - mean, 0) ** 2)
    return mean, np.sqrt(_over(squares, count * (count - 1)))


def median_with_error(values: Floats) -> tuple[Floats, Floats]:
    """Each column's median. Its rank has a standard deviation of √count/2, which gives its SE."""
    ordered = np.sort(values, axis=0)  # NaN last
    count = _totals(np.isfinite(values))

    positions = (count - 1) / 2 + np.outer([0, 1, -1], np.sqrt(count))
    positions = positions.clip(0, np.maximum(count - 1, 0))
    below, above = (
        ordered[rounded(positions).astype(int), np.arange(len(count))]
        for rounded in (np.floor, np.ceil)
    )
    middle, high, low = below + (above - below) * (positions % 1)
    return middle, (high - low) / 4


@lru_cache(64)
def coverage_allowance(limit: float, confidence: float, runs: int) -> float:
    """`limit`, or with few runs the shortfall that chance alone can give sound intervals."""
    return max(limit, math.ceil(bdtrik(1 - _CHANCE, runs, 1 - confidence)) / runs - 1 + confidence)


@lru_cache(64)
def _repair_allowance(runs: int) -> float:
    """5%, or with few runs the share that a true rate of 2% can reach by chance."""
    return max(MAX_REPAIRED, math.ceil(bdtrik(0.999, runs, 0.02)) / runs)


@dataclass(frozen=True)
class Check:
    """One condition on every term: `value` must be at least `floor`, where it `counts`."""

    value: Floats
    floor: Floats | float
    counts: Bools | bool = True

    @cached_property
    def holds(self) -> Bools:
        return np.asarray((self.value >= self.floor - _ROUNDING) | np.logical_not(self.counts))

    def margin(self, runs: int) -> Floats:
        """How far each term is above the floor, in Monte Carlo standard errors."""
        rate = np.clip(self.floor, 1 / runs, 1 - 1 / runs)
        distance = (np.fmax(self.value, 0) - self.floor) / np.sqrt(rate * (1 - rate) / runs)
        # A floor of 0 can't be missed.
        return np.where(self.counts & (np.asarray(self.floor) > 0), distance, np.inf)

    def lead(self, runs: int) -> Floats:
        """Near the floor it is the margin. Being in probits, it doesn't flatten towards 0 or 1."""
        rate = np.clip(self.floor, 1 / runs, 1 - 1 / runs)
        value = ndtri(np.fmax(self.value, 0.5 / runs).clip(max=1 - 0.5 / runs))
        floor = ndtri(rate)
        error = np.sqrt(2 * np.pi * rate * (1 - rate) / runs) * np.exp(floor**2 / 2)
        return np.where(np.isinf(self.margin(runs)), np.inf, (value - floor) / error)


def _all_hold(*checks: Check) -> Bools:
    return np.asarray(np.all([check.holds for check in checks], axis=0))


@dataclass(frozen=True)
class JointMetrics:
    """Each array has one value for each joint test."""

    figures: dict[str, Floats]
    valid: Bools  # it rejects a true hypothesis about as seldom as it should
    keeps_power: Bools
    like_power: Floats  # without privacy, and with errors like the release's


@dataclass(frozen=True)
class Metrics:
    """Each term's figures, with `ess` and `ci_ratio` still in place where it is invalid."""

    figures: dict[str, Floats]
    spread: Floats  # the private estimate's standard deviation, robust to a few wild runs
    validity: dict[str, Check]
    tolerances: dict[str, Check]
    model_covers: Check
    model_covers_well: Check
    # The medians over runs: standard errors and half-widths, without and with privacy.
    se: Floats
    private_se: Floats
    ols_margin: Floats
    margin: Floats
    like_power: Floats  # as the figure `ols_power`, but with errors like the release's
    detectable_effect: Floats  # the smallest that the private test finds with the usual power
    effect_is_known: Bools  # it is assumed, or the file can tell it from 0
    tests: JointMetrics
    can_judge: bool
    fault: str | None  # the mechanism's own word on its first failed run

    @cached_property
    def valid(self) -> Bools:
        return _all_hold(*self.validity.values())

    @property
    def checks(self) -> list[Check]:
        """All that a verdict asks for."""
        return [*self.validity.values(), *self.tolerances.values(), self.model_covers]

    @property
    def like_coverage(self) -> Floats:
        """As the figure `ols_coverage`, but with errors like the release's."""
        return self.model_covers.value

    def least_covered(self, check: Check, among: list[int]) -> int | None:
        """Of the terms that fail this check on the model's own coverage, the worst."""
        short = [term for term in among if not check.holds[term]]
        return min(short, key=lambda term: check.value[term], default=None)

    @cached_property
    def passes(self) -> Bools:
        return self.can_judge & _all_hold(*self.validity.values(), *self.tolerances.values())


def _known_effects(plan: RegressionPlan, setting: Setting) -> Bools:
    """A sample's coefficient stands for the true one only if it is significant there, at 5%."""
    if not setting.file.is_sample:
        return np.ones(len(setting.terms), dtype=bool)
    critical = stdtrit(setting.model.file_freedom, 0.975)
    significant = np.abs(setting.truth) > critical * np.array(setting.file_se)
    assumed = [plan.effects.keys() >= set(terms) for terms in setting.model.rests_on]
    return np.asarray(significant | assumed)


def _detectable_effect(columns: RunColumns, target: Floats) -> Floats:
    """An effect moves a whole interval, which clears 0 if that exceeds target − low."""
    room = np.array([target - columns["low"], columns["high"] - target])
    ordered = np.sort(room, axis=1)  # NaN last, as a failed run detects nothing
    return np.asarray(ordered[:, math.ceil(USUAL_POWER * room.shape[1]) - 1].max(axis=0))


def _measure_tests(draws: Draws, plan: RegressionPlan) -> JointMetrics:
    """A failed run finds nothing, and has no part in a size."""
    setting, confidence, runs = draws.setting, plan.privacy.confidence, len(draws.escaped)
    known = [
        not setting.file.is_sample
        or test.file_p_value < 0.05
        or plan.effects.keys() >= set(test.rests_on)
        for test in setting.tests
    ]
    figures: dict[str, Floats] = {}
    for name, p in zip(TEST_FIGURES, np.moveaxis(draws.test_p_values, -1, 0), strict=True):
        is_size = name.endswith("size")
        share, error = _share(p < 1 - confidence, np.isfinite(p) if is_size else None)
        blank = np.where(np.logical_or(known, is_size), 0, np.nan)
        figures |= {name: share + blank, f"{name}_se": error + blank}
    allowed = coverage_allowance(plan.privacy.most_coverage_loss, confidence, runs)
    valid = figures["size"] <= np.fmax(figures["like_size"], 1 - confidence) + allowed
    lost = np.nan_to_num(figures["like_power"] - figures["power"])
    shown = {name: each for name, each in figures.items() if not name.startswith("like")}
    keeps_power = lost <= plan.tolerances.significance_mismatch
    return JointMetrics(shown, valid, keeps_power, figures["like_power"])


def measure(draws: Draws, columns: RunColumns, plan: RegressionPlan) -> Metrics:
    runs, confidence, tolerances = len(draws.escaped), plan.privacy.confidence, plan.tolerances
    known = _known_effects(plan, draws.setting)
    usable, fitted = ~columns["failed"], np.isfinite(draws.ols_estimate)
    truth, target = np.array(draws.setting.truth), np.array(draws.setting.ols_target)
    bias, bias_se = _mean(columns["estimate"] - draws.ols_estimate)
    nonzero_truth = np.where(truth == 0, np.nan, truth)
    shares = ("sign_match", "significance_match", "meets_error", "meets_ci_ratio", "meets_all")
    estimates = {
        "ess": median_with_error(columns["ess"]),
        "ci_ratio": median_with_error(columns["ci_ratio"]),
        "coverage": _share(columns["covers"], usable),
        "ols_coverage": _share(columns["ols_covers"], fitted),
        "power": _share(columns["significant"]),
        "ols_power": _share(columns["ols_significant"]),
        "bias": (bias, bias_se),
        "relative_bias": (bias / nonzero_truth, bias_se / np.abs(nonzero_truth)),
        **{name: _share(columns[name]) for name in (*shares, "escaped", "repaired", "failed")},
    }
    if "p_value" in columns:
        estimates["p_value_power"] = _share(columns["p_value"] < 1 - confidence)
    for name, mean, error in zip(PREDICTION_FIGURES, *_mean(draws.predictions), strict=True):
        estimates[name] = np.full(len(truth), mean), np.full(len(truth), error)
    figures: dict[str, Floats] = {}
    for name, (value, error) in estimates.items():
        if name.endswith("power"):
            value, error = np.where(known, [value, error], np.nan)
        figures |= {name: value, f"{name}_se": error}

    like_margin = _margins(draws, confidence)[1]
    holds_target = _share((columns["low"] <= target) & (target <= columns["high"]), usable)[0]
    like_holds_target = _share(np.abs(draws.ols_estimate - target) <= like_margin, usable)[0]
    like_coverage = _share(np.abs(draws.ols_estimate - truth) <= like_margin, fitted)[0]
    fewest_usable = max(int(usable.sum(axis=0).min()), runs // 2)
    allowed_loss = coverage_allowance(plan.privacy.most_coverage_loss, confidence, fewest_usable)
    centre = median_with_error(columns["estimate"])[0]
    away_from_zero = figures["ols_power"] >= NEAR_ZERO_POWER
    return Metrics(
        figures,
        spread=_SDS_A_MAD * median_with_error(np.abs(columns["estimate"] - centre))[0],
        validity={
            "failed": Check(1 - figures["failed"], 1 - MAX_FAILED),
            "repaired": Check(1 - figures["repaired"], 1 - _repair_allowance(runs)),
            "coverage": Check(holds_target, np.fmin(like_holds_target, confidence) - allowed_loss),
        },
        tolerances={
            "meets_ci_ratio": Check(figures["meets_ci_ratio"], tolerances.assurance),
            "significance_match": Check(
                figures["significance_match"], 1 - tolerances.significance_mismatch, known
            ),
            "meets_error": Check(figures["meets_error"], tolerances.assurance, away_from_zero),
            "sign_match": Check(
                figures["sign_match"], 1 - tolerances.sign_mismatch, away_from_zero
            ),
        },
        model_covers=Check(
            like_coverage,
            confidence - coverage_allowance(MAX_OLS_SHORTFALL, confidence, runs),
        ),
        model_covers_well=Check(
            like_coverage,
            confidence - coverage_allowance(MAX_COVERAGE_LOSS, confidence, runs),
        ),
        se=median_with_error(draws.ols_se)[0],
        private_se=median_with_error(np.where(usable, draws.release.sd, np.nan))[0],
        ols_margin=median_with_error(like_margin)[0],
        margin=median_with_error(columns["high"] - columns["low"])[0] / 2,
        like_power=_share(np.abs(draws.ols_estimate) > like_margin)[0],
        detectable_effect=_detectable_effect(columns, target),
        effect_is_known=known,
        tests=_measure_tests(draws, plan),
        can_judge=not draws.setting.too_few_rows,
        fault=draws.release.fault,
    )
