"""Simulates each remedy, and ranks them by what they gain."""

import math
import textwrap
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from dpplan.display.formatting import listing, number, percent
from dpplan.plan.base import Key, differences
from dpplan.plan.remedy import Remedy
from dpplan.regression.assessment.metrics import MAX_COVERAGE_LOSS
from dpplan.regression.assessment.verdict import Outcome, Verdict
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.curves import by_auto_engine, with_value
from dpplan.regression.solving.passing_epsilon import smallest_passing_epsilon
from dpplan.regression.solving.remedies import remedies
from dpplan.regression.solving.solver import EPSILON_GRID
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, silent, step
from dpplan.support.types import Floats

# A smaller gain than this could be Monte Carlo error, or the search's own coarseness.
LEAST_GAIN = 0.04
ACTORS = {"analyst": "you", "operator": "the server's operator"}


@dataclass(frozen=True)
class Standing:
    """How a plan fares at its own ε, and the least ε at which it passes."""

    plan: RegressionPlan
    verdict: Verdict
    ess: float  # of the worst focus term; 0 where intervals are invalid
    cheapest: RegressionPlan | None
    model_coverage: float  # of the worst focus term, without privacy
    model_is_sound: bool  # its own intervals cover, and it allows for any id that repeats

    @property
    def needed_epsilon(self) -> float:
        return self.cheapest.privacy.total_epsilon if self.cheapest else math.inf

    @property
    def passes_at_the_least_tried(self) -> bool:
        """So that an even smaller one may do."""
        return self.cheapest is not None and self.cheapest.privacy.epsilon <= EPSILON_GRID[0]

    @property
    def rank(self) -> tuple[float, float]:
        return self.needed_epsilon, -self.ess

    def beats(self, other: "Standing") -> bool:
        if self.verdict.passes != other.verdict.passes:
            return self.verdict.passes
        if self.cheapest or other.cheapest:
            return self.needed_epsilon < (1 - LEAST_GAIN) * other.needed_epsilon
        return self.ess > (1 + LEAST_GAIN) * other.ess

    def mends(self, other: "Standing") -> bool:
        return self.model_is_sound or self.model_coverage > other.model_coverage + LEAST_GAIN

    def to_dict(self) -> dict[str, Any]:
        needed = self.needed_epsilon if self.cheapest else None
        return {
            "verdict": self.verdict.label,
            "passes": self.verdict.passes,
            "needed_epsilon": needed,
            "status": self.verdict.status or None,
        }

    def describe(self) -> str:
        total = number(self.plan.privacy.total_epsilon, 4)
        now = f"At a total ε of {total}: {self.verdict.outcome.label.lower()}"
        if self.ess:
            now += f", with an ESS of {number(self.ess)}"
        return f"{now}." if self.cheapest else f"{now}. No ε up to 1,000 passes."


@dataclass(frozen=True)
class Suggestion:
    remedy: Remedy
    standing: Standing
    gain: str  # in words

    @property
    def rank(self) -> tuple[float, ...]:
        """What mends the model comes first, and first of all what mends it wholly."""
        mends = self.remedy.mends_the_model
        return not mends, mends and not self.standing.model_is_sound, *self.standing.rank

    @property
    def formula(self) -> str:
        """The model as rewritten, if the remedy rewrites it."""
        return str(self.remedy.changes.get("data.formula", ""))

    def to_dict(self) -> dict[str, Any]:
        remedy = self.remedy
        words = {"title": remedy.title, "actor": remedy.actor, "gain": self.gain, "how": remedy.how}
        extras = {"caution": remedy.caution or None, "formula": self.formula or None}
        return words | extras | self.standing.to_dict() | {"plan": self.standing.plan.to_dict()}


@dataclass(frozen=True)
class Fallback:
    """How the plan fares under another mechanism, where no server runs its own."""

    standing: Standing
    why: str  # that mechanism matters

    @property
    def sentence(self) -> str:
        standing, privacy = self.standing, self.standing.plan.privacy
        intervals = f" and {privacy.interval} intervals," * ("interval" in privacy.options)
        fares = f"passes from a total ε of {number(standing.needed_epsilon)}"
        if standing.cheapest is None:
            fares = "passes at no ε up to 1,000"
        words = f"With {privacy.long_label}, {self.why},{intervals} it {fares}."
        if standing.model_coverage < privacy.confidence - MAX_COVERAGE_LOSS:
            covers = percent(standing.model_coverage)
            words += f" Even without privacy, the errors that you typed cover only {covers}."
        return f"{words} {privacy.warning}".strip()

    def to_dict(self) -> dict[str, Any]:
        plan = self.standing.plan
        words = {"mechanism": plan.privacy.mechanism, "sentence": self.sentence}
        return words | self.standing.to_dict() | {"plan": plan.to_dict()}


