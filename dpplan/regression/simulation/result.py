"""The result of simulating a regression plan."""

from functools import cached_property

from dpplan.plan.base import Key
from dpplan.plan.fields import LONGEST_TEXT
from dpplan.population.structure import Feature
from dpplan.regression.assessment.assessment import Assessment
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.views.tables import describe


class Result(Assessment):
    @property
    def unit(self) -> str:
        """The column of the unit that the release protects, or empty for the row."""
        return self.setting.model.unit if Feature.UNIT in self.plan.privacy.allows else ""

    @cached_property
    def request(self) -> RegressionPlan:
        """The plan with its n, terms, limits, reference levels and privacy unit spelt out."""
        changes: dict[Key, object] = {"n": self.n}
        if self.setting.limits:
            changes["privacy.limits"] = {**self.plan.privacy.limits, **self.setting.limits}
        if self.plan.data is not None:
            levels = self.setting.references.items()
            changes["data.references"] = {k: v for k, v in levels if len(v) <= LONGEST_TEXT}
            changes["data.formula"] = self.setting.formula
            model = self.setting.model
            if model.unit and Feature.UNIT in self.plan.privacy.allows:
                changes["data.unit_rows"] = model.unit_rows
                if "#" not in model.unit and model.unit != "row":  # which no plan can name
                    changes["data.unit"] = model.unit
        return self.plan.with_changes(changes)

    def describe(self) -> str:
        return describe(self)
