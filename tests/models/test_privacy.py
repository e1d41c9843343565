"""One extreme privacy unit moves each release by no more than its share of the budget allows."""

import numpy as np
import pytest

from dpplan.regression.mechanisms.parts.levels import CHAINS
from tests.models.neighbours import Audit
from tests.models.plans import panel, population_of

BY_PERSON = {"unit": "person"}
TESTED = "\ntest x d\nlincom x - d"
# A model, its settings, and the rows of the unit that is added.
CASES = {
    "plain": ("reg y x i.job member", {}, 1),
    "no intercept": ("reg y x member, nocons", {}, 1),
    "weighted": ("reg y x i.job [aw=w]", {}, 1),
    "weighted by an inverse": ("reg y x [pw=1/w]", {"limits": {"w": [0.25, 2]}}, 1),
    "2SLS": ("ivregress 2sls y x (d = z q)", {}, 1),
    "2SLS, robust": ("ivregress 2sls y x (d = z), robust", {}, 1),
    "a person": ("reg y x i.job [aw=w]", BY_PERSON, 5),
    "a person over the most rows": ("reg y x, robust", BY_PERSON | {"unit_rows": 2}, 12),
    "nested": ("areg y x member [aw=w], a(person)", BY_PERSON | {"unit_rows": 4}, 4),
    "nested, with factors": ("areg y x i.job i.grade, a(person)", BY_PERSON | {"unit_rows": 6}, 12),
    "a row in a demeaned group": ("areg y x [pw=w], a(person)", {}, 1),
    "the same, with factors": ("areg y x i.job i.grade, a(person)", {}, 1),
    "a person in a demeaned firm": ("areg y x, a(firm) cl(firm)", BY_PERSON, 5),
    "shared": ("areg y x i.job [aw=w], a(year)", {}, 1),
    "shared two ways": ("reghdfe y x, a(year job) vce(robust)", {}, 1),
    "shared and nested": ("reghdfe y x, a(person year) cl(person)", {"unit_rows": 4}, 8),
    "shared and nested, by row": ("reghdfe y x, a(person year)", {}, 1),
    "shared, with 2SLS": ("ivreghdfe y (d = z), a(year) cl(person)", {}, 5),
    "robust": ("reg y x d, robust" + TESTED, {}, 1),
    "small clusters": ("reg y x d [pw=w], cl(person)" + TESTED, {}, 5),
    "small clusters, by row": ("reg y x d, cl(person)", {"unit": "row"}, 1),
    "large clusters": ("reg y x d, cl(state)" + TESTED, {}, 1),
    "a person who spans large clusters": ("reg y x d, cl(job#year)", BY_PERSON, 5),
    "large clusters of demeaned groups": ("areg y x, a(person) cl(state)", {}, 1),
}
ROUNDING = 1e-7


def check_every_release(audit, tried):
    """The worst cases of the parts need not be one table, so their sum bounds any one loss."""
    shares = audit.budget.shares
    worst = {part: max(audit.cost(shifts[part]) for _, shifts in tried) for part in shares}
    assert sum(shares.values()) == pytest.approx(1)
    assert {part for part in shares if worst[part] > shares[part] + ROUNDING} == set()
    if release := audit.budget.levels:
        each_query = shares["levels"] / release.queries
        for _, shifts in tried:
            assert len(shifts["levels"]) == 2 * release.steps
            for moved in shifts["levels"]:
                queries = moved.reshape(len(moved), -1).T
                assert len(queries) in (CHAINS, CHAINS * release.columns)
                assert max(audit.cost([each]) for each in queries) <= each_query + ROUNDING
    return worst


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("name", CASES)
def test_noise_within_the_budget_hides_a_unit_from_the_whole_answer(name, mechanism):
    """Anything that reached the answer without noise would tell the two tables apart."""
    formula, settings, rows = CASES[name]
    calibration = "tight" if mechanism == "gaussian" else "range"
    audit = Audit(formula, mechanism=mechanism, calibration=calibration, epsilon=1e5, **settings)
    tried = audit.search(rows, steps=3)
    check_every_release(audit, tried)
    (one, other), shifts = tried[-1]
    answer = audit.answer(one)
    hidden = audit.answer(other, [each for part in shifts.values() for each in part])
    assert np.isfinite(answer.estimate + answer.se).all()
    assert not np.allclose(audit.answer(other).se, answer.se, rtol=1e-5, atol=0)
    for field in ("estimate", "se", "low", "high", "sd", "covariances", "error_sd"):
        np.testing.assert_allclose(getattr(hidden, field), getattr(answer, field), rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("name", CASES)
def test_a_search_finds_no_unit_that_costs_more_than_the_budget(name, mechanism):
    """At this ε the levels' means are wild, and the errors' norm is narrow."""
    formula, settings, rows = CASES[name]
    calibration = "range" if mechanism == "gaussian" else "tight"
    audit = Audit(formula, mechanism=mechanism, calibration=calibration, epsilon=1, **settings)
    worst = check_every_release(audit, audit.search(rows, steps=60))
    assert all(worst[part] > 0 for part, share in audit.budget.shares.items() if share)


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize(
    ("name", "part", "least"),
    [
        ("weighted", "sums", 1),
        ("a person over the most rows", "sums", 1),
        ("nested", "sums", 1),
        ("a row in a demeaned group", "sums", 0.95),
        ("shared", "levels", 1),
        ("robust", "errors", 1),
        ("small clusters", "errors", 1),
        ("large clusters", "errors", 1),
    ],
)
def test_the_worst_unit_uses_all_of_a_share(name, part, least, mechanism):
    """So the search has teeth, and the noise is no more than it must be."""
    formula, settings, rows = CASES[name]
    audit = Audit(formula, mechanism=mechanism, calibration="tight", epsilon=1, **settings)
    worst = check_every_release(audit, audit.search(rows, steps=12))
    assert worst[part] >= least * audit.budget.shares[part] - ROUNDING


def test_rows_are_brought_within_the_limits_that_the_sensitivity_assumes():
    limits = {"y": (0, 5), "x": (-1, 1), "w": (1, 2)}
    population = population_of(panel(), "reg y c.x##c.x [aw=w]", unit="person", unit_rows=3)
    within = population.public_limits(limits, 1000)
    rows = population.sample(np.random.default_rng(0), 1000, within)[1]
    np.testing.assert_array_equal(rows.columns.min(axis=1)[[1, 3]], [-1, 0])
    np.testing.assert_array_equal(rows.columns.max(axis=1), within.upper)
    np.testing.assert_array_equal(within.upper, [1, 1, 1, 5])
    assert within.largest_weight == rows.weights.max() == 2
    assert np.bincount(rows.units, rows.weights).max() == pytest.approx(3 * 2)
