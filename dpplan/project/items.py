"""The things that a project pays for."""

from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, SkipValidation, StrictStr, model_validator

from dpplan.data.formula.reading import may_be_clustered
from dpplan.display.formatting import shorten
from dpplan.plan.base import Plan, Section
from dpplan.plan.fields import Confidence, Epsilon, Flag, Text, between, whole
from dpplan.privacy.composition import Charge, Cost
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.plan import RegressionPlan
from dpplan.summaries.plan import StatisticPlan, StatisticPrivacy

MIN_WEIGHT, MAX_WEIGHT = 1e-12, 1e12
_OF_A_TABLE = StatisticPrivacy(mechanism="laplace")
# A split asks this of every item at every step of its search.
_may_be_clustered = lru_cache(256)(may_be_clustered)


def _tidy(text: Any) -> Any:
    return " ".join(text.split()) if isinstance(text, str) else text


def _cut_short(text: Any) -> Any:
    return shorten(text, 2000) if isinstance(text, str) else text


Label = Annotated[Text, BeforeValidator(_tidy)]
LongText = Annotated[StrictStr, BeforeValidator(_cut_short)]
LineNumber = Annotated[int, whole(1, 10**7)]


class CountTable(Section):
    """A published table of counts, with Laplace noise on every cell."""

    cells: Annotated[int, whole(1, 10**9)]
    sensitivity: Annotated[float, between(1e-9, 1e12)] = 1.0  # one row's effect on all cells
    error: Annotated[float, between(1e-9, 1e15)] = 10.0  # the target for each cell
    confidence: Confidence = 0.95


class Item(Section):
    """A regression or statistic in `plan`, or else a `table`. `epsilon` locks its share.

    An estimation in a do-file that can't be planned has neither, and says why in `not_planned`.
    """

    name: Label
    weight: Annotated[float, between(MIN_WEIGHT, MAX_WEIGHT)] = 1.0
    epsilon: Epsilon | None = None
    partition: Label = ""
    subgroup: Label = ""
    whole_units: Flag = False  # the user's word that no privacy unit has rows in two subgroups
    rerun_of: Label = ""
    line: LineNumber | None = None  # in the do-file that it came from
    command: LongText = ""  # as it stands there, with its macros filled in
    not_planned: LongText = ""
    plan: SkipValidation[RegressionPlan | StatisticPlan | None] = None
    table: CountTable | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_plan(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("plan") is None:
            return values
        given, item = values["plan"], f'The item "{str(values.get("name", ""))[:80]}"'
        given = given.to_dict() if isinstance(given, Plan) else given
        if not isinstance(given, dict) or given.get("kind") not in ("regression", "statistic"):
            raise ValueError(f'{item} needs a plan with kind = "regression" or "statistic".')
        return {**values, "plan": Plan.from_part(given, item)}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.name:
            raise ValueError("Every item needs a name.")
        if self.not_planned and (self.plan or self.table or self.epsilon):
            raise ValueError(
                f'The item "{self.name}" is not planned, so it takes no plan, table or epsilon.'
            )
        if not self.not_planned and (self.plan is None) == (self.table is None):
            raise ValueError(f'The item "{self.name}" needs either a plan or a table.')
        if bool(self.partition) != bool(self.subgroup):
            raise ValueError(
                f'The item "{self.name}" needs both a partition and a subgroup, such as "sex" '
                'and "women", or neither.'
            )
        if isinstance(self.plan, StatisticPlan) and self.plan.statistic.n_is_public:
            raise ValueError(
                f'"{self.name}" treats n as known (M1), so it protects a row\'s values but not its '
                "presence, and its ε doesn't add to the others'. Use the noisy-n method (M2)."
            )
        return self

    @property
    def kind(self) -> str:
        return self.plan.kind if self.plan else "table" if self.table else "regression"

    @property
    def privacy(self) -> Mechanism | StatisticPrivacy:
        return self.plan.privacy if self.plan else _OF_A_TABLE

    @property
    def bounds_epsilon(self) -> float:
        return self.privacy.epsilon_for_bounds if isinstance(self.privacy, Mechanism) else 0.0

    @property
    def is_formally_private(self) -> bool:
        return self.privacy.is_formally_private

    @property
    def mechanism_status(self) -> str:
        """Said with its verdict, if no server runs its mechanism."""
        return self.privacy.status if isinstance(self.privacy, Mechanism) else ""

    @property
    def stated_unit(self) -> str:
        plan = self.plan
        return plan.data.unit_column if isinstance(plan, RegressionPlan) and plan.data else ""

    @property
    def may_protect_a_unit(self) -> bool:
        """Small clusters are the unit unless one is stated, and only the table shows their size."""
        data = self.plan.data if isinstance(self.plan, RegressionPlan) else None
        if data is not None and data.unit is None:
            return _may_be_clustered(data.formula)
        return bool(self.stated_unit)

    @property
    def costs_only_its_subgroup(self) -> bool:
        """Subgroups that share no row may share a person, as years do."""
        return bool(self.partition) and (self.whole_units or not self.may_protect_a_unit)

    def charge(self, epsilon: float, delta: float) -> Charge:
        """What it costs with `epsilon` for its noise. Private bounds come on top."""
        cost = self.privacy.cost(epsilon, delta) + Cost(self.bounds_epsilon)
        if not self.costs_only_its_subgroup:
            return Charge(cost)
        return Charge(cost, self.partition.casefold(), self.subgroup.casefold())
