"""The first three lessons: what ε promises, and what its noise does to an estimate."""

import numpy as np
from scipy.special import expit

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.display.formatting import number, percent, ratio
from dpplan.regression.simulation.result import Result
from dpplan.workshop.lesson import Dial, Lesson, Observation, Run, Settings, figure_of, histogram

OTHERS = 100
RELEASES = 20_000
DRAWS_SHOWN = 15
INTERVALS_SHOWN = 40


def most_certain(epsilon: float) -> float:
    """The highest belief that an ε-DP release can raise from even odds: the odds grow by e^ε."""
    return float(expit(epsilon))


def _observe(run: Run, settings: Settings, draws: int) -> Observation:
    epsilon = settings["epsilon"]
    noise = np.random.default_rng(0).laplace(scale=1 / epsilon, size=(2, RELEASES))
    without, with_her = OTHERS + noise[0], OTHERS + 1 + noise[1]
    midway = OTHERS + 0.5
    right = float(np.mean([without < midway, with_her >= midway]))
    # Four noise scales beyond each count leave out under e⁻⁴, or 2%, of the releases.
    edges = midway + np.linspace(-1, 1, 61) * (0.5 + 4 / epsilon)
    chart = Chart(
        "The count as released, with and without Ana",
        Axis("Released count"),
        Axis("Share of releases", percent=True),
        histogram(edges, {"Ana is not in the file": without, "Ana is in it": with_her}),
    )
    most = percent(most_certain(epsilon), 1)
    sure = f"more than {most[1:]}" if most.startswith(">") else f"at most {most}"
    return Observation(
        f"At ε = {epsilon:g}, an observer who starts at 50:50 can end up {sure} sure about Ana.",
        chart,
        f"Guessing “in” whenever the count was over {midway:g}, the observer was right in "
        f"{percent(right)} of {2 * RELEASES:,} releases. The more the two heaps overlap, the less "
        "a release tells. Whatever else the observer knows, no release can multiply their odds by "
        f"more than e to the power ε, here {number(float(np.exp(epsilon)))}. That holds for a "
        "regression too, and the ε of separate releases add up.",
        most_certain(epsilon),
    )


def _at_epsilon(settings: Settings, interval: str = "bootstrap") -> dict[str, float | str]:
    return {"privacy.epsilon": settings["epsilon"], "privacy.interval": interval}


def _intervals(result: Result, name: str, prefix: str, runs: slice, shift: float = 0) -> Series:
    columns, term = result.run_columns(), result.terms.index("x1")
    estimate, low, high = (
        columns[prefix + part][runs, term] for part in ("estimate", "low", "high")
    )
    return Series(name, np.arange(runs.start, runs.stop) + 1 + shift, estimate, "points", low, high)


def _with_truth(title: str, result: Result, runs: slice, *series: Series) -> Chart:
    truth = Rule("y", figure_of(result, "truth"), "true value")
    # The right-hand margin is for the rule's label.
    draws = Axis("Draw", span=(runs.start + 0.3, runs.start + 1.2 * (runs.stop - runs.start) + 0.5))
    return Chart(title, draws, Axis("Coefficient of x1"), series, (truth,))


def _draw_again(run: Run, settings: Settings, draws: int) -> Observation:
    result = run(ONE_RELEASE.plan(settings))
    last = (draws - 1) % result.plan.simulation.runs + 1
    shown = slice(max(last - DRAWS_SHOWN, 0), last)
    ols = _intervals(result, "OLS, with no privacy", "ols_", shown, -0.15)
    private = _intervals(result, "Private release", "", shown, 0.15)
    plain, noisy = (float(np.asarray(series.y)[-1]) for series in (ols, private))
    width = figure_of(result, "ci_ratio")
    return Observation(
        f"At ε = {settings['epsilon']:g}, private intervals are {ratio(width)} times as wide as "
        "OLS's.",
        _with_truth("Estimates with their 95% intervals", result, shown, ols, private),
        f"In draw {last}, OLS gave {plain:.4f} and the server {noisy:.4f}, from the same rows. "
        "The noise has no favoured direction, but you get only one draw, since each spends ε "
        f"again. Over {result.plan.simulation.runs:,} draws, your {result.n:,} records work like "
        f"{number(figure_of(result, 'ess'))} without noise: that is the effective sample size.",
        width,
    )


