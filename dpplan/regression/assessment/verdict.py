"""A plan's verdict on its focus terms."""

from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import compress

import numpy as np

from dpplan.display.document import Tone
from dpplan.display.formatting import listing, number, percent, plus_or_minus, ratio
from dpplan.plan.remedy import Cause
from dpplan.population.file_facts import qualified
from dpplan.profiles.profile import OVER_BUDGET
from dpplan.regression.assessment.causes import Diagnosis
from dpplan.regression.assessment.draws import Setting
from dpplan.regression.assessment.metrics import Metrics
from dpplan.regression.assessment.model_miss import miss_among
from dpplan.regression.assessment.notes import doubts_on_errors, doubts_on_tests, verdict_notes
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.plan import RegressionPlan
from dpplan.support.types import Floats

CLOSE_CALL_ERRORS = 2.0  # Monte Carlo errors: within them, another seed may change the verdict


class Outcome(StrEnum):
    PASSES = "passes"
    TOO_NOISY = "too noisy"
    INVALID = "intervals invalid"
    MODEL_MISSES = "model misses"
    CANT_TELL = "can't tell"

    @property
    def label(self) -> str:
        return "The model's own intervals miss" if self is self.MODEL_MISSES else self.capitalize()


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    sentence: str
    term: str  # the focus term that fares worst
    cause: Cause | None
    notes: tuple[str, ...]
    # How far the nearest condition is from failing, in Monte Carlo errors. Negative if it fails.
    margin: float
    caveats: tuple[str, ...] = ()  # what keeps a pass from being a plain one
    status: str = ""  # of the mechanism, if no server runs it
    invalid_elsewhere: tuple[str, ...] = ()  # the invalid terms, if none is in the focus

    @property
    def label(self) -> str:
        return qualified(self.outcome.label, self.caveats if self.passes else ())

    @property
    def tone(self) -> Tone:
        if self.outcome is Outcome.INVALID:
            return "bad"
        return "good" if self.passes and not self.caveats else "caution"

    @property
    def passes(self) -> bool:
        return self.outcome is Outcome.PASSES

    @property
    def explanation(self) -> str:
        return f"{self.cause.reason} {self.cause.remedy}" if self.cause else ""

    @property
    def headline(self) -> str:
        """What follows the label, where the explanation is shown apart or not at all."""
        return f"{self.sentence} {self.status}".strip()

    @property
    def text(self) -> str:
        return " ".join(filter(None, [self.sentence, self.explanation, self.status]))

    def __str__(self) -> str:
        return f"{self.label}. {self.text}"


def _answer(setting: Setting, metrics: Metrics, term: int) -> str:
    """What the researcher would see, in the coefficient's own units."""
    name, margin, own = setting.terms[term], metrics.margin[term], metrics.ols_margin[term]
    seen = plus_or_minus(setting.ols_target[term], margin)
    power, ols_power = metrics.figures["power"][term], metrics.like_power[term]
    if not metrics.effect_is_known[term]:
        seen = plus_or_minus(None, margin)
        finds = f"smallest detectable effect {number(metrics.detectable_effect[term], 2)}"
    elif setting.truth[term] == 0:
        finds = f"false positives {percent(power)}"
    else:
        finds = f"power {percent(power)}"
        finds += f", against {percent(ols_power)}" * bool(ols_power - power > 0.01)
    return f"{name} {seen}, against {plus_or_minus(None, own)} without privacy; {finds}."


def _terms_of_release(privacy: Mechanism) -> str:
    return f"With {privacy.long_label} at a total ε of {number(privacy.total_epsilon, 4)}"


def _cost(plan: RegressionPlan, n: int, term: str, ess: float, ci_ratio: float) -> str:
    if ci_ratio >= 2:
        width = f"{ratio(ci_ratio)} times as wide"
    elif ci_ratio >= 1.005:
        width = f"{percent(ci_ratio - 1)} wider"
    else:
        width = "no wider"
    worth = f"work like {number(ess)}" if ess < 0.995 * n else "lose next to no precision"
    return (
        f"{_terms_of_release(plan.privacy)}, your {n:,} records {worth} for {term}, and its "
        f"intervals are {width}."
    )


