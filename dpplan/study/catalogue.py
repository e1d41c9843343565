"""The exhibits of each study: a built-in one's list, or the one that a study file makes."""

from dpplan.display.formatting import listing
from dpplan.study.exhibit import Exhibit
from dpplan.study.grid import short_name
from dpplan.study.labels import setting_name
from dpplan.study.plan import ChartRequest, StudyPlan
from dpplan.study.plots import Plot
from dpplan.study.published.authors_code import AUTHORS_CODE
from dpplan.study.published.beyond import BEYOND, GAUSSIAN_OR_LAPLACE
from dpplan.study.published.epsilon_needed import EPSILON_NEEDED
from dpplan.study.published.paper_figures import FIGURES
from dpplan.study.published.paper_tables import TABLES
from dpplan.study.published.paper_tolerances import TOLERANCE_FIGURES
from dpplan.study.published.slides import SLIDES
from dpplan.support.errors import InputError, suggest

PAPER = (*TABLES, *FIGURES, *TOLERANCE_FIGURES, AUTHORS_CODE)
BUILT_IN = {
    "paper": (*PAPER, *BEYOND),
    "slides": (*SLIDES, GAUSSIAN_OR_LAPLACE),
    "newton": (EPSILON_NEEDED,),
}
TITLES = {
    "paper": "The 2024 paper, reproduced",
    "slides": "The 2026 talk, reproduced",
    "newton": "Newton steps on the 2024 paper's scenarios",
}
_WORK = (
    "Williams, Barrientos, Snoke and Bowen, "
    '"Benchmarking DP Linear Regression Methods for Statistical Inference"'
)
SOURCES = {
    "paper": f"{_WORK} (paper, 2024)",
    "slides": f"{_WORK} (talk, 10 February 2026)",
    "newton": f"the scenarios of {_WORK} (paper, 2024)",
}

_DEFAULT_METRICS = ("ess", "ci_ratio", "coverage", "power", "bias", "meets_all")
_MOST_LINES = 7  # the palette's colours


def _default_charts(plan: StudyPlan) -> list[ChartRequest]:
    """Along x, the key with the most numbers. A line for each mechanism, or else another key."""
    counts = {"case": len(plan.cases)} | {short_name(k): len(v) for k, v in plan.sweep.items()}
    numeric = {short_name(k) for k, v in plan.sweep.items() if type(v[0]) in (int, float)}
    x = max(plan.dimensions, key=lambda name: (name in numeric and counts[name] > 1, counts[name]))
    others = [name for name in plan.dimensions if name != x and 1 < counts[name] <= _MOST_LINES]
    lines = "mechanism" if "mechanism" in others else next(iter(others), "")
    return [
        ChartRequest.model_validate({"y": metric, "x": x, "lines": lines})
        for metric in _DEFAULT_METRICS
    ]


def _own_exhibit(plan: StudyPlan) -> Exhibit:
    plots = []
    for chart in plan.charts or _default_charts(plan):
        x, lines = short_name(chart.x), short_name(chart.lines)
        plots.append(
            Plot(
                chart.y,
                x,
                (lines,) if lines else (),
                tuple(name for name in plan.dimensions if name not in (x, lines)),
                (chart.term,) if chart.term else "worst",
                evenly_spaced=False,
            )
        )
    swept = listing([setting_name(name) for name in plan.dimensions], most=30)
    return Exhibit("chart", "Results", f"Swept: {swept}.", plan.grid, tuple(plots))


def exhibits_of(plan: StudyPlan) -> tuple[Exhibit, ...]:
    if plan.builtin is None:
        return (_own_exhibit(plan),)
    known = {exhibit.name: exhibit for exhibit in BUILT_IN[plan.builtin]}
    for name in plan.exhibits:
        if name not in known:
            raise InputError(
                f'The study "{plan.builtin}" has no exhibit "{name}".{suggest(name, known)} '
                f"It has {', '.join(known)}."
            )
    return tuple(known[name] for name in dict.fromkeys(plan.exhibits or known))
