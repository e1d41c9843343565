"""Three lessons on the choices that make a request cheap or dear."""

import math

import numpy as np

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.display.formatting import number, percent, ratio
from dpplan.workshop.lesson import (
    Dial,
    Lesson,
    Observation,
    Run,
    Settings,
    figure_of,
    histogram,
    limits_at,
)

PREDICTORS = ("x1", "x2", "x3", "x4", "x5")
BUDGETS = (0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10, 15)


def _clip(run: Run, settings: Settings, draws: int) -> Observation:
    result = run(BOUNDS.plan(settings))
    columns, term = result.run_columns(), result.terms.index("x1")
    truth = figure_of(result, "truth")
    estimates = {
        "OLS, with no limits": columns["ols_estimate"][:, term],
        "Private release": columns["estimate"][:, term],
    }
    low, high = np.nanquantile(list(estimates.values()), [0.002, 0.998])
    chart = Chart(
        f"Where {result.plan.simulation.runs:,} estimates land",
        Axis("Coefficient of x1"),
        Axis("Share of draws", percent=True),
        histogram(np.linspace(low, high, 51), estimates),
        (Rule("x", truth, "true value"),),
    )
    bias, spread = figure_of(result, "bias"), float(result.metrics.spread[term])
    coverage = figure_of(result, "coverage")
    clipped = math.erfc(settings["reach"] / math.sqrt(2))  # P(|x1| > reach), as x1 is N(0, 1)
    if not figure_of(result, "valid"):
        moral = "The intervals know nothing of this bias, and more ε won't remove it."
    elif result.verdict.passes:
        moral = "These limits are wide enough to avoid bias, and narrow enough to keep noise low."
    else:
        moral = (
            "There is little bias, but the noise must hide anyone out to the limits, so intervals "
            f"are {ratio(figure_of(result, 'ci_ratio'))} times as wide as OLS's."
        )
    return Observation(
        f"With limits at ±{settings['reach']:g} standard deviations, 95% intervals hold the true "
        f"value in {percent(coverage)} of draws.",
        chart,
        f"The limits clip {percent(clipped, 1)} of x1's values. On average the estimate moves by "
        f"{bias:+.4f}, beside a standard deviation of {spread:.4f}. {moral}",
        coverage,
    )


def _shrink_group(run: Run, settings: Settings, draws: int) -> Observation:
    result, easy = run(THIN_DATA.plan(settings)), run(THIN_DATA.plan(THIN_DATA.start))
    terms = ("x5", *PREDICTORS[:-1])
    now, before = (
        {term: figure_of(each, "ci_ratio", term) for term in terms} for each in (result, easy)
    )
    names = ["x5 (the group)", *terms[1:]]
    chart = Chart(
        "The private interval's width over OLS's",
        Axis("Term"),
        Axis("CI ratio"),
        (
            Series("Even group, no correlation", names, list(before.values()), "bars"),
            Series("These settings", names, list(now.values()), "bars"),
        ),
        (Rule("y", result.plan.tolerances.ci_ratio, "a typical tolerance"),),
    )
    correlation = settings["correlation"]
    collinear = (
        f"Likewise, x1's coefficient rests on the {percent(1 - correlation**2)} of its variance "
        "that x2 doesn't share."
        if correlation
        else "Raise the correlation to see the same happen to x1 and x2."
    )
    return Observation(
        f"Private intervals are {ratio(now['x5'])} times as wide as OLS's for the group, and "
        f"{ratio(now['x1'])} times for x1.",
        chart,
        f"The group has about {number(settings['share'] * result.n)} of the {result.n:,} people, "
        "but its sums get as much noise as anyone's. Where OLS has little to go on, privacy "
        f"costs most. {collinear}",
        now["x5"],
    )


