"""The result of simulating a regression plan."""

from functools import cached_property

from dpplan.plan.base import Key
from dpplan.plan.fields import LONGEST_TEXT
from dpplan.regression.assessment.assessment import Assessment
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.views.tables import describe


class Result(Assessment):
    @property
    def unit(self) -> str:
        return self.plan.privacy.unit_of(self.setting.model)

    @property
    def cautions(self) -> list[str]:
        """On the mechanism, for wherever its figures appear without the verdict."""
        return list(filter(None, [self.plan.privacy.warning, self.plan.privacy.status]))

    @cached_property
    def request(self) -> RegressionPlan:
        """The plan with its n, terms, limits, reference levels and privacy unit spelt out."""
        changes: dict[Key, object] = {} if ("n",) in self.plan.fixed else {"n": self.n}
        if self.setting.limits:
            changes["privacy.limits"] = {**self.plan.privacy.limits, **self.setting.limits}
        if self.plan.data is not None:
            levels = self.setting.references.items()
            changes["data.references"] = {k: v for k, v in levels if len(v) <= LONGEST_TEXT}
            changes["data.formula"] = self.setting.formula
        if self.unit and self.plan.privacy.caps_units:
            changes["data.unit_rows"] = self.setting.model.unit_rows
        if self.unit and "#" not in self.unit and self.unit != "row":  # which no plan can name
            changes["data.unit"] = self.unit
        return self.plan.with_changes(changes)

    def describe(self) -> str:
        return describe(self)