def _count_misses(run: Run, settings: Settings, draws: int) -> Observation:
    naive = run(NAIVE_INTERVALS.plan(settings))
    honest = run(ONE_RELEASE.plan(settings))
    shown = slice(0, INTERVALS_SHOWN)
    every = _intervals(naive, "", "", shown)
    x, y, low, high = (np.asarray(each) for each in (every.x, every.y, every.low, every.high))
    truth = figure_of(naive, "truth")
    holds = (low <= truth) & (truth <= high)
    series = [
        Series(f"{name} ({own.sum()})", x[own], y[own], "points", low[own], high[own])
        for name, own in (("Holds the true value", holds), ("Misses it", ~holds))
    ]
    coverage = figure_of(naive, "coverage")
    return Observation(
        f"At ε = {settings['epsilon']:g}, naive “95%” intervals hold the true value in "
        f"{percent(coverage)} of draws.",
        _with_truth(f"The first {INTERVALS_SHOWN} naive intervals", naive, shown, *series),
        "A naive interval counts only sampling error, so it keeps its width while the noise moves "
        "its centre. Intervals that count the noise too hold the true value in "
        f"{percent(figure_of(honest, 'coverage'))} of the same draws, and are "
        f"{ratio(figure_of(honest, 'ci_ratio'))} times as wide. Ask which kind a server reports.",
        coverage,
    )


MEANING = Lesson(
    title="What ε means",
    setup=f"A server releases a count of people, plus noise. An observer knows all {OTHERS} other "
    "people in the file, and thinks it 50:50 that Ana is in it too. The privacy budget, ε "
    "(epsilon), sets the noise: less ε, more noise.",
    question="At ε = 3, how sure about Ana can the observer become?",
    guesses={"About 60%": 0.6, "About 75%": 0.75, "About 95%": 0.95},
    asked={"epsilon": 3},
    dials=(Dial("epsilon", "Privacy budget ε", (0.1, 0.2, 0.5, 1, 2, 3, 6, 10), 0.5),),
    changes=_at_epsilon,
    experiment=_observe,
)

ONE_RELEASE = Lesson(
    title="One noisy release",
    setup="You regress y on five predictors, x1 to x5, in 100,000 records. Each draw takes a new "
    "sample. It shows ordinary least squares (OLS), which you never see, beside what the server "
    "releases.",
    question="Cut ε from 5 to 0.5. How will the private interval's width compare with OLS's?",
    guesses={"About 1.5×": 1.5, "About 7×": 7, "About 50×": 50},
    asked={"epsilon": 0.5},
    dials=(Dial("epsilon", "Privacy budget ε", (0.2, 0.5, 1, 2, 5, 10), 5),),
    changes=_at_epsilon,
    experiment=_draw_again,
    redraws=True,
)

NAIVE_INTERVALS = Lesson(
    title="Why naive intervals fail",
    setup="A 95% interval should hold the true value in 95% of draws. A naive one puts the noisy "
    "sums into the textbook formula, as if they were exact.",
    question="At ε = 1, how often will a naive interval hold the true value?",
    guesses={"About 95%": 0.95, "About 80%": 0.8, "About 50%": 0.5},
    asked={"epsilon": 1},
    dials=(Dial("epsilon", "Privacy budget ε", (0.2, 0.5, 1, 2, 5, 10), 10),),
    changes=lambda settings: _at_epsilon(settings, "asymptotic"),
    experiment=_count_misses,
)
