"""dpplan.rehearse, against pyfixest and statsmodels on the given rows, and on wild ones."""

import importlib
import re
import runpy
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pandas.testing import assert_frame_equal
from scipy import stats

import dpplan
from dpplan import InputError
from dpplan.data.formula.values import VALUE_LABELS
from dpplan.regression.mechanisms.base import MECHANISMS, register
from dpplan.regression.mechanisms.noisy_sums import Laplace
from dpplan.regression.mechanisms.plugins.loading import find_plugins
from dpplan.study import Estimates
from tests.models.plans import plan_of, population_of

WIDE = {name: [-30, 30] for name in ("x", "d", "z", "y")} | {"w": [0.1, 4], "pay": [0.01, 500]}
EXACT = {"epsilon": 1e6, "limits": WIDE}
LINEAR = [
    ("reg y x d", "y ~ x + d", {}),
    ("reg y x d [aw=w], robust", "y ~ x + d", {"weights": "w", "vcov": "hetero"}),
    ("reg y x d, nocons cl(person)", "y ~ x + d - 1", {"vcov": {"CRV1": "person"}}),
    ("reg y x d, cl(state)", "y ~ x + d", {"vcov": {"CRV1": "state"}}),
    ("areg y x d, a(year)", "y ~ x + d | year", {}),
    ("reghdfe y x d, a(state#year)", "y ~ x + d | state^year", {}),
    ("reghdfe y x d, a(person) cl(firm)", "y ~ x + d | person", {"vcov": {"CRV1": "firm"}}),
    ("ivregress 2sls y x (d = z), small", "y ~ x | d ~ z", {}),
]
FAMILIES = {
    "reg y": sm.families.Gaussian(),
    "logit won": sm.families.Binomial(),
    "probit won": sm.families.Binomial(sm.families.links.Probit()),
    "poisson visits": sm.families.Poisson(),
}