@dataclass(frozen=True)
class Advice:
    current: Standing
    suggestions: tuple[Suggestion, ...]  # best first
    no_gain: tuple[str, ...]  # the titles of remedies that were tried and didn't help
    fallbacks: tuple[Fallback, ...] = ()

    def changes_to(
        self, wanted: RegressionPlan, now: RegressionPlan, keeps_total: bool
    ) -> dict[Key, Any]:
        """What leads to `wanted`, for a plan that may have been edited since it was advised on.

        The total ε is `wanted`'s, or with `keeps_total` the edited plan's.
        """
        changes: dict[Key, Any] = dict(
            differences(self.current.plan.to_dict(), wanted.to_dict()).items()
        )
        privacy = now.with_changes(changes).privacy
        total = (now if keeps_total else wanted).privacy.total_epsilon
        for_bounds = privacy.total_epsilon - privacy.epsilon
        if for_bounds >= total:
            raise InputError("This remedy no longer fits in your total ε. Look at the new advice.")
        return changes | {("privacy", "epsilon"): float(f"{total - for_bounds:.12g}")}

    @property
    def overspends(self) -> bool:
        total = self.current.plan.privacy.total_epsilon
        return (
            self.current.verdict.passes and self.current.needed_epsilon < (1 - LEAST_GAIN) * total
        )

    @property
    def sentence(self) -> str:
        current = self.current
        if current.verdict.outcome is Outcome.CANT_TELL:
            return current.verdict.explanation
        if current.cheapest is None:
            return f"With its present settings, no ε makes it pass. {current.verdict.explanation}"
        total, needed = (
            number(current.plan.privacy.total_epsilon, 4),
            number(current.needed_epsilon),
        )
        if not current.verdict.passes:
            fails = f"It fails at a total ε of {total}, and would pass at {needed}."
            return f"{fails} {current.plan.overrun_at(current.needed_epsilon)}".strip()
        if self.overspends:
            return f"It spends more than it needs: a total ε of {needed} would do."
        if current.passes_at_the_least_tried:
            return f"It passes at a total ε of {total}, and no smaller one was tried."
        return f"A total ε of {total} is about the least that its present settings allow."

    @property
    def fallbacks_heading(self) -> str:
        return f"If your server doesn't run {self.current.plan.privacy.label}"

    def describe(self) -> str:
        verdict = self.current.verdict
        fill = partial(textwrap.fill, width=100)
        paragraphs = [fill(f"{verdict.label}. {verdict.headline}"), fill(self.sentence)]
        for rank, each in enumerate(self.suggestions, start=1):
            remedy = each.remedy
            heading = f"{rank}. {remedy.title} (up to {ACTORS[remedy.actor]}): {each.gain}."
            lines = [*map(fill, (heading, remedy.how, remedy.caution)), each.formula]
            paragraphs.append("\n".join(filter(None, lines)))
        if self.no_gain:
            paragraphs.append(fill(f"Tried, with no gain: {'; '.join(self.no_gain)}."))
        if self.fallbacks:
            lines = [f"{self.fallbacks_heading}:", *(each.sentence for each in self.fallbacks)]
            paragraphs.append("\n".join(map(fill, lines)))
        return "\n\n".join(paragraphs)

    def to_dict(self) -> dict[str, Any]:
        ranked = [each.to_dict() for each in self.suggestions]
        fallbacks = [each.to_dict() for each in self.fallbacks]
        found = {"remedies": ranked, "no_gain": list(self.no_gain), "fallbacks": fallbacks}
        return self.current.to_dict() | found


def _standing(simulator: Simulator, result: Result, progress: Progress) -> Standing:
    plan, verdict = result.plan, result.verdict
    epsilon = smallest_passing_epsilon(simulator, plan, progress, result)
    if verdict.passes and (epsilon is None or epsilon > plan.privacy.epsilon):
        epsilon = plan.privacy.epsilon
    invalid = verdict.outcome is Outcome.INVALID
    ess = 0.0 if invalid else min(result.metrics.figures["ess"][result.focus].min(), result.n)
    cheapest, metrics = with_value(plan, "epsilon", epsilon) if epsilon else None, result.metrics
    coverage = float(np.nan_to_num(metrics.like_coverage[result.focus]).min())
    is_sound = (
        metrics.model_covers_well.holds[result.focus].all() and not result.setting.file.repeats
    )
    return Standing(plan, verdict, float(ess), cheapest, coverage, bool(is_sound))