def _size_request(run: Run, settings: Settings, draws: int) -> Observation:
    results = {epsilon: run(SIZING.plan({**settings, "epsilon": epsilon})) for epsilon in BUDGETS}
    own = results[settings["epsilon"]]
    shares = [
        min(figure_of(result, "meets_all", term) for term in PREDICTORS)
        for result in results.values()
    ]
    chart = Chart(
        "Draws that meet all the tolerances, for the hardest term",
        Axis("Privacy budget ε", log=True, span=(0.4, 20)),
        Axis("Share of draws", percent=True, span=(-0.04, 1.15)),
        (Series(f"{own.n:,} records", BUDGETS, shares),),
        (
            Rule("y", own.plan.tolerances.assurance, "the share you need"),
            Rule("x", settings["epsilon"], "your request"),
        ),
    )
    least = min((e for e, result in results.items() if result.verdict.passes), default=math.inf)
    advice = (
        f"With {own.n:,} records, the least ε on the slider that passes is {least:g}."
        if math.isfinite(least)
        else "No budget on the slider passes."
    )
    return Observation(
        f"{own.verdict.label}. {own.verdict.sentence}",
        chart,
        f"{advice} The noise stays the same as the file grows, while the sums' sampling error "
        "grows like √n. So four times the records need about half the ε. Ask for the least that "
        "passes: any more buys little, and is taken from your next request.",
        least,
    )


BOUNDS = Lesson(
    title="Bounds, bias and noise",
    setup="The noise must hide the most extreme person possible, so the server clips every value "
    "to limits that you choose. Narrower limits need less noise. Here ε is 5.",
    question="Narrow the limits to ±2 standard deviations. How often will the 95% interval hold "
    "the true value?",
    guesses={"About 99%": 0.99, "About 90%": 0.9, "About 45%": 0.45},
    asked={"reach": 2},
    dials=(Dial("reach", "Limits, in standard deviations", (1, 1.5, 2, 3, 4, 6, 10), 6, "±{:g}"),),
    changes=lambda settings: limits_at(settings["reach"]),
    experiment=_clip,
)

THIN_DATA = Lesson(
    title="Rare groups and collinearity",
    setup="x5 marks a group of people, and x1 and x2 may be correlated. The CI ratio is the "
    "private interval's width over OLS's, so it shows only the extra cost of privacy. Here ε is 5.",
    question="Shrink the group from 50% of people to 1%. OLS's interval widens too, so what will "
    "the group's CI ratio be?",
    guesses={"About the same": 1.07, "About 2": 2, "About 50": 50},
    asked={"share": 0.01, "correlation": 0},
    dials=(
        Dial("share", "People in the group", (0.002, 0.01, 0.1, 0.5), 0.5, "{:.1%}"),
        Dial("correlation", "Correlation of x1 and x2", (0, 0.5, 0.9, 0.99), 0),
    ),
    changes=lambda settings: {
        "focus": list(PREDICTORS),
        "scenario.share_d": settings["share"],
        "scenario.correlation": settings["correlation"],
    },
    experiment=_shrink_group,
)

SIZING = Lesson(
    title="Sizing a request",
    setup="The median economist accepts an interval 25% wider than OLS's and an error of 10%, and "
    "rarely a change of sign or significance. A request passes if all five terms meet that in "
    "most draws.",
    question="With 100,000 records, ε = 7 passes. With 100 times as many, what is the least ε "
    "that will pass?",
    guesses={"About 7": 7, "About 0.7": 0.7, "About 0.07": 0.07},
    asked={"n": 10_000_000, "epsilon": 1},
    dials=(
        Dial("n", "Records", (100_000, 400_000, 1_600_000, 10_000_000), 100_000, "{:,.0f}"),
        Dial("epsilon", "Privacy budget ε", BUDGETS, 3),
    ),
    changes=lambda settings: {
        "focus": list(PREDICTORS),
        "n": settings["n"],
        "privacy.epsilon": settings["epsilon"],
        **limits_at(3.5),
    },
    experiment=_size_request,
)
