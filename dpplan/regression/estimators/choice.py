"""The estimator that a command asks for."""

from dpplan.data.formula.method import Family
from dpplan.population.estimator import Estimator
from dpplan.regression.estimators.generalised import Logit, Poisson, Probit
from dpplan.regression.estimators.instruments import TwoStageLeastSquares
from dpplan.regression.estimators.least_squares import LeastSquares

_OF_FAMILY: dict[Family, type[Estimator]] = {
    "linear": LeastSquares,
    "logit": Logit,
    "probit": Probit,
    "poisson": Poisson,
}


def estimator_for(family: Family, has_instruments: bool) -> type[Estimator]:
    return TwoStageLeastSquares if has_instruments else _OF_FAMILY[family]