def _mended(standing: Standing) -> str:
    gain = f"without privacy, its intervals cover {percent(standing.model_coverage)}"
    if standing.cheapest:
        return f"{gain}, and it passes from a total ε of {number(standing.needed_epsilon)}"
    return gain


def _gain(standing: Standing, current: Standing) -> str:
    if standing.cheapest:
        saved = 1 - standing.needed_epsilon / current.needed_epsilon
        less = f", {percent(saved)} less" if current.cheapest and saved > 0 else ""
        over = ", which is over the server's budget" * bool(
            standing.plan.overrun_at(standing.needed_epsilon)
        )
        return f"passes from a total ε of {number(standing.needed_epsilon)}{less}{over}"
    if not current.ess:
        return "makes the intervals valid"
    return f"raises the ESS by {percent(standing.ess / current.ess - 1)}"


def _answers(simulator: Simulator, result: Result) -> Floats:
    """A table's are its own. An effect that is assumed would hide any change in them."""
    if result.plan.data is None:
        return np.array(result.setting.ols_target)[result.focus]
    return simulator.population(result.plan.with_changes({"effects": None})).truth[result.focus]


def _moves_the_answer(simulator: Simulator, changed: Result, original: Result) -> bool:
    """Whether dropping a control shifts a focus coefficient by more than the error tolerance."""
    before, after = _answers(simulator, original), _answers(simulator, changed)
    allowed = original.plan.tolerances.relative_error * np.abs(before) + 1e-9
    return len(after) != len(before) or bool((np.abs(after - before) > allowed).any())


def _with_its_harm(remedy: Remedy, before: Result, after: Result) -> Remedy:
    """A remedy is judged on the focus terms, and may spoil others."""
    sound = set(compress(before.terms, before.metrics.valid))
    if not (spoilt := [t for t in compress(after.terms, ~after.metrics.valid) if t in sound]):
        return remedy
    harm = f"At your ε, it makes the intervals invalid for {listing(spoilt)}."
    return replace(remedy, caution=f"{remedy.caution} {harm}".strip())


def _fallbacks(simulator: Simulator, plan: RegressionPlan, progress: Progress) -> list[Fallback]:
    able = plan.privacy.fallbacks_for(plan.estimator, simulator.population(plan).features)
    found = []
    for index, (name, why) in enumerate(able.items()):
        own_step = step(progress, index, len(able))
        try:
            other = plan.with_changes({"privacy.mechanism": name})
            result = simulator.run(other, step(own_step, 0, 100))
            found.append(Fallback(_standing(simulator, result, own_step), why))
        except InputError:  # the plan's other settings don't suit it
            own_step(1.0)  # raises again if it was the work that was stopped
    return found


def advise(simulator: Simulator, plan: RegressionPlan, progress: Progress = silent) -> Advice:
    plan = by_auto_engine(plan)
    result = simulator.run(plan, step(progress, 0, 40))
    candidates = list(remedies(simulator, result)) if result.metrics.can_judge else []
    has_fallbacks = bool(plan.privacy.fallbacks) and not plan.server and result.metrics.can_judge
    count = len(candidates) + 1 + has_fallbacks
    current = _standing(simulator, result, step(progress, 0, count))
    best: dict[str, Suggestion] = {}
    tried: dict[str, None] = {}
    for index, remedy in enumerate(candidates, start=1):
        own_step = step(progress, index, count)
        try:
            changed = plan.with_changes(remedy.changes)
            if changed == plan:
                continue
            outcome = simulator.run(changed, step(own_step, 0, 100))
        except InputError:  # the remedy doesn't apply to this model
            progress(index / count)  # raises again if it was the work that was stopped
            continue
        may_bias = not (remedy.keeps_the_fit or remedy.mends_the_model)
        if may_bias and _moves_the_answer(simulator, outcome, result):
            tried[f"{remedy.title} (it would bias your estimate)"] = None
            continue
        tried[remedy.title] = None
        standing = _standing(simulator, outcome, own_step)
        rival = best.get(remedy.title)
        helps = standing.mends(current) if remedy.mends_the_model else standing.beats(current)
        if helps and (rival is None or standing.rank < rival.standing.rank):
            gain = _mended(standing) if remedy.mends_the_model else _gain(standing, current)
            best[remedy.title] = Suggestion(_with_its_harm(remedy, result, outcome), standing, gain)
    ranked = sorted(best.values(), key=lambda suggestion: suggestion.rank)
    no_gain = tuple(title for title in tried if title not in best)
    others = _fallbacks(simulator, plan, step(progress, count - 1, count)) if has_fallbacks else ()
    return Advice(current, tuple(ranked), no_gain, tuple(others))
