"""The plan of one regression."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import StrictStr, model_validator

from dpplan.data.formula.intervals import Span
from dpplan.data.formula.reading import columns_needed, confidence_of, method_of
from dpplan.data.formula.values import resolve
from dpplan.data.steps.applying import columns_read, names_after
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import exact_span
from dpplan.plan.base import Section, changed
from dpplan.plan.fields import Finite, Named, SampleSize, Seed, Share, Text, between, whole
from dpplan.population.estimator import Estimator
from dpplan.population.grouping import FEWEST_CLUSTERS, GroupChoices
from dpplan.population.scenario import Scenario
from dpplan.profiles.profile import ServerProfile
from dpplan.profiles.serving import Fixed, ServedPlan, Values, fixed_size, stated
from dpplan.regression.estimators.choice import estimator_for
from dpplan.regression.mechanisms.registry import DEFAULT, Privacy, default_for
from dpplan.sampling.samples import SampleSpec

MIN_RUNS, MAX_RUNS = 20, 20_000

# Every trial of a search asks for it several times, and it parses the formula.
_method_of = lru_cache(8)(method_of)


class RegressionData(TableSource):
    formula: StrictStr
    steps: StrictStr = ""  # Stata lines that prepare the table, row by row
    references: Named[Text] = {}
    unit: Text | None = None
    unit_rows: Annotated[int, whole(1, 10**6)] | None = None
    clusters: Annotated[int, whole(FEWEST_CLUSTERS, 10**7)] | None = None

    @property
    def unit_column(self) -> str:
        """Empty where none is named, or the unit is stated to be the row."""
        return "" if self.unit in (None, "row") else str(self.unit)

    @property
    def group_choices(self) -> GroupChoices:
        return GroupChoices(self.unit in ("", "row"), self.unit_rows, self.clusters)


class Tolerances(Section):
    sign_mismatch: Share = 0.05
    significance_mismatch: Share = 0.10
    relative_error: Annotated[float, between(0, 100)] = 0.10
    ci_ratio: Annotated[float, between(1, 10_000)] = 1.25
    assurance: Annotated[float, between(0.01, 1)] = 0.80


class Simulation(Section):
    runs: Annotated[int, whole(MIN_RUNS, MAX_RUNS)] = 1000
    seed: Seed = 0
    engine: Literal["auto", "rows"] = "auto"


class Goal(Section):
    """A question for the solver. Without a `term`, it is about the plan's focus terms."""

    unknown: Literal["epsilon", "n", "effect"] = "epsilon"
    target: Literal["verdict", "power", "ess_share", "ci_ratio"] = "verdict"
    term: StrictStr | None = None
    power: Annotated[float, between(0.1, 0.999)] = 0.8
    ess_share: Annotated[float, between(0.001, 0.999)] = 0.5
    ci_ratio: Annotated[float, between(1.001, 1000)] = 1.25

    @property
    def asks_one_terms_effect(self) -> bool:
        return self.unknown == "effect" and self.term is not None

    @model_validator(mode="before")
    @classmethod
    def _effects_aim_at_power(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("unknown") == "effect":
            return {"target": "power", **values}
        return values

    @model_validator(mode="after")
    def _target_answers_to_the_unknown(self) -> Self:
        if self.unknown == "effect" and self.target in ("ess_share", "ci_ratio"):
            raise ValueError(
                "A larger effect doesn't improve the ESS or the CI ratio. To solve for an effect, "
                "aim at power or the verdict."
            )
        return self


class RegressionPlan(ServedPlan):
    """Exactly one of `scenario` and `data` is set. With `data`, no `n` means the table's rows."""

    kind: Literal["regression"] = "regression"
    n: SampleSize | None = None
    focus: tuple[StrictStr, ...] = ()
    scenario: Scenario | None = None
    data: RegressionData | None = None
    effects: Named[Finite] = {}
    privacy: Privacy = DEFAULT
    tolerances: Tolerances = Tolerances()
    simulation: Simulation = Simulation()
    solve: Goal | None = None

    @classmethod
    def fixed_by(cls, server: ServerProfile, values: Values) -> Fixed:
        settings: Fixed = {("privacy", key): value for key, value in server.settings.items()}
        return settings | fixed_size(server, values.get("data") is not None)

    @classmethod
    def moved(cls, values: Values, server: ServerProfile | None) -> Values:
        limits = stated(values, ("privacy", "limits"))
        fixed = [*(server.limits if server else ())]
        own = [name for name in limits or () if resolve(name, fixed) in fixed]
        return changed(super().moved(values, server), {("privacy", "limits", n): None for n in own})

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_population(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = cls._completed(values, DEFAULT.epsilon)
        if values.get("data") is None:
            given = {key: value for key, value in values.items() if value is not None}
            return {"n": 100_000, "scenario": {}, **given}
        data, privacy = values["data"], values.get("privacy", {})
        if not isinstance(privacy, dict):
            return values
        formula = data.get("formula") if isinstance(data, dict) else None
        if isinstance(formula, str):
            privacy = {"mechanism": default_for(estimator_for(*_method_of(formula)))} | privacy
            server = values.get("server")
            if (level := confidence_of(formula)) and not (
                server and "confidence" in server.settings
            ):
                privacy["confidence"] = level
        return {**values, "privacy": {"bounds": "public", **privacy}}

    @model_validator(mode="after")
    def _one_population(self) -> Self:
        if self.scenario is not None and self.data is not None:
            raise ValueError("A plan takes [scenario] or [data], not both. Remove one.")
        return self

    @model_validator(mode="after")
    def _keeps_the_servers_limits(self) -> Self:
        """Only the table shows which columns steps rewrite. The server's limits then prevail."""
        fixed = self.server.limits if self.server and not (self.data and self.data.steps) else {}
        for name, ends in self.privacy.limits.items():
            if (wanted := fixed.get(resolve(name, fixed), ends)) != ends:
                raise ValueError(
                    f"privacy.limits.{name} is not allowed: this server fixes those limits at "
                    f"{exact_span(wanted)}. Remove yours, or plan for no server."
                )
        return self

    @property
    def uses_own_table(self) -> bool:
        return self.data is not None and self.data.example is None

    @property
    def estimator(self) -> type[Estimator]:
        if self.data is not None:
            return estimator_for(*_method_of(self.data.formula))
        return estimator_for("linear", bool(self.scenario and self.scenario.method.instruments))

    @property
    def default_mechanism(self) -> str:
        return default_for(self.estimator)

    def sample_spec(self, n: int, limits: Mapping[str, Span] | None = None) -> SampleSpec:
        """`limits` stand in for the plan's own."""
        privacy, simulation = self.privacy, self.simulation
        pairs = tuple(sorted((limits or privacy.limits).items())) if privacy.uses_limits else ()
        rule, for_bounds = privacy.bounds_rule, privacy.epsilon_for_bounds
        runs, seed = simulation.runs, simulation.seed
        return SampleSpec(n, runs, seed, rule, for_bounds, pairs, privacy.only_group_errors)

    def columns_used(self, names: Sequence[str]) -> list[str]:
        """Of a table's columns, those that the plan names."""
        if self.data is None:
            return []
        named = *self.privacy.limits, *self.data.references, *filter(None, [self.data.unit_column])
        later = names_after(self.data.steps, names)
        used = {resolve(name, later) for name in named} | {*columns_read(self.data.steps, names)}
        used |= {resolve(name, names) for name in (self.server.limits if self.server else ())}
        used.update(columns_needed(self.data.formula, self.data.where, later))
        return [name for name in names if name in used]

    def asking(self, unknown: str | None, **question: Any) -> Self:
        """This plan with a question for the solver. A level given alone picks its target."""
        saved = self.to_dict().get("solve", {})
        if unknown is not None and unknown != saved.get("unknown"):
            saved = {"unknown": unknown}
        given = {key: value for key, value in question.items() if value is not None}
        for target in sorted(given.keys() & {"power", "ess_share", "ci_ratio"}):
            saved["target"] = target
        return self.with_changes({"solve": saved | given})