@cache
def table(seed, people, states=12):
    """People lie within firms, and firms within states. Each seed has slopes of its own."""
    rng = np.random.default_rng(seed)
    person = np.arange(people).repeat(rng.integers(2, 6, people))
    count, state = len(person), person // 3 % states
    x, z, shock, error = rng.normal(size=(4, count))
    d, year = z + shock + rng.normal(size=count), rng.integers(2001, 2007, count)
    job = rng.choice(["clerk", "cook", "nurse"], count)
    own = rng.normal(size=people)[person] + np.sin(year) + np.cos(state)
    return pd.DataFrame(
        {
            "y": seed * x + d + (job == "cook") + own + shock + error * (1 + abs(x)),
            "won": (seed * x / 2 + rng.logistic(size=count) > 0).astype(int),
            "visits": rng.poisson(np.exp(seed * x / 4)),
            **{"x": x, "d": d, "z": z, "year": year, "job": job, "pay": np.exp(z)},
            **{"person": person, "firm": person // 3, "state": state},
            "member": rng.integers(0, 2, count),
            "w": rng.uniform(0.5, 3, count),
            "copies": rng.integers(1, 4, count),
        }
    )


SYNTHETIC, ROWS = table(1, 300), table(2, 1500)


def rehearse(formula, rows=ROWS, *, data=SYNTHETIC, seed=0, **settings):
    answer = dpplan.rehearse(plan_of(formula, **settings), data=data, rows=rows, seed=seed)
    return answer.set_index("term")


def with_rows(*changes, rows=ROWS):
    """Each is a copy of the first row with some cells changed, and a person of its own."""
    first = rows.iloc[0].to_dict()
    added = [first | {"person": -1 - at} | change for at, change in enumerate(changes)]
    return pd.concat([rows, pd.DataFrame(added)], ignore_index=True)


def feols(formula, rows=ROWS, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = pyfixest.feols(formula, rows, fixef_rm="none", **{"vcov": "iid"} | options)
    return fit.coef(), fit.se()


def check(answer, estimates, errors, terms=("x", "d"), se_within=0.01):
    terms = list(terms)
    assert (abs(answer["estimate"] - estimates)[terms] < 0.03 * errors[terms]).all()
    np.testing.assert_allclose(answer["se"][terms], errors[terms], rtol=se_within)


@pytest.fixture
def seen():
    """The rows that a mechanism with a rehearser of its own is given."""
    found = []

    @register
    class Watched(Laplace):
        mechanism: str = "watched"

        def rehearser(self, population, spec):
            def release(rows, bounds):
                found.append(rows)
                return self.normal_release(*np.ones((3, 1, len(population.terms))))

            return release

    yield found
    del MECHANISMS["watched"]


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize(("command", "formula", "options"), LINEAR)
def test_noisy_sums_give_the_fit_on_the_rows(mechanism, command, formula, options):
    limits = {name: [ROWS[name].min(), ROWS[name].max()] for name in ("x", "d", "z", "y", "w")}
    settings = {"unit": "row"} if "state#" in command else {"unit_rows": 15}
    answer = rehearse(command, mechanism=mechanism, epsilon=1e6, limits=limits, **settings)
    estimates, errors = feols(formula, **options)
    # Gaussian noise falls only with the root of ε, so some is left.
    noise = 0.03 if mechanism == "laplace" else 2.5
    assert (abs(answer["estimate"] - estimates) / errors)[["x", "d"]].lt(noise).all()
    assert abs(answer["estimate"]["x"] - 2) < 0.2  # the planning file's is 1
    if mechanism == "laplace":
        check(answer, estimates, errors, se_within=0.02)


@pytest.mark.parametrize("bounds", ["dp-range", "dp-adaptive", "local", "group"])
def test_bounds_are_found_on_the_rows(bounds):
    answer = rehearse("y ~ x + d", privacy={"epsilon": 1e6, "bounds": bounds, "bounds_epsilon": 30})
    rows = ROWS[["x", "d", "y"]]
    if bounds == "dp-range":
        rows = rows.clip(rows.quantile(0.001), rows.quantile(0.999), axis=1)
    check(answer, *feols("y ~ x + d", rows))


def test_local_bounds_take_no_simulated_tail():
    ranges = {name: [ROWS[name].min(), ROWS[name].max()] for name in ("x", "y")}
    public = rehearse("y ~ x", limits=ranges, n=10**6)
    for bounds in ("local", "group"):
        assert_frame_equal(rehearse("y ~ x", bounds=bounds, n=10**6), public)


@pytest.mark.parametrize(("command", "formula", "options"), LINEAR)
def test_newton_gives_the_fit_on_the_rows_with_all_their_levels(command, formula, options):
    rows = table(2, 1500, states=20)
    answer = rehearse(command, rows, mechanism="newton", epsilon=1e6)
    check(answer, *feols(formula, rows, **{"vcov": "hetero"} | options), se_within=0.03)


@pytest.mark.parametrize(("command", "family"), FAMILIES.items())
def test_newton_gives_the_maximum_likelihood_fit_on_the_rows(command, family):
    answer = rehearse(f"{command} x d", mechanism="newton", epsilon=1e6)
    fit = smf.glm(f"{command.split()[1]} ~ x + d", ROWS, family=family).fit(cov_type="HC0")
    check(answer, fit.params, fit.bse)


@pytest.mark.parametrize(
    "formula", ["reg y x d [aw=w]", "reghdfe y x d, a(year)", "poisson visits x d"]
)
def test_a_wild_unit_hardly_moves_newton(formula):
    huge = dict.fromkeys(("x", "y", "visits", "w"), 1e29) | {"person": -1}
    settings = {"mechanism": "newton", "unit": "person", "n": len(ROWS)}
    tame, wild = (rehearse(formula, rows, **settings) for rows in (ROWS, with_rows(*[huge] * 3000)))
    assert (abs(wild["estimate"] - tame["estimate"]) < 0.5 * tame["se"]).all()


@pytest.mark.parametrize(("command", "family"), FAMILIES.items())
def test_mos_gives_the_fit_on_the_rows(command, family):
    answer = rehearse(f"{command} x d", mechanism="mos", epsilon=1e6, mos_fraction=0.5)
    fit = smf.glm(f"{command.split()[1]} ~ x + d", ROWS, family=family).fit()
    check(answer, fit.params, fit.bse, ("Intercept", "x", "d"))


def test_mos_takes_its_noise_from_the_rows_alone():
    settings = {"mechanism": "mos", "mos_fraction": 0.2, "epsilon": 1}
    answer = rehearse("y ~ pay", **settings)
    assert_frame_equal(rehearse("y ~ pay", data=table(3, 20), **settings), answer, rtol=1e-5)
    assert rehearse("y ~ pay", mechanism="mos")["se"].notna().all()
    assert rehearse("y ~ pay", ROWS[:500], mechanism="mos")["estimate"].isna().all()


def test_a_mechanism_with_only_a_release_gets_the_rows_in_a_random_order():
    register(importlib.import_module("tests.mechanisms.blocks").Blocks)
    try:
        privacy = {"mechanism": "blocks", "epsilon": 1e6, "blocks": 10, "largest": 5}
        answer = rehearse("y ~ x + d", ROWS.sort_values("y"), privacy=privacy)
    finally:
        del MECHANISMS["blocks"]
    estimates, errors = feols("y ~ x + d")
    assert (abs(answer["estimate"] - estimates) < 0.5 * errors).all()
    np.testing.assert_allclose(answer["se"], errors, rtol=0.02)


class Unnoised:
    def fit(self, x, y, bounds, budget, rng):
        fit = sm.OLS(y, x).fit()
        return Estimates(fit.params, *fit.conf_int().T, fit.bse)


def test_a_plug_in_gets_the_clipped_rows():
    plan = plan_of("y ~ x + d", limits=WIDE | {"x": [-1, 1]})
    plugin = find_plugins([Unnoised], [], trusted=False)["Unnoised"]
    plan = plan.model_copy(update={"privacy": plugin.mechanism(plan.privacy.model_dump())})
    answer = dpplan.rehearse(plan, data=SYNTHETIC, rows=ROWS, seed=3)
    check(answer.set_index("term"), *feols("y ~ x + d", ROWS.assign(x=ROWS["x"].clip(-1, 1))))


def test_terms_filters_and_derived_terms_are_the_planning_files():
    command = 'reg y c.x##c.x i.member d if job != "nurse"\nlincom x - 2*d'
    answer = rehearse(command, **EXACT)
    fit = smf.ols("y ~ x + I(x**2) + member + d", ROWS[ROWS["job"] != "nurse"]).fit()
    combined = fit.t_test("x - 2*d")
    assert list(answer.columns) == ["estimate", "se", "low", "high"]
    np.testing.assert_allclose(answer["estimate"], [*fit.params, *combined.effect], atol=0.005)
    np.testing.assert_allclose(answer.iloc[-1, 2:], combined.conf_int()[0], atol=0.005)


def test_sources_are_clipped_before_they_are_transformed():
    limits = WIDE | {"pay": [0.5, 2], "w": [1, 2]}
    formula = "lm(y ~ x + log(pay) + I(pay > 3), weights = w)"
    answer = rehearse(formula, epsilon=1e6, limits=limits)
    fit = smf.wls(
        "y ~ x + np.log(pay.clip(0.5, 2)) + I(1 * (pay > 3))", ROWS, weights=ROWS["w"].clip(1, 2)
    ).fit()
    np.testing.assert_allclose(answer["estimate"], fit.params, atol=0.002)


@pytest.mark.parametrize(
    "formula",
    [
        "reg y ib(freq).year##c.x i.job#i.member if d < . & year != 2003 [pw=w]",
        "reg y c.grade 2.grade member#c.x if grade < 3 | missing(d)",
        "reg y x ib3.grade d [fw=copies]",
        "I(job == 'cook') ~ (x > 0):d + ifelse(z > 0, log(z), NA) + pmax(d, x, na.rm = TRUE)",
        "y ~ relevel(factor(year), ref = 2) + factor(member + 2 * (x > 1)) + as.numeric(job)",
        "feols(y ~ x | firm + year | d ~ z:job, cluster = ~state, weights = ~ sqrt(w))",
    ],
)
def test_the_planning_files_own_rows_are_coded_as_its_population_has_them(formula, seen):
    grades = {"low": 1.0, "middle": 2.0, "high": 3.0}
    data = SYNTHETIC.assign(
        d=SYNTHETIC["d"].mask(SYNTHETIC.index % 17 == 0),
        job=SYNTHETIC["job"].astype("category"),
        grade=pd.Categorical.from_codes(SYNTHETIC["copies"][::-1] - 1, list(grades)),
    )
    data.attrs[VALUE_LABELS] = {"grade": grades}
    unlabelled = data.assign(grade=data["grade"].cat.codes + 1)
    limits = {"x": (-1, 2), "d": (-2, 1), "w": (1, 2)}
    for rows in (data, unlabelled):
        rehearse(formula, rows, data=data, mechanism="watched", limits=limits)
    own = population_of(data, formula).public_limits(limits, len(seen[0])).rows
    for rows in seen:
        np.testing.assert_allclose(rows.columns, own.columns)
        np.testing.assert_allclose(rows.weights_or_ones, own.weights_or_ones)
        np.testing.assert_array_equal(rows.absorbed, own.absorbed)


def test_frequency_weights_repeat_rows():
    answer = rehearse("reg y x d [fw=copies]", **EXACT)
    check(answer, *feols("y ~ x + d", ROWS.loc[ROWS.index.repeat(ROWS["copies"])]))


@pytest.mark.parametrize("errors", ["classical", "clustered"])
def test_a_scenario_takes_its_own_columns(errors):
    jobs = {"x3": ROWS["job"] == "cook", "x4": ROWS["job"] == "nurse"}
    rows = ROWS.assign(x1=ROWS["x"], x2=ROWS["d"], x5=ROWS["member"], cluster=ROWS["state"], **jobs)
    limits = {name: [-30, 30] for name in ("x1", "x2", "y")}
    scenario = {"errors": errors, "clusters": 12, "cluster_share": 0.3 * (errors == "clustered")}
    settings = {"scenario": scenario, "n": len(rows), "bounds": "public", "epsilon": 1e6}
    wild = with_rows({"x3": 1, "x4": 1}, {"x5": 0.5}, {"y": np.inf}, rows=rows)
    answer = rehearse(None, wild, data=None, limits=limits, effects={"x1": 1.5}, **settings)
    vcov = {"CRV1": "cluster"} if errors == "clustered" else "iid"
    fit = feols("y ~ x1 + x2 + x3 + x4 + x5", rows.astype({"x3": int, "x4": int}), vcov=vcov)
    check(answer, *fit, terms=("x1", "x2", "x3", "x5"), se_within=0.02)


def test_a_plan_may_name_its_table(tmp_path):
    SYNTHETIC.to_csv(tmp_path / "synthetic.csv", index=False)
    values = {"data": {"file": "synthetic.csv", "formula": "y ~ x + job"}}
    answer = dpplan.rehearse(dpplan.Plan.from_dict(values, folder=tmp_path), rows=ROWS)
    assert_frame_equal(answer.set_index("term"), rehearse("y ~ x + job"))


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ x + d", {}),
        ("y ~ x + d", {"bounds": "dp-adaptive"}),
        ("reghdfe y x d, a(year) cl(state)", {"mechanism": "gaussian"}),
        ("logit won x d", {"mechanism": "mos", "mos_fraction": 0.1}),
        ("logit won x d", {"mechanism": "newton"}),
    ],
)
def test_the_seed_decides_the_noise(formula, settings):
    settings = settings | {"n": len(ROWS), "epsilon": 20}
    first, neighbour = (rehearse(formula, rows, **settings) for rows in (ROWS, with_rows({})))
    others = np.array([rehearse(formula, seed=s, **settings)["estimate"] for s in range(1, 6)])
    assert_frame_equal(rehearse(formula, **settings), first, check_exact=True)
    moved = abs(neighbour["estimate"] - first["estimate"])
    assert (moved > 0).any() and (moved < 0.2 * others.std(axis=0)).all()


