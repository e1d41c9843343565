import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.limit_trade import clipped_shares, histogram, limit_trade


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    x, union = rng.integers(0, 19, 4000), rng.integers(0, 2, 4000)
    pay = 30 * x + 80 * union + np.exp(5 + rng.normal(size=4000))
    return pd.DataFrame({"pay": pay, "x": x, "union": union})


def plan_with(**changes):
    values = {"n": 300_000, "focus": ["x"], "data": {"formula": "pay ~ x + union"}}
    return RegressionPlan.from_dict(values).with_changes(changes)


@pytest.mark.parametrize(("column", "end"), [("pay", "upper"), ("x", "lower")])
def test_the_bias_is_statsmodels_on_the_clipped_table(frame, column, end):
    trade = limit_trade(Simulator(frame), plan_with(**{"data.treat_as": "population"}), column, end)
    assert len(trade.tried) > 4
    whole = smf.ols("pay ~ x + union", frame).fit()
    for limit, bias in zip(trade.tried, trade.bias, strict=True):
        clipped = frame.assign(**{column: frame[column].clip(**{end: limit})})
        expected = smf.ols("pay ~ x + union", clipped).fit().params - whole.params
        assert bias == pytest.approx(expected.to_numpy(), abs=1e-8)


@pytest.mark.parametrize(
    "changes",
    [{}, {"privacy.mechanism": "gaussian", "privacy.calibration": "tight"}, {"effects.x": 0.0}],
    ids=str,
)
def test_the_trade_foretells_a_simulation(frame, changes):
    plan = plan_with(**{"privacy.limits.pay": [0, 3000], "privacy.epsilon": 1, **changes})
    trade = limit_trade(Simulator(frame), plan, "pay", "upper")
    draws = plan.run(data=frame).draws
    errors = (draws.release.estimate - draws.ols_estimate)[:, 1]
    at = trade.tried.tolist().index(3000)
    assert errors.mean() == pytest.approx(trade.bias[at, 1], abs=4 * errors.std() / 1000**0.5)
    # Clipping also varies from sample to sample, which the trade leaves out.
    calm = plan.with_changes({"privacy.epsilon": 1e6}).run(data=frame).draws
    noise = (draws.release.estimate - calm.release.estimate)[:, 1]
    # Standard deviations from 500 and 1,000 Laplace draws differ by about 6%.
    assert trade.noise_sd[at, 1] == pytest.approx(noise.std(), rel=0.2)


def test_the_better_limit_is_better_and_valid(frame):
    simulator, plan = Simulator(frame), plan_with(**{"privacy.epsilon": 1})
    better = limit_trade(simulator, plan, "pay", "upper").better_limit("x")
    tighter = plan.with_changes({"privacy.limits.pay": [frame.pay.min(), better]})
    before, after = (simulator.run(each).summary.iloc[1] for each in (plan, tighter))
    assert after.valid
    assert after.ess > 1.5 * before.ess
    assert limit_trade(simulator, tighter, "pay", "upper").better_limit("x") is None


def test_nothing_is_suggested_where_noise_swamps_the_data(frame):
    trade = limit_trade(
        Simulator(frame), plan_with(n=50, **{"privacy.epsilon": 0.01}), "x", "upper"
    )
    assert trade.is_swamped
    assert trade.better_limit("x") is None
    assert np.isfinite(trade.chart("x").y.span).all()


def test_an_assumed_effect_alone_clips_nothing(frame):
    trade = limit_trade(Simulator(frame), plan_with(**{"effects.x": -200.0}), "pay", "upper")
    assert trade.bias[trade.tried == trade.current] == pytest.approx(0, abs=1e-8)


def test_limits_that_would_cross_are_not_tried(frame):
    trade = limit_trade(Simulator(frame), plan_with(**{"privacy.limits.x": [15, 18]}), "x", "upper")
    assert trade.tried.min() > 15


@pytest.mark.parametrize("values", [np.arange(19.0), np.arange(120.0), np.linspace(0.5, 9, 400)])
def test_a_flat_column_has_a_flat_histogram(values):
    shares = histogram("x", values, (1, 5)).series[0].y
    assert shares.sum() == pytest.approx(1)
    assert shares == pytest.approx(shares[0])


def test_a_value_on_a_limit_is_not_clipped():
    assert clipped_shares(np.arange(10.0), (1, 6)) == (0.1, 0.3)
