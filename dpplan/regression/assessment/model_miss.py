"""Why a model's own intervals miss the truth, and how to state it so that they don't."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dpplan.data.formula.method import Errors
from dpplan.population.scenario import Scenario
from dpplan.regression.assessment.draws import Setting
from dpplan.regression.assessment.metrics import Metrics
from dpplan.regression.plan import RegressionPlan

# In standard errors. A smaller bias costs a 95% interval under one point of coverage.
_BIAS_TO_BLAME = 0.25


@dataclass(frozen=True)
class ModelMiss:
    why: str  # to follow "because"
    remedy: str  # to follow "No ε fixes that:"
    title: str = ""  # of the change that mends it, if there is one
    errors: Errors | None = None  # the kind to use instead
    scenario_changes: Mapping[str, Any] = field(default_factory=dict)


def _of_bias(scenario: Scenario) -> ModelMiss:
    if scenario.endogeneity:
        why = "x1 is endogenous: the errors move with it"
        by_2sls = {"scenario.estimator": "2sls"}
        return ModelMiss(why, "fit by 2SLS, with the instrument.", "Fit by 2SLS", None, by_2sls)
    why, changes = "the omitted x2 is correlated with it", {"scenario.omit_x2": False}
    return ModelMiss(why, "put x2 back in the model.", "Put x2 back", None, changes)


def _other_errors(plan: RegressionPlan, why: str, errors: Errors, by: str = "") -> ModelMiss:
    wanted = f"{errors} errors" + f', by "{by}"' * bool(by)
    if plan.privacy.only_classical_errors:
        return ModelMiss(why, f"it needs {wanted}, which {plan.privacy.label} doesn't give.")
    changes = {"scenario.errors": errors} if plan.scenario else {}
    return ModelMiss(why, f"use {wanted}.", f"Use {errors} errors", errors, changes)


def why_the_model_misses(
    plan: RegressionPlan, setting: Setting, metrics: Metrics, term: int
) -> ModelMiss:
    scenario, model = plan.scenario, plan.privacy.as_compared(setting.model)
    bias = abs(setting.ols_target[term] - setting.truth[term])
    if scenario and not scenario.fits_2sls and bias > _BIAS_TO_BLAME * metrics.se[term]:
        return _of_bias(scenario)
    if model.errors != "clustered" and (model.group or (scenario and scenario.cluster_share)):
        rows = f'rows with one "{model.group}"' if model.group else "rows in one cluster"
        why = f"{rows} are alike, and {model.errors} errors take them to be independent"
        return _other_errors(plan, why, "clustered", model.group)
    if model.errors == "classical":
        why = "the errors' variance is far from constant, which classical standard errors assume"
        if not model.is_linear:
            why = f"the outcome's variance is not the one that {model.label} assumes"
        elif model.is_weighted:
            why = "classical standard errors take the weights to be inverse variances"
        return _other_errors(plan, why, "robust")
    few = "clusters" if model.errors == "clustered" else "rows"
    why = f"a few {few} decide the estimate, too few for {model.errors} errors to be right"
    return ModelMiss(why, f"it needs more {few}, or less extreme variables, as by a log.")


def miss_among(
    plan: RegressionPlan, setting: Setting, metrics: Metrics, focus: list[int]
) -> ModelMiss | None:
    """That of the worst focus term, if any misses by enough to fail at every ε."""
    worst = metrics.least_covered(metrics.model_covers, focus)
    return None if worst is None else why_the_model_misses(plan, setting, metrics, worst)