def test_the_seed_and_n_have_defaults():
    rows = with_rows({"x": np.nan})
    answer = dpplan.rehearse(plan_of("y ~ x", seed=7), data=SYNTHETIC, rows=rows)
    assert_frame_equal(answer.set_index("term"), rehearse("y ~ x", seed=np.int64(7), n=len(ROWS)))
    assert answer.attrs["rows_used"] == len(ROWS)


def test_an_assumed_effect_changes_nothing():
    assert_frame_equal(rehearse("y ~ x + d", effects={"x": 9}), rehearse("y ~ x + d"))


LEFT_OUT = [
    *({"x": value} for value in (1e300, -1e300, np.inf, np.nan, None, "many", [1, 2])),
    *({"pay": value} for value in (-1, 0)),
    *({"job": value} for value in ("pilot", "Cook", "", 3, None)),
    *({"member": value} for value in (7, 0.5, -1)),
    *({"w": value} for value in (-1, 0, np.nan, 1e300)),
    {"year": 1850},
]


@pytest.mark.parametrize(
    ("formula", "settings", "more"),
    [
        ("lm(y ~ {}, weights = w)", {}, []),
        ("lm(y ~ {}, weights = w)", {"mechanism": "newton"}, []),
        ("lm(y ~ {}, weights = w)", {"unit": "person"}, [{"person": np.nan}]),
        ("glm(won ~ {}, family = binomial, weights = w)", {"mechanism": "mos"}, [{"won": 5}]),
        ("glm(visits ~ {}, family = poisson, weights = w)", {"mechanism": "mos"}, [{"visits": -1}]),
    ],
)
def test_rows_that_cant_be_coded_are_left_out(formula, settings, more):
    formula = formula.format("x + log(pay) + job + member + factor(year)")
    settings = settings | {"epsilon": 1e4, "mos_fraction": 0.5}
    answer = rehearse(formula, with_rows(*LEFT_OUT, *more)[::-1], **settings)
    assert answer.notna().all(axis=None)
    assert_frame_equal(answer, rehearse(formula, ROWS[::-1], **settings), rtol=1e-9)


