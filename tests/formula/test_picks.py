from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplan.data.formula.design import build_design
from dpplan.data.formula.picks import ModelPicks
from dpplan.support.errors import InputError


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
