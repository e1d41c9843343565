"""A lesson on why Newton steps need less noise: they hide a residual, and sums hide all of y."""

import math
from typing import Any

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.display.formatting import exact_percent, number, ratio, tidy
from dpplan.population.scenario import DEFAULT_LIMIT_SDS
from dpplan.regression.mechanisms.newton import Newton
from dpplan.regression.plan import RegressionPlan
from dpplan.workshop.lesson import Dial, Lesson, Observation, Run, Settings, figure_of

EPSILON = 3
FITS = (0.1, 0.5, 0.9, 0.99)
# The same kind of noise and the same δ, and limits that cost no ε, so that only the idea differs.
NOISY_SUMS = {"privacy.mechanism": "gaussian", "privacy.calibration": "tight"}


def _with_newton_steps(settings: Settings) -> dict[str, Any]:
    return {
        "scenario.snr": tidy(settings["fit"] / (1 - settings["fit"])),
        "privacy.mechanism": Newton.name(),
        "privacy.epsilon": EPSILON,
        "privacy.limits": {},  # the scenario's own, which widen with y
    }


def _strengthen_signal(run: Run, settings: Settings, draws: int) -> Observation:
    def width(plan: RegressionPlan) -> float:
        return figure_of(run(plan), "ci_ratio")

    fit = settings["fit"]
    # The chart stops at the dial, so that it doesn't give the prediction away.
    plans = {exact_percent(each): CORRECTIONS.plan({"fit": each}) for each in FITS if each <= fit}
    sums = [width(plan.with_changes(NOISY_SUMS)) for plan in plans.values()]
    steps = [width(plan) for plan in plans.values()]
    tolerance = CORRECTIONS.plan(settings).tolerances.ci_ratio
    chart = Chart(
        "The private interval's width over OLS's, for x1",
        Axis("Share of y's variance that the model explains (R²)"),
        Axis("CI ratio", span=(0, 1.15 * max(tolerance, *sums, *steps))),
        (
            Series("Noisy sums", list(plans), sums, "bars"),
            Series(Newton.label, list(plans), steps, "bars"),
        ),
        (Rule("y", tolerance, "tolerance"),),
    )
    reach = DEFAULT_LIMIT_SDS / math.sqrt(1 - fit)  # a residual has 1 − R² of y's variance
    return Observation(
        f"At R² = {exact_percent(fit)}, intervals are {ratio(sums[-1])} times as wide as OLS's "
        f"with noisy sums, and {ratio(steps[-1])} times with Newton steps.",
        chart,
        f"Noisy sums must hide any y within its limits, here ±{number(reach, 2)} standard "
        "deviations of the residual. A correction need only hide the residual, which is also what "
        "sets OLS's error. Each person's part is clipped, so a poor synthetic file can cost "
        "precision, but never privacy.",
        steps[-1],
    )


CORRECTIONS = Lesson(
    title="Releasing only a correction",
    setup="So far the server added noise to sums. Newton steps instead start from the fit to a "
    f"public synthetic file, and release noisy corrections to it. Both get ε = {EPSILON}. "
    "No server is known to run Newton steps.",
    question="Raise R² to 99%, and noisy sums give intervals several times as wide as OLS's. "
    "What will Newton steps give?",
    guesses={"About 10×": 10, "About 3×": 3, "About 1×": 1},
    asked={"fit": 0.99},
    dials=(Dial("fit", "Variance explained (R²)", FITS, 0.5, "{:.0%}"),),
    changes=_with_newton_steps,
    experiment=_strengthen_signal,
)
