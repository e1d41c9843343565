"""Output noise by maximum observed sensitivity."""

import numpy as np
import pytest
from scipy.stats import norm

from dpplan.regression.mechanisms.mos.sensitivity import sensitivity_of_rows
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.false_positives import false_positive_rates, false_positive_sentence
from tests.regression.plans import plan_of, run


def leave_one_out(subset):
    """The subset's size times the largest change from dropping one row. NaN for a missing term."""

    def fit(rows):
        present = rows[:-1].any(axis=1)
        estimate = np.full(len(present), np.nan)
        estimate[present] = np.linalg.lstsq(rows[:-1][present].T, rows[-1])[0]
        return estimate

    size = subset.shape[1]
    changes = [np.abs(fit(np.delete(subset, row, axis=1)) - fit(subset)) for row in range(size)]
    return size * np.fmax.reduce(changes)


@pytest.mark.parametrize("share_d", [0.5, 0.03])
def test_the_closed_form_matches_a_literal_leave_one_out(share_d):
    population = Simulator().population(plan_of(share_d=share_d, correlation=0.7))
    rows, _ = population.draw(np.random.default_rng(0), 1, 400)
    ours = sensitivity_of_rows(rows, 40, population)[0]
    literal = np.fmax.reduce([leave_one_out(each) for each in np.split(rows[0], 10, axis=1)])
    np.testing.assert_allclose(ours, literal, rtol=1e-5)


def test_the_baselines_noise_has_the_size_that_an_independent_simulation_found():
    runs = run(mechanism="mos", epsilon=1).runs
    noise = np.sqrt(runs["se"] ** 2 - runs["ols_se"] ** 2) / runs["ols_se"]
    medians = noise.groupby(runs["term"]).median()
    np.testing.assert_allclose(medians[["x1", "x3"]], [1.07, 0.77], rtol=0.04)


@pytest.mark.slow
def test_the_servers_standard_errors_give_too_many_false_positives():
    plan = plan_of(mechanism="mos", epsilon=1, focus=["x1"], runs=4000)
    rates = false_positive_rates(Simulator(), plan).iloc[0]
    runs = plan.run().runs.query("term == 'x1'")
    expected = (2 * norm.sf(1.96 * runs["ols_se"] / runs["se"])).mean()
    assert rates["reported"] == pytest.approx(expected, abs=3.5 * rates["reported_se"])
    assert rates["with_noise"] == pytest.approx(0.05, abs=3.5 * np.sqrt(0.0475 / 4000))


@pytest.mark.parametrize(("epsilon", "measured"), [(1, 0.048), (0.25, 0.058)])
def test_the_released_p_value_has_nearly_its_nominal_size(epsilon, measured):
    """Against a literal simulation of a server that adds noise to the p-value itself."""
    plan = plan_of(mechanism="mos", epsilon=epsilon, focus=["x1"], runs=4000)
    rates = false_positive_rates(Simulator(), plan)
    assert rates["p_value"][0] == pytest.approx(measured, abs=3.5 * np.sqrt(0.0475 / 4000))
    assert f"significant in {rates['p_value'][0]:.0%}" in false_positive_sentence(
        rates, plan.privacy
    )
    assert rates["reported"][0] > 2 * rates["p_value"][0]


def test_it_is_marked_as_not_private_and_pays_for_no_bounds():
    result = run(mechanism="mos", runs=50)
    assert result.total_epsilon == 5
    assert "Not formally private" in result.describe()


def test_subsets_too_small_to_fit_are_the_cause():
    assert run(mechanism="mos", n=3000, runs=50).verdict.cause.brief == "subsets too small"
