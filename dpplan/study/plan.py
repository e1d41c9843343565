"""The plan of a study: a base plan and the values to sweep, or a built-in study's name."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, SkipValidation, model_validator

from dpplan.plan.base import Plan, Section, flattened
from dpplan.plan.fields import Named, Text
from dpplan.regression.plan import RegressionPlan
from dpplan.study.grid import CASE, Grid, changed_plan, full_key, short_name
from dpplan.support.errors import suggest

MAX_CELLS = 5000
MAX_VALUES = 200
MAX_SWEPT_KEYS = 20

BuiltIn = Literal["paper", "slides", "newton"]
Metric = Literal[
    "ess",
    "ess_share",
    "ci_ratio",
    "coverage",
    "ols_coverage",
    "prediction_coverage",
    "ols_prediction_coverage",
    "power",
    "bias",
    "relative_bias",
    "sign_match",
    "significance_match",
    "meets_error",
    "meets_ci_ratio",
    "meets_all",
    "escaped",
    "repaired",
    "failed",
]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _dotted(values: Any) -> Any:
    """TOML reads `privacy.epsilon` as nested sections, and "privacy.epsilon" as one key."""
    if not isinstance(values, Mapping):
        return values
    dotted: dict[str, Any] = {}
    for key, value in flattened(values).items():
        if full_key(key) in dotted:
            raise ValueError(f"{full_key(key)} is given twice. Remove one.")
        dotted[full_key(key)] = _frozen(value)
    return dotted


class ChartRequest(Section):
    """`y` against the swept key `x`. Without a `term`, it shows the worst of the focus terms."""

    y: Metric
    x: Text
    lines: Text = ""
    term: Text = ""


class StudyPlan(Plan):
    kind: Literal["study"] = "study"
    builtin: BuiltIn | None = None
    exhibits: tuple[Text, ...] = ()
    plugins: tuple[Text, ...] = ()
    base: SkipValidation[RegressionPlan] = RegressionPlan()
    sweep: Annotated[Named[tuple[Any, ...]], BeforeValidator(_dotted)] = {}
    cases: Named[Annotated[Named[Any], BeforeValidator(_dotted)]] = {}
    charts: tuple[ChartRequest, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _read_base(cls, values: dict[str, Any]) -> dict[str, Any]:
        given = values.get("base", {})
        given = given.to_dict() if isinstance(given, Plan) else given
        if not isinstance(given, dict):
            raise ValueError("base must be a section, [base], that holds a regression plan.")
        return {**values, "base": RegressionPlan.from_part(given, "The study's base")}

    @model_validator(mode="after")
    def _built_in_or_own(self) -> Self:
        if self.builtin is None:
            if self.exhibits:
                raise ValueError('exhibits picks from a built-in study. Add builtin = "paper".')
            if not self.sweep and not self.cases:
                raise ValueError(
                    "A study needs values to sweep, as in [sweep] privacy.epsilon = [1, 5], or "
                    'else builtin = "paper", "slides" or "newton".'
                )
        elif (self.sweep or self.cases or self.charts) or (
            self.base.to_dict() != RegressionPlan(simulation=self.base.simulation).to_dict()
        ):
            raise ValueError(
                "A built-in study has its own grid, so it takes only exhibits, plugins and "
                "[base.simulation]. Remove builtin to sweep values of your own."
            )
        return self

    @model_validator(mode="after")
    def _is_small_enough(self) -> Self:
        if self.grid.size > MAX_CELLS:
            raise ValueError(too_many_cells(self.grid.size))
        longest = max(map(len, [self.cases, *self.sweep.values()]))
        if longest > MAX_VALUES or len(self.sweep) > MAX_SWEPT_KEYS:
            raise ValueError(
                f"A study may sweep at most {MAX_SWEPT_KEYS} keys, with at most {MAX_VALUES} "
                "values or cases each. Split it into several."
            )
        return self

    @model_validator(mode="after")
    def _each_value_is_allowed(self) -> Self:
        for name, changes in self.cases.items():
            changed_plan(self.base, changes, f'The case "{name[:80]}"')
            if both := [key for key in changes if key in self.sweep]:
                raise ValueError(f'{both[0]} is swept, so the case "{name[:80]}" can\'t set it.')
        for key, values in self.sweep.items():
            if not values:
                raise ValueError(f"sweep.{key} has no values. Give it some, or remove it.")
            for value in values:
                if value is None or isinstance(value, Mapping):
                    raise ValueError(
                        f"sweep.{key} must list plain values. To change several keys together, "
                        "use [cases.NAME]."
                    )
                changed_plan(self.base, {key: value}, "The sweep")
        return self

    @model_validator(mode="after")
    def _charts_follow_the_sweep(self) -> Self:
        known = [*self.dimensions, "mechanism"]
        for chart in self.charts:
            for name in filter(None, (chart.x, chart.lines)):
                if short_name(name) not in known:
                    raise ValueError(
                        f'A chart names "{name}", which the study doesn\'t sweep.'
                        f"{suggest(name, known)} Use one of {', '.join(dict.fromkeys(known))}."
                    )
        return self

    @property
    def grid(self) -> Grid:
        return Grid(self.sweep, self.cases)

    @property
    def dimensions(self) -> list[str]:
        """The columns that tell this study's own cells apart."""
        return [*([CASE] if self.cases else []), *map(short_name, self.sweep)]


def too_many_cells(count: int) -> str:
    return (
        f"This study has {count:,} cells, and the most allowed is {MAX_CELLS:,}. Sweep fewer "
        "values, or split it into several studies."
    )