def test_odd_frequency_weights_are_left_out():
    wild = with_rows(*({"copies": value} for value in (1e12, np.inf, 1.5, -2)))
    assert_frame_equal(rehearse("reg y x [fw=copies]", wild), rehearse("reg y x [fw=copies]"))


def test_huge_values_count_as_their_limits():
    huge, edge = (
        with_rows({"x": 1e20, "y": -1e25, "w": 1e9}),
        with_rows({"x": 30, "y": -30, "w": 4}),
    )
    answers = [rehearse("reg y x [aw=w], robust", rows, limits=WIDE) for rows in (huge, edge)]
    assert_frame_equal(*answers)


def test_a_huge_value_doesnt_stretch_private_bounds():
    rows = [with_rows({"x": value}) for value in (1e6, 1e25)]
    assert_frame_equal(*(rehearse("y ~ x", each, bounds="dp-adaptive") for each in rows))


@pytest.mark.parametrize("formula", ["y ~ x + d", "logit won x d", "poisson visits x d"])
def test_without_bounds_a_huge_value_may_spoil_the_release_but_raises_nothing(formula):
    wild = with_rows(*[{"x": 1e29, "y": -1e29, "visits": 1e29}] * 3)
    answer = rehearse(formula, wild, mechanism="mos", mos_fraction=1)
    assert answer.attrs["rows_used"] == len(wild)


