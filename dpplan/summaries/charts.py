"""The charts of a summary statistic."""

from dataclasses import replace

import numpy as np

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.display.formatting import number
from dpplan.plan.fields import MAX_EPSILON, MAX_N, MIN_EPSILON, MIN_N
from dpplan.summaries.clipping import tradeoff
from dpplan.summaries.metrics import Yardstick
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation
from dpplan.summaries.result import StatisticResult, name_of
from dpplan.summaries.simulator import StatisticSimulator
from dpplan.support.progress import Progress, silent

_BARS = 61
_RELEASES_SHOWN = 20
_CURVE_RUNS = 2000


def spread_chart(result: StatisticResult) -> Chart:
    """Private answers beside non-private ones, over repeated samples."""
    truth = float(result.yardstick.truth[0])
    answers = {"Private": result.draws["private"], "Without privacy": result.draws["plain"]}
    answers = {name: each[np.isfinite(each)] for name, each in answers.items()}
    ends = [np.quantile(each, [0.002, 0.998]) for each in answers.values() if each.size]
    low, high = np.min(ends, initial=truth), np.max(ends, initial=truth)
    width = float(high - low) / (_BARS - 1)
    # Bars narrower than the gaps between possible answers would look like a comb.
    if result.plan.statistic.type in ("quantile", "count"):
        unit = result.yardstick.unit
        width = unit * max(np.ceil(width / unit), 1)
    width = max(width, 1e-9 * abs(truth)) or 1.0
    centres = np.arange(np.floor(low / width) - 1, np.ceil(high / width) + 2) * width
    edges = np.append(centres, centres[-1] + width) - width * 0.4999
    runs = len(result.draws["private"])
    return Chart(
        "Where the answers fall, over repeated samples",
        Axis(name_of(result.plan)),
        Axis("Share of releases", percent=True),
        tuple(
            Series(name, centres, np.histogram(each, edges)[0] / runs, "bars")
            for name, each in answers.items()
        ),
        rules=(Rule("x", truth, "True value"),),
    )


def interval_chart(result: StatisticResult) -> Chart:
    """A few releases with their error bars; for a histogram, one release."""
    private, low, high = (result.draws[name] for name in ("private", "low", "high"))
    # A noisy answer may fall outside the possible values, to which its interval is held.
    low, high = np.minimum(low, private), np.maximum(high, private)
    level = f"{100 * result.plan.privacy.confidence:g}%"
    if result.plan.statistic.type == "histogram":
        bins = list(result.summary["term"])
        return Chart(
            f"One private histogram, with {level} intervals, over the true one",
            Axis(result.plan.statistic.column or "Value"),
            Axis("Rows"),
            (
                Series("True", bins, result.yardstick.truth, "bars"),
                Series("Private", bins, private[0], "points", low[0], high[0]),
            ),
        )
    private, low, high = (each[:_RELEASES_SHOWN, 0] for each in (private, low, high))
    return Chart(
        f"{len(private)} releases, with {level} intervals for sampling and noise",
        Axis("Release", span=(0, 1.25 * len(private))),  # with room for the rule's label
        Axis(name_of(result.plan)),
        (Series("Private", np.arange(len(private)) + 1, private, "points", low, high),),
        rules=(Rule("y", float(result.yardstick.truth[0]), "True value"),),
    )


def error_chart(
    plan: StatisticPlan,
    population: StatisticPopulation,
    yardstick: Yardstick,
    progress: Progress = silent,
) -> Chart:
    """Accuracy over ε, at the plan's n and at a tenth and ten times it."""
    epsilons = plan.privacy.epsilon * np.logspace(-2, 2, 13)
    epsilons = epsilons[(epsilons >= MIN_EPSILON) & (epsilons <= MAX_EPSILON)]
    sizes = [n for n in (population.n // 10, population.n * 10) if MIN_N <= n <= MAX_N]
    quick = plan.with_changes({"simulation.runs": min(plan.simulation.runs, _CURVE_RUNS)})
    relative = not yardstick.near_zero
    lines, exact = [], False  # a log scale has no place for an exact answer
    for index, n in enumerate(sorted([population.n, *sizes])):
        progress(index / 3)
        simulator = StatisticSimulator(quick, replace(population, n=n))
        errors = np.array([simulator.accuracy_at(epsilon) for epsilon in epsilons])
        errors /= simulator.yardstick.size if relative else 1.0
        exact |= bool((errors == 0).any())
        lines.append(Series(f"n = {n:,}", epsilons, np.where(np.isfinite(errors), errors, np.nan)))
    kind = "Relative error" if relative else "Error"
    return Chart(
        f"{kind} that {100 * plan.privacy.confidence:g}% of releases stay within",
        Axis("ε", log=True),
        Axis(kind, log=not exact, percent=relative),
        tuple(lines),
        rules=(
            Rule("y", yardstick.allowed / (yardstick.size if relative else 1.0), "Target"),
            Rule("x", plan.privacy.epsilon, "Your ε"),
        ),
    )


def range_chart(
    plan: StatisticPlan, population: StatisticPopulation, best: tuple[float, float]
) -> Chart:
    """Bias and noise over the upper limit, with the lower one at its best."""
    lower, yours = best[0], population.limits[1]
    width = best[1] - lower
    widest = max(3 * width, min(1.1 * (yours - lower), 12 * width))
    uppers = lower + np.geomspace(0.3 * width, widest, 80)
    trade = tradeoff(plan, population, np.array(lower), uppers)
    rules = [Rule("x", best[1], "Best")]
    if uppers[0] <= yours <= uppers[-1] and abs(yours - best[1]) > 0.04 * widest:
        rules.append(Rule("x", yours, "Yours"))
    top = min(trade.error.max(), max(4 * trade.error.min(), 1.2 * trade.error[-1]))
    return Chart(
        "Clipping bias against noise",
        Axis(f"Upper limit, with the lower at {number(lower, 6)}"),
        Axis("Error", span=(0.0, 1.05 * top)),
        (
            Series("Together", uppers, trade.error),
            Series("Bias, at most", uppers, trade.bias),
            Series("Noise SD", uppers, trade.noise_sd),
        ),
        rules=tuple(rules),
    )
