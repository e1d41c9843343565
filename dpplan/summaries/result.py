"""A statistic's result, in figures and in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dpplan.display.document import Tone
from dpplan.display.formatting import MISSING, number, percent
from dpplan.plan.fields import MIN_N
from dpplan.plan.remedy import Cause
from dpplan.population.file_facts import qualified
from dpplan.population.tails import TOO_FEW_REMEDY
from dpplan.privacy.margins import USUAL_POWER
from dpplan.profiles.profile import OVER_BUDGET
from dpplan.summaries.clipping import best_range
from dpplan.summaries.metrics import Yardstick, summarise
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation
from dpplan.summaries.quantiles import grid_step
from dpplan.summaries.simulator import Need, StatisticSimulator, bias_remedy
from dpplan.support.progress import Progress, silent
from dpplan.support.types import Floats

TYPE_NAMES = {
    "mean": "Mean",
    "sd": "Standard deviation",
    "difference": "Difference of means",
    "count": "Count",
    "histogram": "Histogram",
    "quantile": "Quantile",
}
_NOTABLE_SHARE = 0.01


@dataclass(frozen=True)
class BriefVerdict:
    outcome: str  # in lower case, as in "too noisy"
    text: str
    tone: Tone
    term: str = ""
    cause: Cause | None = None
    notes: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()  # what keeps a pass from being a plain one

    @classmethod
    def passing(
        cls, text: str, caveats: Sequence[str] = (), outcome: str = "passes"
    ) -> "BriefVerdict":
        return cls(outcome, text, "caution" if caveats else "good", caveats=tuple(caveats))

    @property
    def label(self) -> str:
        return f"{qualified(self.outcome.capitalize(), self.caveats)}."

    @property
    def passes(self) -> bool:
        return self.outcome in ("passes", "everything passes")

    @property
    def sentence(self) -> str:
        return self.text

    def __str__(self) -> str:
        return f"{self.label} {self.text}"


def name_of(plan: StatisticPlan) -> str:
    """As in "Mean of log(wage)"."""
    statistic = plan.statistic
    name = TYPE_NAMES[statistic.type]
    if statistic.type == "count":
        return f"{name} of {statistic.group}" if statistic.group else name
    if statistic.type == "quantile":
        name = "Median" if statistic.quantile == 0.5 else f"{statistic.quantile:g} quantile"
    return f"{name} of {statistic.column}" if statistic.column else name


def span(limits: tuple[float, float]) -> str:
    return " to ".join(number(end, 6) for end in limits)


def plus_minus(value: float) -> str:
    return f"±{number(value)}" if np.isfinite(value) else MISSING


@dataclass(frozen=True)
class StatisticResult:
    plan: StatisticPlan
    simulator: StatisticSimulator
    summary: pd.DataFrame  # one row a term
    draws: dict[str, Floats]  # plain, private, low and high: one row a run, one column a term

    @classmethod
    def of(cls, simulator: StatisticSimulator, epsilon: float | None = None) -> "StatisticResult":
        plan, estimator = simulator.plan, simulator.estimator
        if epsilon is not None:
            plan = plan.with_changes({"privacy.epsilon": epsilon})
        samples, releases = estimator.samples, estimator.release(plan.privacy.epsilon)
        low, high = intervals = releases.intervals()
        summary = summarise(plan, samples, simulator.yardstick, releases, intervals)
        draws = {"plain": samples.plain, "private": releases.private, "low": low, "high": high}
        return cls(plan, simulator, summary, draws)

    @property
    def population(self) -> StatisticPopulation:
        return self.simulator.population

    @property
    def yardstick(self) -> Yardstick:
        return self.simulator.yardstick

    def accuracy_at(self, epsilon: float) -> float:
        """The `accuracy` at another ε."""
        return self.of(self.simulator, epsilon).accuracy

    def epsilon_for(self, error: float | None = None) -> Need:
        """The least ε whose accuracy is within `error`: by default, the plan's target."""
        return self.simulator.epsilon_for(error)

    @cached_property
    def best_range(self) -> tuple[float, float] | None:
        """The clipping range with the least error at this ε, where there is one to choose."""
        return best_range(self.plan, self.population) if self.plan.is_clipped else None

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row a run and term."""
        count, terms = self.draws["private"].shape
        labels = {
            "run": np.repeat(np.arange(count), terms),
            "term": np.tile(self.summary["term"], count),
        }
        return pd.DataFrame(labels | {name: each.ravel() for name, each in self.draws.items()})

    @property
    def accuracy(self) -> float:
        """Of the worst term. NaN when too many releases have no answer."""
        return float(self.summary["accuracy"].max(skipna=False))

    @cached_property
    def request(self) -> StatisticPlan:
        """The plan with its n, its range and any step spelt out."""
        population, statistic = self.population, self.plan.statistic
        changes: dict[str, object] = (
            {} if ("n",) in self.plan.fixed else {"n": max(population.n, MIN_N)}
        )
        if population.columns and not population.categories and not statistic.edges:
            changes["statistic.range"] = [float(end) for end in population.limits]
        if statistic.type == "quantile":
            changes["statistic.step"] = grid_step(self.plan, population)
        return self.plan.with_changes(changes)

    @cached_property
    def verdict(self) -> BriefVerdict:
        worst = self.summary.sort_values("coverage").iloc[0]
        return replace(self._judge(worst), term=str(worst["term"]), notes=tuple(self.notes))

    def _judge(self, worst: pd.Series) -> BriefVerdict:
        plan, population = self.plan, self.population
        if reason := population.too_few_rows:
            cause = Cause("small file", "too few rows", reason, TOO_FEW_REMEDY)
            return BriefVerdict("can't tell", f"{reason} {TOO_FEW_REMEDY}", "caution", cause=cause)
        setting = f"At ε = {number(plan.privacy.epsilon)} and n = {self.population.n:,}"
        if np.isnan(self.accuracy):
            text = f"{setting}, {percent(worst['failed'])} of releases have no answer, because"
            text = f"{text} {self._cause_of_failures()}."
            failed = Cause("failed", "releases fail", text, "Raise n or ε.")
            return BriefVerdict("too noisy", text, "bad", cause=failed)
        subject = "a bin's count is" if plan.statistic.type == "histogram" else "the answer is"
        near = f"within {plus_minus(self.accuracy)} of" if self.accuracy else "exactly"
        text = (
            f"{setting}, {subject} {near} the non-private one {'at least ' * (not self.accuracy)}"
            f"{100 * plan.privacy.confidence:g}% of the time"
        )
        if self.accuracy and not self.yardstick.near_zero:
            whole = "average bin" if plan.statistic.type == "histogram" else "true value"
            text += f", which is {_share(self.accuracy / self.yardstick.size)} of the {whole}"
        text += f". The target is {plus_minus(self.yardstick.allowed)}."
        bias = abs(worst["clipping_bias"])
        moves = "The range or step moves" if plan.statistic.type == "quantile" else "Clipping moves"
        if any(map(any, population.unseen_losses(power=1))):
            moves = "Clipping, of values beyond any in the file too, may move"
        shift = f"{moves} it by {number(worst['clipping_bias'])}."
        clipping = Cause("clipping", "clipping bias", shift, f"{bias_remedy(plan)}.")
        if self.accuracy > self.yardstick.allowed:
            if bias > worst["noise_sd"]:
                text = f"{text} {shift} {clipping.remedy}"
                return BriefVerdict("too biased", text, "caution", cause=clipping)
            noise = Cause("noise", "too much noise", text, "Raise ε or n.")
            return BriefVerdict("too noisy", text, "caution", cause=noise)
        if not self.summary["valid"].all():
            missing = f"only {percent(worst['coverage'])} of intervals hold the true value."
            narrow = Cause("undercovers", "intervals too narrow", missing, "Raise n or ε.")
            remedy = f"{shift} {clipping.remedy}" if bias else narrow.remedy
            text = f"{text} But {missing} {remedy}"
            return BriefVerdict(
                "intervals invalid", text, "bad", cause=clipping if bias else narrow
            )
        overrun = plan.overrun_at(plan.privacy.epsilon)
        caveats = [*population.file.caveats, *[OVER_BUDGET] * bool(overrun)]
        return BriefVerdict.passing(f"{text} {overrun}".strip(), caveats)

    def _cause_of_failures(self) -> str:
        if self.plan.privacy.is_observed:
            return self.simulator.why_unanswered
        if np.isnan(self.draws["plain"]).mean() > self.summary["failed"].max() / 2:
            return "a group has no rows. Raise n"
        return "the noisy count of rows falls to zero or below. Raise ε or n"

    @property
    def cautions(self) -> list[str]:
        """On the mechanism, for wherever its figures appear without the verdict."""
        return list(filter(None, [self.plan.privacy.warning]))

    @property
    def file_notes(self) -> list[str]:
        """What the reader left out of the planning file, and what is doubtful in it."""
        return self.population.file.notes

    @property
    def notes(self) -> list[str]:
        """What a reader must know to read the figures rightly."""
        statistic, first = self.plan.statistic, self.summary.iloc[0]
        notes = self.file_notes
        if statistic.type == "difference" and statistic.group:
            notes.append(
                f'The difference is the mean of the rows that meet "{statistic.group}" '
                f"({percent(self.population.shares[0], 1)} of them), less the mean of the rest."
            )
        if self.yardstick.near_zero and self.plan.tolerances.error is None:
            instead = "the margin of error without privacy"
            if self.yardstick.allowed == self.yardstick.unit:
                instead = "the smallest step in the answer"
            where = "at this n" if self.yardstick.is_known else "in the file"
            notes.append(
                f"The true value can't be told from zero {where}, so a relative error means "
                f"little. The target is instead {instead}. Set an absolute error to choose another."
            )
        if first["failed"] > 0 and not np.isnan(self.accuracy):
            notes.append(
                f"{percent(first['failed'], 1)} of releases have no answer, and count as misses, "
                f"because {self._cause_of_failures()}."
            )
        negative = self.summary["below_zero"].max()
        if statistic.type in ("count", "histogram") and negative > _NOTABLE_SHARE:
            notes.append(
                f"A noisy count falls below zero in up to {percent(negative)} of releases. It is "
                "left so, because raising it to zero would bias totals upwards."
            )
        swamped = int((self.summary["truth"] < self.summary["accuracy"]).sum())
        if statistic.type == "histogram" and swamped:
            notes.append(
                f"The error is larger than the true count in {swamped} of {len(self.summary)} "
                "bins. The target is measured against the average bin, so it doesn't show this."
            )
        if self.population.rows_missing:
            notes.append(f"Rows left out for a missing value: {self.population.rows_missing:,}.")
        return notes

    @property
    def assumptions(self) -> str:
        statistic = self.plan.statistic
        if self.plan.privacy.is_observed:
            return (
                f"{self.plan.privacy.warning} Nothing is clipped. Intervals take the sampling "
                "spread from the planning data, and add the noise that the server reports."
            )
        text = "Protects whether a person is in the data at all."
        if statistic.n_is_public:
            text = "Treats n as public, so it protects a person's values but not their presence."
        if self.population.columns and not self.population.categories:
            stated = self.plan.stated_range or (statistic.type == "histogram" and statistic.edges)
            origin = "" if stated else ", read off the planning data,"
            if not stated and any(self.population.tails):
                origin = ", which allows for values beyond any in the file,"
            text += f" The range{origin} is {span(self.population.limits)}"
            outside = self.population.share_outside
            if statistic.is_clipped and outside:
                text += f", which clips {percent(outside, 1)} of rows"
            text += "."
        if statistic.variance == "assumed" or statistic.type not in ("mean", "difference"):
            text += " Intervals take the sampling spread from the planning data."
        return text

    def table(self) -> pd.DataFrame:
        """The main figures, as text."""
        summary = self.summary
        return pd.DataFrame(
            {
                "Bin" if self.plan.statistic.type == "histogram" else "Statistic": summary["term"],
                "True value": summary["truth"].map(lambda value: number(value, 4)),
                "Bias": summary["bias"].map(number),
                "Noise SD": summary["noise_sd"].map(number),
                "RMSE": summary["rmse"].map(number),
                "Sampling SD": summary["sampling_sd"].map(number),
                "Interval": summary["margin"].map(plus_minus),
                "Coverage": summary["coverage"].map(lambda share: percent(share, 1)),
            }
        )

    @property
    def test_sentence(self) -> str:
        """For a difference: how often its interval leaves out zero."""
        first = self.summary.iloc[0]
        if not self.yardstick.is_known:
            finds = ""
            if first["valid"] and self.yardstick.can_judge:
                finds = (
                    f" The smallest that is detectable with {percent(USUAL_POWER)} power is "
                    f"{number(first['detectable_effect'], 2)}."
                )
            return (
                f"The file can't tell the difference from 0, so there is no power to report."
                f"{finds} Assume an effect to get its power."
            )
        level = f"{100 * (1 - self.plan.privacy.confidence):.3g}%"
        found = "a false positive" if first["truth"] == 0 else "the difference"
        text = (
            f"A test at the {level} level finds {found} in {percent(first['power'], 1)} of private "
            f"releases, against {percent(first['plain_power'], 1)} without privacy."
        )
        if first["failed"] == 1:
            return "No release has an answer, so there is nothing to test."
        return text if first["valid"] else f"{text} Its intervals are invalid, so don't rely on it."

    def describe(self) -> str:
        name = self.plan.title or name_of(self.plan)
        lines = [name, f"{self.verdict.label} {self.verdict.text}"]
        if self.plan.statistic.type == "difference":
            lines.append(self.test_sentence)
        need = self.epsilon_for()
        if need.reason != self.verdict.text:
            lines.append(f"The target needs ε = {need.epsilon:g}." if need.epsilon else need.reason)
        if self.best_range and self.yardstick.can_judge:
            lines.append(f"The range with the least error at this ε is {span(self.best_range)}.")
        table = self.table().to_string(index=False)
        return "\n".join([*lines, "", table, "", *self.notes, self.assumptions])


def _share(share: float) -> str:
    return f"{number(100 * share, 2)}%"


def run_statistic(
    plan: StatisticPlan, *, data: pd.DataFrame | None = None, progress: Progress = silent
) -> StatisticResult:
    return StatisticResult.of(StatisticSimulator(plan, data))
