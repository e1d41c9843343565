"""Coefficients and standard errors on real tables, as `simulate` reports them."""

import warnings
from math import sqrt

import pyfixest
import pytest
import statsmodels.formula.api as smf

from tests.models.plans import on_file, real

IN_A_VILLAGE = "got any distvct if villnum < ."
CASTLE = "feols(l_homicide ~ post | sid + year, cluster = ~sid)"
# The figures come from pyfixest and statsmodels. Three are rescaled to the typed correction.
FIGURES = [
    (
        "castle",
        "xtset sid year\nxtreg l_homicide post i.year [aweight=popwt], fe vce(cluster sid)",
        ("post", 0.0755332, 0.033194),
    ),
    # fixest counts the 11 years as terms, and the figure only `post` and an intercept.
    ("castle", CASTLE, ("post", 0.0693984, 0.055348 * sqrt((550 - 2) / (550 - 12)))),
    ("castle", "reg l_homicide post unemployrt [pw=popwt]", ("post", 0.179992, 0.036853)),
    (
        "close_college",
        "ivregress 2sls lwage (educ = nearc4) exper black south married smsa",
        ("educ", 0.124164, 0.049956 * sqrt((3003 - 7) / 3003)),  # it divides by n
    ),
    (
        "close_college",
        "ivregress 2sls lwage (educ = nearc4) exper black south married smsa, small",
        ("educ", 0.124164, 0.049956),
    ),
    ("thornton_hiv", "reg got any distvct, cluster(villnum)", ("any", 0.454105, 0.02213)),
    ("thornton_hiv", f"logit {IN_A_VILLAGE}", ("any", 2.02915, 0.10051)),
    (
        "thornton_hiv",
        f"probit {IN_A_VILLAGE}, robust",
        ("any", 1.24084, 0.060227 * sqrt(2830 / 2829)),  # Stata's factor of n/(n − 1)
    ),
    (
        "thornton_hiv",
        f"logit {IN_A_VILLAGE}\nmargins, dydx(distvct)",
        ("dydx(distvct)", -0.0288158, 0.0060655),
    ),
    (
        "restaurant_inspections",
        "poisson NumberofLocations inspection_score Weekend, robust",
        ("inspection_score", -0.0457398, 0.00089943),
    ),
]


@pytest.mark.parametrize(("table", "command", "expected"), FIGURES)
def test_each_figure_matches_to_its_last_digit(table, command, expected):
    term, estimate, se = expected
    found = on_file(real(table), command).loc[term]
    assert found["truth"] == pytest.approx(estimate, rel=5e-6)
    assert found["file_se"] == pytest.approx(se, rel=5e-5)


def test_fixest_counts_the_effects_that_no_cluster_holds():
    with warnings.catch_warnings(action="ignore"):
        fit = pyfixest.feols("l_homicide ~ post | sid + year", real("castle"), {"CRV1": "sid"})
    se = on_file(real("castle"), CASTLE).loc["post", "file_se"]
    assert se == pytest.approx(fit.se()["post"], rel=1e-6)


@pytest.mark.parametrize(
    ("command", "formula", "errors", "term"),
    [
        (
            "log(re78) ~ educ + age + I(age^2) + factor(black)",
            "log_re78 ~ educ + age + I(age**2) + C(black)",
            "nonrobust",
            "educ",
        ),
        ("reg re78 educ age, robust", "re78 ~ educ + age", "HC1", "educ"),
        ("areg re78 educ age, absorb(group)", "re78 ~ educ + age + C(group)", "nonrobust", "educ"),
        ("reg re78 educ age\nlincom educ - age", "re78 ~ educ + age", "nonrobust", "educ - age"),
    ],
)
def test_earnings_equations_match_statsmodels(command, formula, errors, term):
    table = real("cps_mixtape").drop(columns="data_id").astype(float).query("re78 > 0")
    table = table.eval("group = marr + 2 * hisp").eval("log_re78 = log(re78)")
    expected = smf.ols(formula, table).fit(cov_type=errors).t_test(term)
    found = on_file(table, command).loc[term]
    assert list(found) == pytest.approx([expected.effect.item(), expected.sd.item()], rel=1e-8)
