"""Large clusters, against worlds that are built here. Both engines share dpplan's own model."""

import numpy as np
import pandas as pd
import pytest

import dpplan
from dpplan import InputError
from tests.models.plans import panel, plan_of, population_of, run, summary

CLUSTERS = 40
NOT_INDEPENDENT = "the rows aren't independent"


def world(rng, rows):
    """Each state has its own intercept and slope. `treated` is the same throughout a state."""
    state, x = rng.integers(CLUSTERS, size=rows), rng.normal(size=rows)
    intercepts, slopes = rng.normal(size=(2, CLUSTERS)) * [[0.4], [0.25]]
    y = intercepts[state] + (1 + slopes[state]) * x + rng.normal(size=rows)
    return {"y": y, "x": x, "treated": state % 2, "state": state}


def check_same_variances(found, expected):
    """Each has independent estimates of the same variances in its rows."""
    error = np.sqrt(sum(np.var(each, axis=0, ddof=1) / len(each) for each in (found, expected)))
    assert (error < 0.08 * np.mean(expected, axis=0)).all()
    assert (np.abs(np.mean(found, axis=0) - np.mean(expected, axis=0)) < 3.5 * error).all()


@pytest.mark.slow
@pytest.mark.parametrize("n", [1000, 30_000])
def test_files_from_a_random_effects_world_give_its_spread_at_another_n(n):
    rng, misses, variances, coverages = np.random.default_rng(1), [], [], []
    for _ in range(800):
        rows = world(rng, n)
        x = np.array([np.ones(n), rows["x"], rows["treated"]])
        misses.append(np.linalg.solve(x @ x.T, x @ rows["y"]) - [0, 1, 0])
    for seed in range(40):
        table = pd.DataFrame(world(rng, 4000))
        result = run(table, "reg y x treated, cl(state)", n=n, epsilon=1e3, runs=200, seed=seed)
        variances.append(result.draws.ols_estimate.var(axis=0))
        coverages.append(result.summary["coverage"])
    check_same_variances(variances, np.square(misses))
    np.testing.assert_allclose(np.mean(coverages, axis=0), 0.95, atol=3.5 * (0.0475 / 8000) ** 0.5)


@pytest.mark.slow
def test_the_scenarios_clusters_match_rows_that_are_drawn_with_their_own_coefficients():
    """With a share s, the errors keep a variance of 1: s from x·δ, and the rest their own."""
    scenario, n, rng = {"cluster_share": 0.4, "clusters": CLUSTERS}, 4000, np.random.default_rng(2)
    population, misses, classical = population_of(None, scenario=scenario), [], []
    for _ in range(800):
        x = population.draw(rng, 1, n)[0][0, :-1]
        white = np.linalg.solve(np.linalg.cholesky(x @ x.T / n), x)
        shifts = rng.normal(size=(len(x), CLUSTERS)) * np.sqrt(0.4 / len(x))
        own = (white * shifts[:, np.arange(n) % CLUSTERS]).sum(axis=0)
        errors = own + np.sqrt(0.6) * rng.normal(size=n)
        misses.append(np.linalg.solve(x @ x.T, x @ errors))
        classical.append(np.diag(np.linalg.inv(x @ x.T)) * np.var(errors - misses[-1] @ x))
    draws = run(None, scenario=scenario, n=n, runs=4000).draws
    check_same_variances((draws.ols_estimate - population.truth) ** 2, np.square(misses))
    # The fit takes up the clusters' mean shift, which is s/G of the variance.
    expected = np.mean(classical, axis=0) / (1 - 0.4 / CLUSTERS)
    np.testing.assert_allclose((draws.ols_se**2).mean(axis=0), expected, rtol=0.01)