def test_a_large_unit_counts_for_its_limit():
    rows = with_rows(*[{"person": -1, "y": 25.0}] * 3000)
    weights = np.where(rows["person"] == -1, 5 / 3000, 1)
    answer = rehearse("y ~ x + d", rows, unit="person", n=len(ROWS), **EXACT)
    estimates, _ = feols("y ~ x + d", rows.assign(w=weights), weights="w")
    np.testing.assert_allclose(answer["estimate"], estimates, atol=0.001)


@pytest.mark.parametrize(
    "term",
    [
        "job",
        'relevel(factor(job), ref = "clerk")',
        'factor(job, levels = c("nurse", "cook", "clerk"))',
        'factor(job, labels = c("a", "b", "c"))',
        'I(tolower(job) == "clerk")',
        'I(factor(job) == "clerk")',
    ],
)
def test_a_level_that_the_rows_lack_leaves_the_others_coding_alone(term, seen):
    for rows in (ROWS, ROWS[ROWS["job"] != "clerk"]):
        rehearse(f"y ~ x + {term}", rows, mechanism="watched", n=5000)
    np.testing.assert_array_equal(seen[0].columns[:, ROWS["job"] != "clerk"], seen[1].columns)


def test_a_release_with_nothing_to_fit_is_nan():
    for rows in (ROWS.assign(job="pilot"), ROWS[ROWS["job"] != "cook"], ROWS[:1]):
        answer = rehearse("y ~ x + job", rows, mechanism="mos", mos_fraction=0.5)
        assert list(answer.index) == ["Intercept", "x", "job[cook]", "job[nurse]"]
        assert answer.isna().all(axis=None)


