"""Advice that writes the same model in a way that needs less noise."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import advise
from dpplan.regression.solving.remedies import remedies
from tests.regression.plans import plan_of

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"year": RNG.integers(1990, 2021, 3000), "x": RNG.uniform(-1, 1, 3000)})
TABLE = TABLE.assign(yearsq=TABLE.year**2, region=RNG.integers(0, 6, 3000))
TABLE = TABLE.assign(**{f"reg{k}": (TABLE.region == k) * 1 for k in range(1, 6)})
TABLE["y"] = (
    TABLE.x + 0.1 * TABLE.region + 0.002 * (TABLE.year - 1995) ** 2 + RNG.uniform(-1, 1, 3000)
)


def rewrites(formula, table=TABLE, **settings):
    simulator, plan = Simulator(table), plan_of(formula=formula, runs=20, **settings)
    found = [each for each in remedies(simulator, simulator.run(plan)) if each.keeps_the_fit]
    return [(each, simulator.run(plan.with_changes(each.changes))) for each in found]


@pytest.mark.parametrize("square", ["I(year^2)", "yearsq"])
def test_centring_a_year_and_its_square_makes_a_hopeless_plan_pass(square):
    plan = plan_of(formula=f"y ~ x + year + {square}", n=200_000, focus=["x"], runs=200)
    advice = advise(Simulator(TABLE), plan)
    best = next(each for each in advice.suggestions if each.remedy.title.startswith("Centre"))
    assert best.standing.needed_epsilon < min(20, advice.current.needed_epsilon / 10)
    assert "changes the meaning of Intercept and year," in best.remedy.caution
    before, after = (Simulator(TABLE).run(each).summary for each in (plan, best.standing.plan))
    assert after["truth"][[1, 3]].to_numpy() == pytest.approx(before["truth"][[1, 3]], rel=1e-5)


def test_dummies_as_one_factor_keep_their_names_and_coefficients_and_need_less():
    formula = "y ~ x + reg1 + reg2 + reg3 + reg4 + reg5"
    advice = advise(Simulator(TABLE), plan_of(formula=formula, n=200_000, runs=200))
    best = next(each for each in advice.suggestions if each.remedy.title.startswith("Enter 0/1"))
    assert best.standing.needed_epsilon < 0.6 * advice.current.needed_epsilon
    truth = Simulator(TABLE).run(best.standing.plan).summary.set_index("term")["truth"]
    assert truth.to_dict() == pytest.approx(smf.ols(formula, TABLE).fit().params.to_dict())


def test_a_dummy_that_was_left_out_as_collinear_stays_the_reference():
    table = TABLE.assign(reg0=(TABLE.region == 0) * 1)
    expected = smf.ols("y ~ reg0 + reg1 + reg2 + reg3 + reg4", table).fit().params[1:]
    found = rewrites("reg y reg0 reg1-reg5", table)
    assert any("factor" in remedy.title for remedy, _ in found)
    for _, result in found:
        truth = result.summary.set_index("term")["truth"][1:]
        assert truth.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize("effects", [{}, {"x": 0.5}])
def test_a_control_that_matters_is_kept_whatever_effect_is_assumed(effects):
    table = TABLE.assign(z=TABLE.y + TABLE.x + RNG.uniform(-3, 3, 3000))
    plan = plan_of(formula="y ~ x + z", focus=["x"], effects=effects, n=50_000, runs=50)
    assert "Drop z (it would bias your estimate)" in advise(Simulator(table), plan).no_gain


def test_columns_that_overlap_are_never_made_one_factor():
    table = TABLE.assign(reg2=RNG.integers(0, 2, 3000))
    assert not [each for each, _ in rewrites("y ~ reg1 + reg2", table) if "factor" in each.title]


def test_a_square_without_its_variable_is_not_centred():
    for remedy, _ in rewrites("y ~ x + I(year^2)"):
        assert "I(year^2)" in remedy.changes["data.formula"]


def test_a_stata_line_keeps_its_rows_and_its_level_when_rewritten():
    table = TABLE.assign(w=np.where(TABLE.region == 0, np.nan, TABLE.region))
    found = rewrites("reg y x c.year##c.year if w > 2, level(90)", table, where="x > -0.5")
    assert found
    for remedy, result in found:
        assert "subset = " in remedy.changes["data.formula"]
        assert result.setting.file.rows == ((table.x > -0.5) & ~(table.w <= 2)).sum()
        assert result.plan.privacy.confidence == 0.9


def test_terms_that_r_would_code_otherwise_are_left_as_typed():
    assert not rewrites("reg y year i.reg1#i.reg2")
