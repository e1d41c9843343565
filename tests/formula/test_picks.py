from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplan.data.formula.design import build_design
from dpplan.data.formula.picks import BeyondPickers, ModelPicks
from dpplan.support.errors import InputError
from tests.formula.plain_fit import check_same_fit


def test_a_stata_line_fills_the_pickers(people):
    picks = ModelPicks.of(people, "reg wage X i.grade c.age##c.age if age>=25")
    where = "is.na(age) | age >= 25"
    assert picks == ModelPicks("wage", False, ("x", "grade", "age", "I(age^2)"), ("grade",), where)
    assert replace(picks, takes_log=True).formula == (
        "log(wage) ~ x + factor(grade) + age + I(age^2)"
    )


@pytest.mark.parametrize(
    "picks",
    [
        ModelPicks(),
        ModelPicks("wage"),
        ModelPicks("`hourly pay`", True),
        ModelPicks("`a~`", False, ("`b~`",)),
    ],
)
def test_a_model_under_way_survives_as_a_formula(people, picks):
    assert ModelPicks.of(people, picks.formula) == picks


def test_a_new_outcome_leaves_the_predictors(people):
    assert replace(ModelPicks.of(people, "wage ~ x + z"), outcome="x").formula == "x ~ z"


TERMS = ["x", "log(z)", "factor(grade)", "region", "sex", "(age > 40)", "I(age^2)", "`union`"]


@settings(max_examples=150)
@given(
    st.sampled_from(["wage", "log(wage)", "log(wage, 2)", "wage / z", "(wage > 20)", "wage > 20"]),
    st.lists(st.tuples(st.sampled_from(TERMS), st.sampled_from("+*:")), min_size=1, max_size=4),
)
def test_the_pickers_never_change_a_model(people, outcome, parts):
    formula = f"{outcome} ~ {' '.join(word for part in parts for word in part)[:-1]}"
    written = None
    with suppress(InputError):
        written = build_design(people, formula)
    if written is not None:
        picked = build_design(people, ModelPicks.of(people, formula).formula)
        assert picked.terms == written.terms
        assert np.array_equal(picked.rows, written.rows)


@pytest.mark.parametrize(
    "text",
    [
        "reg y x ibn.group [pw=1/w], nocons",
        "areg y x [aw=W], absorb(worker) cluster(firm)",
        "xtset worker year\nxtreg y x, fe robust",
        "reghdfe y x, absorb(worker group#year) vce(cluster firm#year)",
        "ivregress 2sls y x (d = z i.group), robust",
        "probit copies x if copies < 3 | x > 0, robust",
        "iv_robust(y ~ x + d | x + z, clusters = FIRM)",
        "glm(visits ~ x, family = poisson, weights = w)",
    ],
)
def test_the_pickers_keep_every_part_of_a_command(panel, text):
    panel = panel.assign(copies=panel.copies - 1)
    picks = ModelPicks.of(panel, text)
    check_same_fit(build_design(panel, text), build_design(panel, picks.formula, picks.where))
    assert ModelPicks.of(panel, picks.formula) == replace(picks, where="")


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("reg y x [fw=copies]", "frequency weights"),
        ("reg y x d\ntest x d", "lines after"),
        ("reg y i.group x, nocons", "these Stata terms"),
        ("ivreg y x (group = i.group z)", "two roles"),
    ],
)
def test_the_pickers_are_off_where_they_would_lose_a_part(panel, text, part):
    with pytest.raises(BeyondPickers, match=part):
        ModelPicks.of(panel, text)


def test_each_pick_survives_as_text_even_while_the_model_is_unfinished(panel):
    picks = ModelPicks("y")
    for name, value, formula in [
        ("weights", "w", "lm(y ~ 1, weights = w)"),
        ("has_constant", False, "lm(y ~ 0, weights = w)"),
        ("predictors", ("d", "x"), "lm(y ~ 0 + d + x, weights = w)"),
        ("family", "poisson", "glm(y ~ 0 + d + x, family = poisson, weights = w)"),
        ("weights", "", "glm(y ~ 0 + d + x, family = poisson)"),
        ("errors", ("robust", ()), 'feglm(y ~ 0 + d + x, family = poisson, vcov = "hetero")'),
        ("family", "linear", 'feols(y ~ 0 + d + x, vcov = "hetero")'),
        ("absorbed", [("worker",)], 'feols(y ~ d + x | worker, vcov = "hetero")'),
        ("errors", ("clustered", ("firm",)), "feols(y ~ d + x | worker, cluster = ~firm)"),
        ("endogenous", ("d",), "feols(y ~ x | worker | d ~ 1, cluster = ~firm)"),
        ("instruments", ("z",), "feols(y ~ x | worker | d ~ z, cluster = ~firm)"),
        ("predictors", ("x",), "feols(y ~ x | worker, cluster = ~firm)"),
        ("absorbed", [], "feols(y ~ x, cluster = ~firm)"),
        ("errors", ("classical", ()), "y ~ x"),
    ]:
        assert picks.picking(name, value).formula == formula
        picks = ModelPicks.of(panel, formula)
