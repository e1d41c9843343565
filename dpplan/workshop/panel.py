"""A lesson on a real panel: what it costs to protect a person, and not only a row."""

import math
from typing import Any

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.display.formatting import counted, ratio
from dpplan.regression.presets import changes_for_table
from dpplan.workshop.lesson import Dial, Lesson, Observation, Run, Settings, figure_of

TERM, YEARS = "trained", 3
BUDGETS = (1, 2, 3, 6, 9, 18, 27)


def _on_the_panel(settings: Settings) -> dict[str, Any]:
    rows = int(settings["rows"])
    data = {
        "example": "nsw-panel",
        "formula": "regress re trained treat i.year, vce(cluster id)",
        "treat_as": "population",
        **({"unit": "id", "unit_rows": rows} if rows > 1 else {"unit": "row"}),
    }
    return changes_for_table(data) | {
        "n": 300_000,
        "focus": [TERM],
        "privacy.epsilon": settings["epsilon"],
        "privacy.calibration": "tight",
        "privacy.limits": {"re": [0, 70_000]},
    }


def _widths(run: Run, rows: float) -> tuple[Series, float]:
    """The CI ratio at each budget, and the least budget that passes."""
    results = {each: run(PEOPLE.plan({"rows": rows, "epsilon": each})) for each in BUDGETS}
    widths = [figure_of(result, "ci_ratio", TERM) for result in results.values()]
    least = min((e for e, result in results.items() if result.verdict.passes), default=math.inf)
    return Series(f"{counted(int(rows), 'row')} protected", BUDGETS, widths), least


def _protect_more_rows(run: Run, settings: Settings, draws: int) -> Observation:
    rows, epsilon = int(settings["rows"]), settings["epsilon"]
    result = run(PEOPLE.plan(settings))
    curves = {each: _widths(run, each) for each in dict.fromkeys((1, rows))}
    least, for_a_row = curves[rows][1], curves[1][1]
    chart = Chart(
        "The private interval's width over OLS's, for the effect of training",
        Axis("Privacy budget ε", log=True, span=(0.8, 40)),
        Axis("CI ratio", log=True),
        tuple(series for series, _ in curves.values()),
        (
            Rule("y", result.plan.tolerances.ci_ratio, "a typical tolerance"),
            Rule("x", epsilon, "your request"),
        ),
    )
    if rows == 1:
        why = (
            f"The noise hides one row, and ε = {least:g} passes. But a person has {YEARS} rows, so "
            f"that protects a person only at ε = {YEARS * least:g}."
        )
    else:
        why = (
            f"{rows} rows can move a sum {rows} times as far as one, so hiding them takes {rows} "
            f"times the noise. The least ε on the slider that passes is {least:g}, against "
            f"{for_a_row:g} for a row."
        )
    if rows > YEARS:
        why += f" Nobody here has more than {YEARS} rows, but you pay for the most that you allow."
    return Observation(
        f"With {counted(rows, 'row')} protected at ε = {epsilon:g}, private intervals are "
        f"{ratio(figure_of(result, 'ci_ratio', TERM))} times as wide as OLS's.",
        chart,
        f"{why} Clustering alone protects nobody, so ask a server what its ε protects.",
        least,
    )


PEOPLE = Lesson(
    title="A person or a row",
    setup="You estimate what job training adds to earnings, with errors clustered by person. The "
    f"file has 100,000 people, with {YEARS} rows each, one a year. A server may protect "
    "each row, or all of a person's rows together.",
    question=f"With each row protected, ε = 2 passes. With a person's {YEARS} rows protected "
    "together, what is the least ε that will pass?",
    guesses={"About 2": 2, "About 6": 6, "About 18": 18},
    asked={"rows": YEARS, "epsilon": 2},
    dials=(
        Dial("rows", "Rows protected together", (1, YEARS, 9), 1),
        Dial("epsilon", "Privacy budget ε", BUDGETS, 2),
    ),
    changes=_on_the_panel,
    experiment=_protect_more_rows,
)
