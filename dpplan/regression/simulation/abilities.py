"""Refuses a mechanism that can't release the plan's model, and says which can."""

from collections.abc import Collection

from dpplan.display.formatting import listing
from dpplan.population.base import Population
from dpplan.population.structure import Feature
from dpplan.regression.mechanisms.base import MECHANISMS
from dpplan.regression.plan import RegressionPlan
from dpplan.support.errors import InputError

_INSTEAD = {Feature.ABSORBED: "A factor with few levels can be entered as dummies, as in i.year."}


def able_mechanisms(plan: RegressionPlan, features: Collection[Feature] = ()) -> list[str]:
    return [name for name, kind in MECHANISMS.items() if kind.can_release(plan.estimator, features)]


def _refuse(
    plan: RegressionPlan, what: str, features: Collection[Feature] = (), instead: str = ""
) -> InputError:
    able = able_mechanisms(plan, features)
    sentences = [
        f'mechanism = "{plan.privacy.mechanism}" can\'t fit {what}.',
        f"Those that can: {listing(able, 8)}." if able else "No mechanism can.",
        *(MECHANISMS[name].status for name in able),
        instead,
    ]
    return InputError(" ".join(filter(None, sentences)))


def check_estimator(plan: RegressionPlan) -> None:
    if plan.estimator not in plan.privacy.can_fit:
        raise _refuse(plan, plan.estimator.label)


def check_model(plan: RegressionPlan, population: Population) -> None:
    privacy, features, structure = plan.privacy, population.features, population.structure
    if lacking := [feature for feature in features if feature not in privacy.allows]:
        what = f"{plan.estimator.label} with {listing(lacking)}"
        instead = _INSTEAD.get(lacking[0], "")
        raise _refuse(plan, what, features, instead)
    if privacy.takes_bounds and not privacy.uses_limits and not structure.takes_rows_as_they_are:
        raise InputError(
            f'bounds = "{privacy.bounds}" are found from single, unweighted rows. A model with '
            "weights, absorbed effects or whole groups of rows needs public limits: use "
            'bounds = "public".'
        )
