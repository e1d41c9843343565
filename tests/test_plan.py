"""Loading, validating and editing plans."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dpplan
from dpplan import InputError, Plan, RegressionPlan

DOCUMENTED_DEFAULTS = """
format = 1
kind = "regression"
title = ""
n = 100_000
[scenario]
snr = 1.0
correlation = 0.0
share_d = 0.5
heteroscedasticity = 0.0
skew = 0.0
omit_x2 = false
extra_predictors = 0
[privacy]
mechanism = "laplace"
epsilon = 5.0
delta = 1e-7
calibration = "range"
bounds = "dp-range"
bounds_epsilon = 1.0
interval = "bootstrap"
confidence = 0.95
[tolerances]
sign_mismatch = 0.05
significance_mismatch = 0.10
relative_error = 0.10
ci_ratio = 1.25
assurance = 0.80
[simulation]
runs = 1000
seed = 0
engine = "auto"
"""


def test_an_empty_plan_has_the_documented_defaults():
    assert Plan.from_toml("") == Plan.from_toml(DOCUMENTED_DEFAULTS) == RegressionPlan()


def test_a_table_defaults_to_public_bounds_which_cost_nothing():
    plan = Plan.from_toml('[data]\nexample = "cps"\nformula = "re78 ~ age"')
    assert (plan.privacy.bounds, plan.privacy.total_epsilon, plan.n) == ("public", 5, None)


def test_a_plan_saved_by_notepad_loads():
    assert Plan.from_toml("n = 1e6\r\ntitle = 'é'\r\n".encode("utf-8-sig")).n == 1_000_000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[privacy]\nepsilon = 0", ["privacy.epsilon = 0", "from 1e-06 to 1,000,000"]),
        ("[privacy]\nepsilon = -1", ["privacy.epsilon = -1"]),
        ("[privacy]\nepsilon = nan", ["privacy.epsilon = nan"]),
        ("[privacy]\nepsilon = inf", ["privacy.epsilon = inf"]),
        ("[privacy]\nepsilon = true", ["privacy.epsilon = true"]),
        ("[privacy]\ndelta = 0", ["privacy.delta = 0", "above 0 and below 1"]),
        ("[privacy]\ndelta = 1", ["privacy.delta = 1"]),
        ("[privacy.limits]\nx1 = [4, -3]", ["privacy.limits.x1 = [4, -3]", "lower limit"]),
        ("[privacy]\nepsilom = 1", ["privacy.epsilom", 'Did you mean "epsilon"']),
        ("epsilon = 1", ["epsilon = 1", "[privacy]"]),
        ("[privacy]\nn = 1000", ["privacy.n = 1000", "top of the plan"]),
        (
            '[privacy]\nmechanism = "normal"',
            ['"normal"', '"laplace", "gaussian", "mos" or "newton"'],
        ),
        ("n = 49", ["n = 49", "from 50 to 1,000,000,000"]),
        ("n = 100.5", ["whole number"]),
        ("n = 100,000", ["not valid TOML", "line 1"]),
        ("format = 2", ["format = 2", "later dpplan"]),
        ('kind = "logit"', ["logit", "regression"]),
        ('[scenario]\n[data]\nexample = "cps"\nformula = "re78 ~ age"', ["not both"]),
        ('focus = ["x9"]', ['"x9"', "x1, x2"]),
        ("[effects]\nX1 = 1", ['"X1"', 'Did you mean "x1"']),
        ('[privacy]\nbounds = "public"\nlimits.x3 = [0, 1]', ['"x3"', "x1, x2, y"]),
        (
            'n = 1e9\n[simulation]\nengine = "rows"',
            ["too large for the rows engine", "at most n ="],
        ),
        ("[scenario]\nextra_predictors = 50\n[simulation]\nruns = 20000", ["too many", "at most"]),
        ("n = 50\n[scenario]\nextra_predictors = 50", ["too small for this model"]),
    ],
)
def test_a_bad_plan_is_refused_with_its_cause(text, words):
    with pytest.raises(InputError) as refusal:
        dpplan.simulate(Plan.from_toml(text))
    assert [word for word in words if word not in str(refusal.value)] == []


def test_a_plan_cannot_change_in_place():
    plan = Plan.from_toml("[effects]\nx1 = 1")
    with pytest.raises(TypeError):
        plan.effects["x1"] = 2
    with pytest.raises(ValueError, match="frozen"):
        plan.privacy.epsilon = 2
    assert plan.with_changes({"effects.x1": None}) == RegressionPlan()


@given(
    title=st.text(max_size=40),
    epsilon=st.floats(1e-6, 1e6),
    effects=st.dictionaries(st.text(max_size=8), st.floats(-1e9, 1e9), max_size=3),
)
def test_a_plan_survives_its_file(title, epsilon, effects):
    plan = Plan.from_dict({"title": title, "effects": effects, "privacy": {"epsilon": epsilon}})
    assert Plan.from_toml(plan.to_toml().encode()) == plan


anything = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
KEYS = "n focus scenario data effects privacy solve privacy.limits.y scenario.snr solve.unknown"


@given(st.sampled_from(KEYS.split()), anything)
def test_any_value_gives_a_plan_or_a_refusal(key, value):
    try:
        plan = RegressionPlan().with_changes({key: value})
    except InputError as refusal:
        assert key.split(".")[0] in str(refusal)
    else:
        assert Plan.from_toml(plan.to_toml()) == plan
