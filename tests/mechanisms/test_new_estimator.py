"""Every fit is asked of the plan's estimator, and no mechanism fits one that it doesn't know."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from dpplan import InputError, RegressionPlan
from dpplan.regression.estimators.least_squares import LeastSquares
from dpplan.regression.mechanisms.base import MECHANISMS
from dpplan.regression.simulation.simulator import Simulator
from tests.regression.plans import plan_of, real_table, run

SETTINGS = {"formula": "re78 ~ educ + age", "n": 50_000, "runs": 50, "treat_as": "population"}


class InThousands(LeastSquares):
    label = "least squares in thousands"

    @property
    def coefficients(self):
        return super().coefficients / 1000

    @property
    def inverse_hessian(self):
        return super().inverse_hessian / 1000

    def fit(self, sums, n):
        fit = super().fit(sums, n)
        scaled = {name: getattr(fit, name) / 1000 for name in ("estimate", "se", "response")}
        return replace(fit, **scaled)


def test_the_score_and_hessian_give_the_robust_errors_of_statsmodels():
    table = real_table("earnings")
    population = Simulator(table).population(plan_of(**SETTINGS))
    pulls = population.estimator.pulls(population.pool)
    expected = sm.OLS(table["re78"], sm.add_constant(table[["educ", "age"]])).fit(cov_type="HC0")
    np.testing.assert_allclose(np.linalg.norm(pulls, axis=1) / len(table), expected.bse)


def test_the_truth_and_every_fit_without_privacy_are_the_estimators(monkeypatch):
    table, columns = real_table("earnings"), ["truth", "se", "file_se", "ols_coverage"]
    plain = run(table, mechanism="mos", **SETTINGS).summary[columns]
    monkeypatch.setattr(RegressionPlan, "estimator", InThousands)
    monkeypatch.setattr(MECHANISMS["mos"], "can_fit", (LeastSquares, InThousands))
    other = run(table, mechanism="mos", **SETTINGS).summary[columns]
    np.testing.assert_allclose(other * [1000, 1000, 1000, 1], plain)
    with pytest.raises(InputError, match=r"can't fit least squares in thousands\. .* can: mos\."):
        run(table, mechanism="laplace", **SETTINGS)