@pytest.mark.parametrize(
    ("command", "clusters", "size"),
    [
        ("reg y x, cl(county)", 30, 20),
        ("reg skewed x [pw=w], cl(county)", 10, 50),
        ("areg y x, a(county) cl(county)", 400, 3),
        ("reghdfe y x [pw=w], a(county) cl(county)", 600, 2),
    ],
)
def test_clusters_that_differ_only_by_luck_seldom_inflate_the_error(command, clusters, size):
    """Each file has a chance of 1% to do so, and four in 25 would have one of 1 in 10,000."""
    rng, rows, growths = np.random.default_rng(3), clusters * size, []
    for _ in range(25):
        x, y, logs = rng.normal(size=(3, rows))
        columns = {"x": x, "y": y, "skewed": np.exp(y), "w": np.exp(logs)}
        population = population_of(
            pd.DataFrame(columns).assign(county=np.arange(rows) // size), command
        )
        small, large = (population.standard_errors(n)[-1] * n**0.5 for n in (10**3, 10**8))
        growths.append(large / small)
    assert np.sum(~np.isclose(growths, 1)) < 4


def test_luck_leaves_the_ci_ratio_of_robust_errors():
    table = panel().assign(state=np.random.default_rng(0).integers(30, size=len(panel())))
    settings = {"n": 10**6, "epsilon": 1, "calibration": "tight"}
    robust, clustered = (
        summary(table, f"reg y x, {errors}", **settings).loc["x"] for errors in ("r", "cl(state)")
    )
    assert clustered["se"] == pytest.approx(robust["se"], rel=0.04)
    assert clustered["ci_ratio"] >= 0.97 * robust["ci_ratio"] > 1


def test_more_clusters_than_rows_are_refused():
    with pytest.raises(InputError, match=r"too small for 5,000 clusters\. Set n to 5,?000"):
        run(None, scenario={"errors": "clustered", "clusters": 5000}, n=4999)
    with pytest.raises(InputError, match="too small for 5,000 clusters"):
        run(panel(), "reg y x, cl(state)", clusters=5000, n=4999)


def test_the_solver_tries_no_n_below_the_clusters():
    plan = plan_of("reg y x, cl(state)", clusters=5000, n=10**5, epsilon=1e6, runs=50)
    assert dpplan.solve(plan, "n", data=panel(), ci_ratio=2).value == 5000


def test_a_number_of_clusters_that_n_decides_is_refused():
    with pytest.raises(InputError, match="n decides their number"):
        run(panel(), "reg y x, cl(person)", unit="person", clusters=100, n=10**6)


@pytest.mark.parametrize("weights", ["", "[fw=copies]"])
@pytest.mark.parametrize("rows_each", [3, 40])
@pytest.mark.parametrize(("errors", "is_doubted"), [("robust", True), ("cl(person)", False)])
def test_clustering_by_a_repeated_id_lifts_its_caveat(errors, is_doubted, rows_each, weights):
    table = panel().assign(person=np.arange(len(panel())) // rows_each)
    table.loc[::7, "x"] = np.nan
    result = run(table, f"reg y x {weights}, {errors}", runs=20)
    assert (NOT_INDEPENDENT in result.setting.file.caveats) == is_doubted


@pytest.mark.parametrize(
    ("cluster", "unit", "is_noted"),
    [("person", None, True), ("person", "person", False), ("state", None, False)],
)
def test_people_with_many_rows_are_said_to_be_protected_by_row(cluster, unit, is_noted):
    table = panel().assign(person=np.arange(len(panel())) // 40)
    notes = run(table, f"reg y x, cl({cluster})", unit=unit, runs=20).verdict.notes
    assert sum("names a person, make it the unit" in note for note in notes) == is_noted
    assert sum("guarantee is per row" in note for note in notes) == (unit is None)


def test_no_guarantee_is_said_to_be_per_row_where_there_is_none():
    table = panel().assign(person=np.arange(len(panel())) // 40)
    notes = run(table, "reg y x, cl(person)", mechanism="mos", runs=20).verdict.notes
    assert not any("guarantee is per row" in note for note in notes)
