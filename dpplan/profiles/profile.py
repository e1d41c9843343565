"""A server's profile: what it fixes, what it takes, and what an applicant may spend."""

import math
from collections.abc import Collection
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StrictStr, model_validator

from dpplan.data.formula.values import resolve
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import number
from dpplan.plan.base import Plan, Section
from dpplan.plan.fields import (
    MAX_EPSILON,
    Epsilon,
    Named,
    SampleSize,
    Text,
    at_most,
    between,
)
from dpplan.privacy.composition import fits
from dpplan.support.errors import InputError, suggest

ModelKind = Literal["linear", "2sls", "logit", "probit", "poisson", "statistics", "tables"]
ModelFeature = Literal["weights", "absorbed", "no_intercept", "errors", "unit", "follow_ups"]
Split = Literal["even", "weight", "target", "statistics"]

_OF_PRIVACY = {"mechanism", "bounds", "calibration", "interval", "delta", "limits"}
OVER_BUDGET = "its ε is over the server's budget"  # a caveat on a pass


class NotTaken(InputError):
    """The plan is sound, but its server doesn't run such a model."""


class ServerBudget(Section):
    epsilon: Epsilon | None = None  # all that one applicant may spend
    job_epsilon: Epsilon | None = None  # of a job's first run. More takes a second run, paid anew
    split: Split | None = None
    release_epsilon: Epsilon | None = None
    submission_epsilon: Annotated[float, between(0, MAX_EPSILON)] | None = None

    @model_validator(mode="after")
    def _a_job_fits(self) -> Self:
        if not fits(self.first_run, self.epsilon or MAX_EPSILON):
            costs = self.model_dump(include={"job_epsilon", "submission_epsilon"})
            named = " plus ".join(f"budget.{key} = {x:g}" for key, x in costs.items() if x)
            raise ValueError(f"{named} is over budget.epsilon. Lower it.")
        return self

    @property
    def first_run(self) -> float:
        """What a job's first run costs, with its fee."""
        return (self.job_epsilon or 0) + (self.submission_epsilon or 0)

    @property
    def left_to_refine(self) -> float:
        """The most ε that a second run's answers can have."""
        left = (self.epsilon or math.inf) - self.first_run - (self.submission_epsilon or 0)
        return max(round(left, 9), 0)


def _checked_privacy(given: Any) -> Any:
    """As a plan reads them, so that the two can be compared."""
    if not isinstance(given, dict):
        return given
    if "epsilon" in given:
        raise InputError(
            "privacy.epsilon is the applicant's to choose. Give epsilon or job_epsilon under "
            "[budget]."
        )
    if "mechanism" not in given:
        raise InputError('The profile needs a value for privacy.mechanism, such as "laplace".')
    plan: Any = Plan.from_dict({"kind": "regression", "privacy": given})
    read, mechanism = plan.to_dict()["privacy"], plan.privacy
    may_be_public = mechanism.takes_bounds and "bounds" not in given
    has_role = {*mechanism.keys_in_use, "delta", *["limits"] * may_be_public}
    if idle := [key for key in given if key not in has_role]:
        raise InputError(
            f"privacy.{idle[0]} does nothing with this profile's other settings. Remove it."
        )
    return {key: read[key] for key in given}


def _name(source: TableSource) -> str:
    return PurePath(source.file or "").name


class ServerProfile(Section):
    """`models` and `features` are by default all that its mechanism can release."""

    name: Text
    source: Annotated[StrictStr, at_most(2000)] = ""  # what the profile rests on
    n: SampleSize | None = None  # the rows of the confidential table
    models: tuple[ModelKind, ...] | None = None
    features: tuple[ModelFeature, ...] | None = None
    privacy: Annotated[Named[Any], BeforeValidator(_checked_privacy)]
    budget: ServerBudget = ServerBudget()
    data: TableSource | None = None  # its public synthetic file

    @model_validator(mode="before")
    @classmethod
    def _settings_are_under_privacy(cls, values: Any) -> Any:
        if isinstance(values, dict) and (stray := values.keys() & _OF_PRIVACY):
            raise ValueError(f"The key {min(stray)} belongs under [privacy].")
        return values

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not self.name.strip():
            raise ValueError("name is empty. Give the name that applicants know the server by.")
        if self.models == ():
            raise ValueError('models is empty. List what the server takes, such as "linear".')
        if self.data is not None:
            if self.data.file is None and self.data.example is None:
                raise ValueError("The profile needs a value for data.file, or no [data] section.")
            if self.data.where or self.data.confidential_rows:
                key = "where" if self.data.where else "confidential_rows"
                raise ValueError(f"data.{key} is for a plan, and not for a profile. Remove it.")
        return self

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    @property
    def mechanism(self) -> str:
        return str(self.privacy["mechanism"])

    @property
    def settings(self) -> dict[str, Any]:
        """The keys of a regression's [privacy] section that it fixes whole."""
        return {key: value for key, value in self.privacy.items() if key != "limits"}

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        return {name: (low, high) for name, (low, high) in self.privacy.get("limits", {}).items()}

    def is_about(self, source: TableSource) -> bool:
        """Whether this is its synthetic file, wherever that is kept."""
        own = self.data
        return own is not None and (own.example, _name(own)) == (source.example, _name(source))

    def check_limits(self, columns: Collection[str]) -> None:
        """Given the columns of its synthetic file."""
        for name in self.limits:
            if resolve(name, columns) not in columns:
                raise InputError(
                    f"privacy.limits.{name} is not a column of the server's synthetic file."
                    f"{suggest(name, columns) or ' Remove it from the profile.'}"
                )

    def takes(self, kind: str) -> bool:
        return self.models is None or kind in self.models

    def refusal(self, what: str, instead: str = "") -> NotTaken:
        return NotTaken(f"This server ({self.name}) doesn't take {what}. {instead}".strip())

    def overrun(self, epsilon: float) -> str:
        """A sentence if no applicant has this much to spend, or else nothing."""
        budget = self.budget
        most = max(budget.job_epsilon, budget.left_to_refine) if budget.job_epsilon else None
        return "" if fits(epsilon, most or budget.epsilon or math.inf) else self.shortfall(epsilon)

    def shortfall(self, epsilon: float) -> str:
        budget = self.budget
        has = f"This server gives an applicant a total ε of {number(budget.epsilon or 0, 4)}"
        if budget.job_epsilon:
            has += f", of which {number(budget.left_to_refine, 4)} is left after a job's first run"
            has += " and the fees" * bool(budget.submission_epsilon)
        return f"{has}, so {number(epsilon, 4)} can't be had."