def test_a_filter_sees_a_category_that_the_file_lacks():
    rows = ROWS.assign(job=ROWS["job"].replace("cook", "pilot"))
    answer = rehearse("y ~ x + d", rows, where='job != "nurse"', **EXACT)
    check(answer, *feols("y ~ x + d", rows[rows["job"] != "nurse"]))


@pytest.mark.parametrize(
    "retyped",
    [
        {"job": pd.CategoricalDtype(["nurse", "pilot", "cook", "clerk"]), "year": "category"},
        {"job": object, "year": float, "member": bool, "state": float, "x": object},
        {"year": str, "member": "boolean", "state": str, "x": str, "person": str},
        {"year": "Int16", "member": "category", "state": "category", "x": "Float64"},
    ],
)
def test_types_and_the_order_of_levels_and_columns_dont_matter(retyped):
    formula = "feols(y ~ x + job + factor(year) + member | state, cluster = ~person)"
    other = ROWS.astype(retyped).iloc[:, ::-1].set_index(ROWS.index[::-1] // 2)
    assert_frame_equal(rehearse(formula, other, **EXACT), rehearse(formula, **EXACT))


def test_the_plans_missing_codes_and_types_apply_to_the_rows():
    source = {"formula": "y ~ x + year", "missing": [-99], "types": {"year": "category"}}
    plan = dpplan.Plan.from_dict({"data": source})
    wild = with_rows({"x": -99}, {"year": -99}, {"y": "-99"})
    assert_frame_equal(*(dpplan.rehearse(plan, data=SYNTHETIC, rows=r) for r in (wild, ROWS)))


def test_groups_nest_whatever_the_rows_hold(seen):
    rng = np.random.default_rng(0)
    rows = ROWS.assign(firm=rng.integers(400, size=len(ROWS)))
    rehearse("reghdfe y x, a(firm) cl(firm)", rows, mechanism="watched", unit="person")
    rehearse("reghdfe y x, a(person) cl(firm)", rows, mechanism="watched")
    wider, same = seen
    first_firms = rows.groupby("person")["firm"].transform("first")
    np.testing.assert_array_equal(wider.groups, pd.factorize(first_firms)[0])
    np.testing.assert_array_equal(wider.units, rows["person"])
    assert wider.clusters is wider.groups and same.units is same.groups
    for each in seen:
        assert pd.Series(each.groups).groupby(each.nested).nunique().max() == 1
    assert same.nested.max() + 1 == len(rows.groupby(["firm", "person"]))


def test_new_levels_follow_the_planning_files(seen):
    rows = table(2, 1500, states=20)[::-1]
    rehearse("areg y x, a(state) cl(state)", rows, mechanism="watched")
    (levels,), known = seen[0].shared, rows["state"] < 12
    np.testing.assert_array_equal(levels[known], rows["state"][known])
    np.testing.assert_array_equal(levels[~known], 12 + pd.factorize(rows["state"][~known])[0])
    np.testing.assert_array_equal(seen[0].clusters, levels)


@pytest.mark.parametrize("mechanism", ["laplace", "newton"])
@pytest.mark.parametrize(
    ("command", "formula", "vcov"),
    [
        ("areg y x d, a(state) robust", "y ~ x + d | state", "hetero"),
        ("reg y x d, cl(state)", "y ~ x + d", {"CRV1": "state"}),
        ("reghdfe y x d, a(year) cl(state)", "y ~ x + d | year", {"CRV1": "state"}),
    ],
)
def test_levels_that_the_file_lacks_count_in_the_fit_and_its_freedom(
    mechanism, command, formula, vcov
):
    states = 500 if vcov == "hetero" else 40
    rows, data = table(2, 1500, states), table(1, 300, states=10)
    limits = {name: [rows[name].min(), rows[name].max()] for name in ("x", "d", "y")}
    answer = rehearse(command, rows, data=data, mechanism=mechanism, epsilon=1e6, limits=limits)
    assert answer.attrs["rows_used"] == len(rows)
    check(answer, *feols(formula, rows, vcov=vcov), se_within=0.02)
    multiplier = (answer["high"] - answer["estimate"]) / answer["se"]
    np.testing.assert_allclose(multiplier, stats.t.ppf(0.975, states - 1), rtol=0.01)


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian", "newton"])
def test_a_new_cluster_gets_noise_as_a_listed_one_does(mechanism):
    rows = table(2, 1500, states=40)
    found, stated = (
        rehearse("reg y x d, cl(state)", rows, mechanism=mechanism, **more)
        for more in ({}, {"clusters": 40})
    )
    assert_frame_equal(found, stated)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": ROWS.drop(columns=["x", "state"])}, 'rows has no column "x" and "state"'),
        ({"rows": ROWS[["y", "x", "x", "state"]]}, 'more than one column named "x"'),
        ({"rows": ROWS.to_numpy()}, "rows must be a pandas DataFrame"),
        ({"rows": ROWS[:0]}, "rows is empty"),
        ({"data": "synthetic.csv"}, "data must be a pandas DataFrame"),
        ({"seed": -1}, "seed"),
        ({"plan": dpplan.Plan.from_dict({"kind": "project"})}, 'kind = "regression"'),
        ({"plan": plan_of("areg y x, a(state)", mechanism="mos")}, "can't fit"),
        ({"plan": plan_of(), "data": None}, 'rows has no column "x1"'),
    ],
)
def test_bad_input_is_refused(changes, message):
    given = {"plan": plan_of("reg y x, cl(state)"), "data": SYNTHETIC, "rows": ROWS} | changes
    with pytest.raises(InputError, match=message):
        dpplan.rehearse(given.pop("plan"), **given)


def test_the_manuals_example_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
    (example,) = [
        each for each in re.findall(r"```python\n(.*?)```", manual, re.S) if "rehearse" in each
    ]
    (script := tmp_path / "example.py").write_text(example, encoding="utf-8")
    answer = runpy.run_path(str(script))["answer"].set_index("term")
    assert answer["low"]["x"] < 2 < answer["high"]["x"]
