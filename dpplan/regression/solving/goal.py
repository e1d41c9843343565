"""Judges a result against what the solver is asked for."""

from dataclasses import dataclass

import numpy as np

from dpplan.display.formatting import listing, number, percent, ratio
from dpplan.regression.assessment.metrics import Check
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.plan import Goal
from dpplan.regression.simulation.result import Result
from dpplan.regression.solving.search import Trial
from dpplan.support.types import Floats

_BEYOND_DOUBT = 10.0  # Monte Carlo errors. It allows for runs that share some of their draws


def _target_margins(result: Result, goal: Goal) -> Floats:
    figures, runs = result.metrics.figures, result.plan.simulation.runs
    if goal.target == "ess_share":
        room, error = figures["ess"] - goal.ess_share * result.n, figures["ess_se"]
    elif goal.target == "ci_ratio":
        room, error = goal.ci_ratio - figures["ci_ratio"], figures["ci_ratio_se"]
    else:
        return Check(figures["power"], goal.power).margin(runs)
    return np.asarray(np.nan_to_num(room / np.maximum(error, 1e-12), nan=-1e3))


def _has_own_target(goal: Goal) -> bool:
    return goal.target != "verdict" or goal.unknown == "effect"


def assess(result: Result, goal: Goal) -> Trial:
    """Every target needs valid intervals. A detectable effect needs power, verdict or not."""
    verdict, metrics, runs = result.verdict, result.metrics, result.plan.simulation.runs
    if goal.target == "verdict":
        met, margin = verdict.passes, verdict.margin
    else:
        met = verdict.outcome is not Outcome.INVALID
        margin = min(check.margin(runs)[result.focus].min() for check in metrics.validity.values())
    if _has_own_target(goal):
        own = float(_target_margins(result, goal)[result.focus].min())
        met, margin = met and own > -1e-9, min(margin, own)
    too_much = ("clipping", "model") if goal.target == "verdict" else ("clipping",)
    overshoots = not met and verdict.cause is not None and verdict.cause.name in too_much
    return Trial(met, float(margin), overshoots)


@np.errstate(all="ignore")
def leads(result: Result, goal: Goal) -> tuple[float, ...]:
    """For each condition of `assess` and each focus term, a margin that is fit to interpolate."""
    metrics, runs = result.metrics, result.plan.simulation.runs
    checks = metrics.checks if goal.target == "verdict" else list(metrics.validity.values())
    found = [check.lead(runs) for check in checks]
    if goal.target in ("ess_share", "ci_ratio"):
        # The variance that privacy adds, over the fit's own, is about a power of n or ε.
        figures = metrics.figures
        if goal.target == "ess_share":
            added, allowed = result.n / figures["ess"] - 1, 1 / goal.ess_share - 1
            error = (added + 1) * figures["ess_se"] / figures["ess"]
        else:
            added, allowed = figures["ci_ratio"] ** 2 - 1, goal.ci_ratio**2 - 1
            error = 2 * figures["ci_ratio"] * figures["ci_ratio_se"]
        found.append(np.log(allowed / added) * added / error)
    elif _has_own_target(goal):
        found.append(Check(metrics.figures["power"], goal.power).lead(runs))
    return tuple(np.array(found)[:, result.focus].ravel().tolist())


def is_plainly_invalid(result: Result) -> bool:
    """Whether more runs would surely find the intervals invalid too, and alike in `overshoots`.

    Few runs are allowed more by each check, so they only err towards calling intervals valid.
    """
    runs, cause = result.plan.simulation.runs, result.verdict.cause
    missed = {
        name
        for name, check in result.metrics.validity.items()
        if check.margin(runs)[result.focus].min() < -_BEYOND_DOUBT
    }
    if missed == {"coverage"}:  # of its many causes, few runs can be sure only of a large bias
        return cause is not None and cause.name == "clipping"
    return bool(missed)