def _outcome(
    plan: RegressionPlan, setting: Setting, metrics: Metrics, focus: list[int], margins: Floats
) -> tuple[Outcome, int, Cause | None]:
    """With the term that fares worst, and why."""
    figures = metrics.figures
    if not metrics.can_judge:
        return Outcome.CANT_TELL, focus[0], Diagnosis(plan, setting, metrics, 0).of_small_file()
    if invalid := [i for i in focus if not metrics.valid[i]]:
        term = min(invalid, key=lambda i: margins[i])
        return Outcome.INVALID, term, Diagnosis(plan, setting, metrics, term).of_invalid_intervals()
    if noisy := [i for i in focus if not metrics.passes[i]]:
        term = min(noisy, key=lambda i: figures["ess"][i])
        cause = Diagnosis(plan, setting, metrics, term).of_missed_tolerance(len(focus))
        return Outcome.TOO_NOISY, term, cause
    if (worst := metrics.least_covered(metrics.model_covers, focus)) is not None:
        cause = Diagnosis(plan, setting, metrics, worst).of_model_missing()
        return Outcome.MODEL_MISSES, worst, cause
    return Outcome.PASSES, min(focus, key=lambda i: figures["ess"][i]), None


def judge(plan: RegressionPlan, setting: Setting, metrics: Metrics, focus: list[int]) -> Verdict:
    figures, runs = metrics.figures, plan.simulation.runs
    margins = np.min([check.margin(runs) for check in metrics.checks], axis=0)
    outcome, term, cause = _outcome(plan, setting, metrics, focus, margins)
    name, status = setting.terms[term], plan.privacy.status
    if outcome is Outcome.CANT_TELL:
        sentence = f"The file is too small to stand for {setting.n:,} confidential records."
        return Verdict(
            outcome, sentence, name, cause, tuple(setting.file.notes), -np.inf, (), status
        )

    if (
        cause
        and outcome is not Outcome.MODEL_MISSES
        and (miss := miss_among(plan, setting, metrics, focus))
    ):
        also = f"The model's own intervals miss too, and no ε fixes that: {miss.remedy}"
        cause = replace(cause, remedy=f"{cause.remedy} {also}")
    if cause and ("n",) in plan.fixed:
        cause = cause.at_a_fixed_n()
    notes, caveats = verdict_notes(plan, setting, metrics, focus), list(setting.file.caveats)
    invalid = [setting.terms[i] for i in focus if not metrics.valid[i]]
    if invalid:
        sentences = [
            f"{_terms_of_release(plan.privacy)} and {setting.n:,} records, the intervals for "
            f"{listing(invalid)} can't be trusted."
        ]
    else:
        cost = _cost(plan, setting.n, name, figures["ess"][term], figures["ci_ratio"][term])
        sentences = [_answer(setting, metrics, term), cost]
    if outcome is Outcome.TOO_NOISY:
        sentences.append(Diagnosis(plan, setting, metrics, term).missed_tolerance())
    worst = metrics.least_covered(metrics.model_covers_well, focus)
    if worst is not None and outcome in (Outcome.PASSES, Outcome.TOO_NOISY):
        sentences.append(Diagnosis(plan, setting, metrics, worst).of_model_missing().reason)
        covered = percent(metrics.like_coverage[worst])
        caveats.append(f"{setting.model.name}'s own intervals cover only {covered}")
    if overrun := plan.overrun_at(plan.privacy.total_epsilon):
        sentences.append(overrun)
        caveats.append(OVER_BUDGET)
    if not invalid:
        doubts = doubts_on_tests(plan.privacy, setting, metrics)
        doubts += doubts_on_errors(plan, setting, metrics, focus)
        caveats += dict(doubts)
        notes += [sentence for _, sentence in doubts]

    others = () if invalid else tuple(compress(setting.terms, ~metrics.valid))
    if others:
        notes.append(f"Outside the verdict's focus, intervals are invalid for {listing(others)}.")
    margin = float(margins[focus].min())
    if abs(margin) < CLOSE_CALL_ERRORS:
        notes.append(
            f"This is a close call, within the simulation error of {runs:,} runs. More runs, or a "
            "little more room, would settle it."
        )
    sentence = " ".join(sentences)
    return Verdict(
        outcome, sentence, name, cause, tuple(notes), margin, tuple(caveats), status, others
    )
