"""The plan of one summary statistic."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import StrictStr, model_validator

from dpplan.data.formula.reading import columns_needed
from dpplan.data.formula.syntax import parse
from dpplan.data.formula.values import resolve
from dpplan.data.tables.source import TableSource
from dpplan.plan.base import Section
from dpplan.plan.fields import (
    LARGEST_LIMIT,
    Confidence,
    Delta,
    Epsilon,
    Finite,
    Flag,
    Interval,
    MosFraction,
    SampleSize,
    Seed,
    Share,
    at_most,
    between,
    whole,
)
from dpplan.privacy.composition import Cost
from dpplan.privacy.noise import NOISES, Noise
from dpplan.privacy.observed import FLAW
from dpplan.profiles.profile import ServerProfile
from dpplan.profiles.serving import Fixed, ServedPlan, Values, fixed_size, stated

MAX_BINS = 200
MAX_LOGNORMAL_SPREAD = 10
GROUPED_TYPES = ("count", "difference")

Positive = Annotated[float, between(1 / LARGEST_LIMIT, LARGEST_LIMIT)]
Expression = Annotated[StrictStr, at_most(1000)]


class Distribution(Section):
    """A column described in a few numbers. A share of its rows form a group."""

    shape: Literal["lognormal", "normal", "uniform", "binary"] = "lognormal"
    mean: Finite = 50_000.0
    sd: Positive = 40_000.0
    group_share: Share = 0.5
    group_gap: Finite = 0.0  # in a difference, the group's mean less the others'

    @property
    def group_means(self) -> tuple[float, float]:
        """The means in the group and outside it, which average to `mean`."""
        outside = self.mean - self.group_share * self.group_gap
        return outside + self.group_gap, outside

    def check_mean(self, mean: float, whose: str) -> None:
        if self.shape == "binary" and not 0 <= mean <= 1:
            raise ValueError(f"A binary column needs {whose} from 0 to 1, not {mean:g}.")
        if self.shape == "lognormal" and mean * MAX_LOGNORMAL_SPREAD < self.sd:
            raise ValueError(
                f"A lognormal column needs {whose} above 0, and at least a tenth of its standard "
                f'deviation, not {mean:g}. Change them, or use shape = "normal".'
            )
        if self.shape != "binary" and self.sd < 1e-9 * abs(mean):
            raise ValueError("The standard deviation must be at least a billionth of the mean.")


class Statistic(Section):
    type: Literal["mean", "sd", "difference", "count", "histogram", "quantile"] = "mean"
    column: Expression = ""
    group: Expression = ""  # the rows to count, or to compare with all the others
    range: Interval | None = None
    method: Literal["noisy-n", "known-n", "centred"] = "noisy-n"
    split_groups: Flag = False
    variance: Literal["assumed", "private", "worst-case"] = "assumed"
    bins: Annotated[int, whole(1, MAX_BINS)] = 10
    edges: tuple[Finite, ...] = ()
    quantile: Annotated[float, between(0, 1, strict=True)] = 0.5
    step: Positive | None = None
    effect: Finite | None = None  # an assumed true difference, in place of the planning data's

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        if self.edges and not 2 <= len(self.edges) <= MAX_BINS + 1:
            raise ValueError(f"A histogram takes from 2 to {MAX_BINS + 1} edges.")
        if any(left >= right for left, right in pairwise(self.edges)):
            raise ValueError("Each of a histogram's edges must be above the one before.")
        return self

    @model_validator(mode="after")
    def _asks_one_question(self) -> Self:
        """A key that this type ignores would give the answer to another question than was meant."""
        unused = f'is not used when type = "{self.type}".'
        if self.group.strip() and self.type not in GROUPED_TYPES:
            raise ValueError(
                f"statistic.group {unused} For only those rows, move the condition to where, under "
                '[data]. To compare them with the rest, use type = "difference".'
            )
        if self.column.strip() and self.type == "count":
            raise ValueError(
                f"statistic.column {unused} Remove it, and give the rows to count as group, such "
                'as group = "wage > 1000".'
            )
        # Saved plans hold every key, so only a value other than the default shows an intent.
        if self.quantile != 0.5 and self.type != "quantile":
            raise ValueError(f'statistic.quantile {unused} Remove it, or use type = "quantile".')
        if self.effect is not None and self.type != "difference":
            raise ValueError(f'statistic.effect {unused} Remove it, or use type = "difference".')
        if self.edges and self.type != "histogram":
            raise ValueError(f'statistic.edges {unused} Remove it, or use type = "histogram".')
        return self

    @property
    def n_is_public(self) -> bool:
        return self.method == "known-n"

    @property
    def is_clipped(self) -> bool:
        """Whether the range trades bias against noise."""
        return self.type in ("mean", "sd", "difference")


class _Traits(NamedTuple):
    label: str
    is_for_quantiles: bool = False  # and for nothing else
    is_observed: bool = False


_MECHANISMS = {
    "laplace": _Traits("Laplace"),
    "gaussian": _Traits("Gaussian"),
    "exponential": _Traits("Exponential", is_for_quantiles=True),
    "mos": _Traits("MOS", is_observed=True),
}


class StatisticPrivacy(Section):
    mechanism: Literal["laplace", "gaussian", "exponential", "mos"] = "laplace"
    epsilon: Epsilon = 0.1
    delta: Delta = 1e-7
    confidence: Confidence = 0.95
    mos_fraction: MosFraction = 0.01

    @property
    def adds_noise(self) -> bool:
        """Of a scale that a range sets. The exponential mechanism chooses a value instead."""
        return self.mechanism in NOISES

    @property
    def is_observed(self) -> bool:
        """Whether its noise is by maximum observed sensitivity, which takes no range."""
        return _MECHANISMS[self.mechanism].is_observed

    @property
    def is_formally_private(self) -> bool:
        return not self.is_observed

    @property
    def warning(self) -> str:
        return f"Not formally private: {FLAW}" * self.is_observed

    @property
    def noise(self) -> Noise:
        return NOISES[self.mechanism]

    @property
    def label(self) -> str:
        return _MECHANISMS[self.mechanism].label

    @property
    def uses_delta(self) -> bool:
        return self.cost(self.epsilon, self.delta).precision > 0

    def cost(self, epsilon: float, delta: float) -> Cost:
        return self.noise.cost(epsilon, delta) if self.adds_noise else Cost(epsilon)


class StatisticTolerances(Section):
    relative_error: Annotated[float, between(1e-9, 100)] = 0.10
    error: Positive | None = None  # in the statistic's own units; replaces relative_error


class StatisticSimulation(Section):
    runs: Annotated[int, whole(20, 50_000)] = 10_000
    seed: Seed = 0


class StatisticPlan(ServedPlan):
    """Exactly one of `distribution` and `data` is set. With `data`, no `n` means its rows."""

    kind: Literal["statistic"] = "statistic"
    n: SampleSize | None = None
    distribution: Distribution | None = None
    data: TableSource | None = None
    statistic: Statistic = Statistic()
    privacy: StatisticPrivacy = StatisticPrivacy()
    tolerances: StatisticTolerances = StatisticTolerances()
    simulation: StatisticSimulation = StatisticSimulation()

    @classmethod
    def fixed_by(cls, server: ServerProfile, values: Values) -> Fixed:
        """A server's mechanism for regressions is taken for statistics too, where it suits them."""
        is_quantile = stated(values, ("statistic", "type")) == "quantile"
        keys = ["delta", "confidence", "mos_fraction"]
        if (own := _MECHANISMS.get(server.mechanism)) and (own.is_observed or not is_quantile):
            keys.append("mechanism")
        fixed: Fixed = {("privacy", k): v for k, v in server.settings.items() if k in keys}
        names_columns = any(stated(values, ("statistic", key)) for key in ("column", "group"))
        return fixed | fixed_size(server, values.get("data") is not None or names_columns)

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_depend(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = cls._completed(given, StatisticPrivacy().epsilon)
        values = {key: value for key, value in given.items() if value is not None}
        statistic, privacy = values.get("statistic"), values.get("privacy", {})
        statistic = statistic if isinstance(statistic, dict) else {}
        if statistic.get("type") == "quantile" and isinstance(privacy, dict):
            values["privacy"] = {"mechanism": "exponential", **privacy}
        if "data" in values:
            return values
        if statistic.get("column") or statistic.get("group"):
            return {"data": {}, **values}  # the table will be passed in memory
        return {"n": 10_000, "distribution": {}, **values}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        statistic = self.statistic
        if _MECHANISMS[self.privacy.mechanism].is_for_quantiles and statistic.type != "quantile":
            raise ValueError(
                'The exponential mechanism is for quantiles. Use "laplace" or "gaussian".'
            )
        if self.distribution is not None:
            if self.data is not None:
                raise ValueError(
                    "A plan takes [distribution], or [data] with a column or group, not both. "
                    "Remove one."
                )
            self.distribution.check_mean(self.distribution.mean, "a mean")
            if statistic.type == "difference":
                for mean in self.distribution.group_means:
                    self.distribution.check_mean(mean, "each group's mean")
        elif statistic.type != "count" and not statistic.column.strip():
            raise ValueError('A statistic of a table needs a column, such as column = "wage".')
        elif statistic.type == "difference" and not statistic.group.strip():
            raise ValueError(
                'A difference needs a group to compare with the rest, such as group = "treat == 1".'
            )
        return self

    @property
    def is_clipped(self) -> bool:
        return self.statistic.is_clipped and not self.privacy.is_observed

    @property
    def stated_range(self) -> tuple[float, float] | None:
        """The server's limits on its column, or else its own."""
        fixed = self.server.limits if self.server else {}
        return fixed.get(resolve(self.statistic.column.strip(), fixed), self.statistic.range)

    @property
    def uses_own_table(self) -> bool:
        return self.data is not None and self.data.example is None

    def columns_used(self, names: Sequence[str]) -> list[str]:
        """Of a table's columns, those that the statistic and its filters name."""
        column = self.statistic.column if self.statistic.type != "count" else ""
        named = [column] if not column.strip() or column in names else parse(column, names).names()
        used = {resolve(name, names) for name in named}
        for condition in (self.statistic.group, self.data.where if self.data else ""):
            used.update(columns_needed("", condition, names))
        return [name for name in names if name in used]