def describe_target(goal: Goal, terms: list[str]) -> str:
    """The target as the end of a sentence that starts "The smallest ε that gives"."""
    power = f"{100 * goal.power:g}% power"
    target = {
        "verdict": f"a passing verdict and {power}"
        if goal.unknown == "effect"
        else "a passing verdict",
        "power": power,
        "ess_share": f"an ESS of {100 * goal.ess_share:g}% of n",
        "ci_ratio": f"a CI ratio of {goal.ci_ratio:g} or less",
    }[goal.target]
    return f"{target} for {listing(terms, most=5)}"


def obstacle(result: Result, goal: Goal) -> str:
    """Why the file can't answer this question at any value, if it can't."""
    if result.verdict.outcome is Outcome.CANT_TELL:
        return result.verdict.explanation
    known = result.metrics.effect_is_known
    unknown = [result.terms[term] for term in result.focus if not known[term]]
    if goal.target == "power" and unknown:
        return (
            f"The file can't tell the effect of {listing(unknown)} from 0, so there is no power to "
            "aim at. Assume an effect, or solve for the smallest detectable one."
        )
    return ""


def shortfall(result: Result, goal: Goal) -> str:
    """Why this result misses the target."""
    verdict = result.verdict
    if verdict.outcome is Outcome.INVALID or (goal.target == "verdict" and not verdict.passes):
        return verdict.explanation
    margins = _target_margins(result, goal)
    worst = min(result.focus, key=lambda term: margins[term])
    figures = {name: float(values[worst]) for name, values in result.metrics.figures.items()}
    term = result.terms[worst]
    if goal.target == "ess_share":
        return f"The ESS of {term} is only {percent(figures['ess'] / result.n)} of n."
    if goal.target == "ci_ratio":
        return f"The CI ratio of {term} is still {ratio(figures['ci_ratio'])}."
    reason = f"Power for {term} is only {percent(figures['power'])}"
    if result.setting.truth[worst] == 0:
        return f"{reason}: its true coefficient is 0, so there is nothing to detect."
    if (own := result.metrics.like_power[worst]) < goal.power:
        return f"{reason}, and {percent(own)} even without privacy. Raise n."
    return f"{reason}."


@dataclass(frozen=True)
class TargetCheck:
    met: bool
    label: str
    sentence: str


def check_target(result: Result) -> TargetCheck | None:
    """Whether a plan meets the target of its own question. None if the verdict says it all."""
    plan, goal = result.plan, result.plan.solve
    if goal is None or goal.term not in (None, *result.terms):
        return None
    if goal.target == "verdict" and goal.unknown != "effect" and goal.term is None:
        return None
    hint = ""
    if goal.term is not None:
        if plan.privacy.favours_focus and result.focus != [result.terms.index(goal.term)]:
            hint = f" The solver's answer is with {goal.term} as the only term in focus."
        # The draws stay those of the plan's own focus, since that is the release to be judged.
        result = Result(plan.with_changes({"focus": [goal.term]}), result.draws)
    target = describe_target(goal, [result.terms[term] for term in result.focus])
    if why := obstacle(result, goal) or (not assess(result, goal).met and shortfall(result, goal)):
        return TargetCheck(False, "Target not met.", f"You solved for {target}. {why}{hint}")
    return TargetCheck(True, "Target met.", f"This plan gives {target}.")


def beyond_the_target(result: Result, goal: Goal) -> list[str]:
    """What a plan that meets the target still lacks, and one might think that it had."""
    verdict, lines = result.verdict, []
    if not verdict.passes:
        lines.append(
            f"The verdict won't pass there, but say “{verdict.label}”: it asks for more than this "
            f"target. {verdict.explanation}"
        )
    aimed_at = [goal.term] if goal.term else [result.terms[term] for term in result.focus]
    if goal.target != "power" and goal.unknown != "effect":
        aimed_at = []
    power = dict(zip(result.terms, result.metrics.figures["power"].tolist(), strict=True))
    if weak := [
        f"{percent(power[term])} for {number(effect)} on {term}"
        for term, effect in result.plan.effects.items()
        if effect and term not in aimed_at and power[term] < goal.power
    ]:
        lines.append(
            f"That is too little to detect the effect that you assume: power is only "
            f"{listing(weak)}. To allow for it, make power the target."
        )
    return lines
