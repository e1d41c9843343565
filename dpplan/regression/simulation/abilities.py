"""Refuses a server or a mechanism that can't release the plan's model, and says which can."""

from collections.abc import Collection

from dpplan.display.formatting import listing
from dpplan.population.base import Population
from dpplan.population.structure import Feature
from dpplan.regression.estimators.generalised import Generalised
from dpplan.regression.estimators.instruments import TwoStageLeastSquares
from dpplan.regression.mechanisms.base import MECHANISMS
from dpplan.regression.plan import RegressionPlan
from dpplan.support.errors import InputError

_INSTEAD = {Feature.ABSORBED: "A factor with few levels can be entered as dummies, as in i.year."}
_FREQUENCIES = (
    "Frequency weights can't be planned for a server, since it must hide a row of its table with "
    "all its repeats. Write aweight in place of fweight, which gives the same coefficients."
)


def able_mechanisms(plan: RegressionPlan, features: Collection[Feature] = ()) -> list[str]:
    return [name for name, kind in MECHANISMS.items() if kind.can_release(plan.estimator, features)]


def _refuse(
    plan: RegressionPlan, what: str, features: Collection[Feature] = (), instead: str = ""
) -> InputError:
    if plan.server is not None:
        return plan.server.refusal(what, instead)
    able = able_mechanisms(plan, features)
    sentences = [
        f'mechanism = "{plan.privacy.mechanism}" can\'t fit {what}.',
        f"Those that can: {listing(able, 8)}." if able else "No mechanism can.",
        *(MECHANISMS[name].status for name in able),
        instead,
    ]
    return InputError(" ".join(filter(None, sentences)))


def _kind_in_a_profile(plan: RegressionPlan) -> str:
    if issubclass(plan.estimator, Generalised):
        return plan.estimator.name.lower()
    return "2sls" if plan.estimator is TwoStageLeastSquares else "linear"


def _allows(plan: RegressionPlan, feature: Feature) -> bool:
    listed = plan.server.features if plan.server else None
    return feature in plan.privacy.allows and (listed is None or feature.name.lower() in listed)


def check_estimator(plan: RegressionPlan) -> None:
    is_taken = plan.server is None or plan.server.takes(_kind_in_a_profile(plan))
    if not is_taken or plan.estimator not in plan.privacy.can_fit:
        raise _refuse(plan, plan.estimator.label)


def check_model(plan: RegressionPlan, population: Population) -> None:
    privacy, features, structure = plan.privacy, population.features, population.structure
    if lacking := [feature for feature in features if not _allows(plan, feature)]:
        what = f"{plan.estimator.label} with {listing(lacking)}"
        instead = _INSTEAD.get(lacking[0], "")
        raise _refuse(plan, what, features, instead)
    if plan.server is not None and structure.repeats_rows:
        raise InputError(_FREQUENCIES)
    if privacy.takes_bounds and not privacy.uses_limits and not structure.takes_rows_as_they_are:
        found = f'bounds = "{privacy.bounds}" are found from single, unweighted rows.'
        what = "with weights, absorbed effects or whole groups of rows"
        if plan.server is not None and "bounds" in plan.server.settings:
            raise plan.server.refusal(f"a model {what}", f"Its {found}")
        raise InputError(f'{found} A model {what} needs public limits: use bounds = "public".')
