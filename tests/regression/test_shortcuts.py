"""Each fast routine gives what its plain definition does."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_ndtr

from dpplan import RegressionPlan
from dpplan.data.formula.variables import Variable
from dpplan.privacy.margins import power_sums
from dpplan.regression.estimators import errors
from dpplan.regression.estimators.generalised import Probit
from dpplan.regression.mechanisms.noisy_sums.queries import Queries, WithinQueries
from dpplan.regression.simulation.simulator import Simulator
from dpplan.sampling import fast_engine
from dpplan.sampling.pool_sampler import PoolSampler, weighted_sums
from dpplan.support.progress import silent

VARIABLES = [
    Variable("age", (1,), True),
    Variable("region", (2, 3, 4), False),
    Variable("income", (5,), True),
    Variable("union", (6,), False),
    Variable("y", (7,), True),
]


def panel(rows=600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.gamma(3, size=(rows, 4)), columns=["y", "x", "z", "w"])
    return table.assign(
        x=table["x"] + table["z"],
        works=rng.integers(2, size=rows),
        person=rng.permutation(rows) // 3 % 170,
        state=rng.integers(20, size=rows),
    )


def population_of(formula):
    return Simulator(panel()).population(RegressionPlan.from_dict({"data": {"formula": formula}}))


@pytest.mark.parametrize("queries", [Queries(VARIABLES), WithinQueries(VARIABLES, True)])
@pytest.mark.parametrize(("unit", "noise"), [(1, 1), (1e40, 1), (1e-40, 1), (1, 1e60), (1, 0)])
def test_power_sums_are_those_of_every_querys_variance(queries, unit, noise):
    rng, units = np.random.default_rng(0), np.array([1, 50, 1, 1, 1, unit, 1, 3 * unit])
    left, right = rng.normal(size=(4, 5, 8)) / units, rng.normal(size=(4, 8)) / units
    left[3], left[2, 0] = np.nan, 0  # a run with no fit, and an estimand that no noise reaches
    sds = noise * rng.uniform(1, 2, (4, len(queries)))
    sds *= units[queries.first] * units[queries.second]
    plain = power_sums((queries.weights_in(left, right) * sds[:, None]) ** 2)
    np.testing.assert_allclose(queries.power_sums(left, right, sds), plain, rtol=1e-10)


def test_weighted_sums_are_each_runs_sums_of_products():
    rng = np.random.default_rng(0)
    counts, white = rng.normal(size=(3, 40)), rng.normal(size=(5, 40))
    plain = np.einsum("rk,ik,jk->rij", counts, white, white)
    np.testing.assert_allclose(weighted_sums(counts, white), plain)


@pytest.mark.parametrize("n", [50, 2000, 10**6])
def test_totals_count_every_pick_of_a_row_that_repeats(n):
    population = population_of("y ~ x")
    picks = PoolSampler(population, n).pick(np.random.default_rng(0), slice(0, 4))
    y = population.pool[-1]
    plain = (y[picks.single] * picks.is_drawn).sum(axis=1) + picks.fluctuation @ y[picks.points]
    totals = PoolSampler.totals(picks, lambda rows: y[rows, None], 1, 0.0)
    np.testing.assert_allclose(totals[:, 0], plain)


def test_the_probits_derivatives_are_the_inverse_mills_ratios():
    index = np.r_[np.linspace(-30, 30, 601), -200, 200]
    log_density = -(index**2) / 2 - np.log(2 * np.pi) / 2
    up, down = (np.exp(log_density - log_ndtr(side * index)) for side in (1, -1))
    for y in (0.0, 0.3, 1.0):
        residual, curvature = Probit.derivatives(np.full_like(index, y), index)
        np.testing.assert_allclose(residual, y * up - (1 - y) * down, rtol=1e-9)
        plain = y * up * (up + index) + (1 - y) * down * (down - index)
        np.testing.assert_allclose(curvature, np.maximum(plain, 1e-100), rtol=1e-6)


def test_clipping_and_fitting_in_blocks_change_nothing(monkeypatch):
    plan = RegressionPlan.from_dict({"privacy": {"bounds": "dp-range"}})
    population, spec = Simulator().population(plan), plan.sample_spec(plan.n)._replace(runs=150)

    def estimates():
        sums = fast_engine.sample_fast(population, spec, silent).clipped
        return errors.fit_sums(population, sums, spec.n).estimate

    whole = estimates()
    monkeypatch.setattr(fast_engine, "_BLOCK_VALUES", 10_000)
    monkeypatch.setattr(errors, "_BATCH_VALUES", 1000)
    np.testing.assert_allclose(estimates(), whole, rtol=1e-9)
