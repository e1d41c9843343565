"""Each command's design and method give what pyfixest or statsmodels gives."""

import warnings

import numpy as np
import pyfixest
import pytest
import statsmodels.formula.api as smf

from dpplan.data.formula.design import build_design
from dpplan.data.formula.reading import method_of, read_model
from tests.formula.plain_fit import FAMILIES, check_same_fit, plain_fit

BY_FIRM, HETERO = {"vcov": {"CRV1": "firm"}}, {"vcov": "hetero"}
UNCORRECTED = {"k_adj": False, "G_adj": False}


def estimate_and_error(frame, text, term="x"):
    design = build_design(frame, text)
    beta, covariance = plain_fit(design)
    at = design.terms.index(term)
    return beta[at], np.sqrt(covariance[at, at])


@pytest.mark.parametrize(
    ("text", "formula", "settings"),
    [
        ("reg y x d, r", "y ~ x + d", HETERO),
        ("reg y x d [aw=w]", "y ~ x + d", {"weights": "w"}),
        ("reg y x d [pw=w], nocons", "y ~ x + d - 1", {"weights": "w", **HETERO}),
        ("reg y x d, cl(firm)", "y ~ x + d", BY_FIRM),
        ("areg y x, a(worker) r", "y ~ x | worker", {"fixef_rm": "none", **HETERO}),
        (
            "areg y x, a(worker) cluster(firm)",
            "y ~ x | worker",
            {"fixef_rm": "none", "ssc": {"k_fixef": "full"}, **BY_FIRM},
        ),
        (
            "xtset worker year\nxtreg y x, fe robust",
            "y ~ x | worker",
            {"fixef_rm": "none", "vcov": {"CRV1": "worker"}},
        ),
        ("reghdfe y x, a(worker year)", "y ~ x | worker + year", {}),
        ("reghdfe y x, a(worker year) cl(firm)", "y ~ x | worker + year", BY_FIRM),
        ("reghdfe y x [pw=w], a(firm#year)", "y ~ x | firm^year", {"weights": "w", **HETERO}),
        ("ivregress 2sls y x (d = z q), small", "y ~ x | d ~ z + q", {}),
        ("ivreg y x (d = z) [aw=w], r", "y ~ x | d ~ z", {"weights": "w", **HETERO}),
        ("ivreg2 y x (d = z), cl(firm)", "y ~ x | d ~ z", {"ssc": UNCORRECTED, **BY_FIRM}),
        ("ivreghdfe y x (d = z), a(worker) cl(firm)", "y ~ x | worker | d ~ z", BY_FIRM),
        ("xtivreg y x (d = z), fe i(worker)", "y ~ x | worker | d ~ z", {"fixef_rm": "none"}),
        ("ivreg(y ~ x + d | x + z + q)", "y ~ x | d ~ z + q", {}),
    ],
)
def test_linear_models_match_pyfixest(panel, text, formula, settings):
    settings = {"vcov": "iid", **settings, "ssc": pyfixest.ssc(**settings.get("ssc", {}))}
    with warnings.catch_warnings(action="ignore"):
        fit = pyfixest.feols(formula, panel, **settings)
    assert estimate_and_error(panel, text) == pytest.approx((fit.coef()["x"], fit.se()["x"]), 1e-5)


@pytest.mark.parametrize(
    ("text", "errors"),
    [("reg y x d, vce(hc2)", "HC2"), ("reg y x d, hc3", "HC3"), ("lm_robust(y ~ x + d)", "HC2")],
)
def test_errors_that_allow_for_leverage_match_statsmodels(panel, text, errors):
    fit = smf.ols("y ~ x + d", panel).fit(cov_type=errors)
    assert estimate_and_error(panel, text) == pytest.approx((fit.params["x"], fit.bse["x"]))


@pytest.mark.parametrize(
    ("text", "formula", "family", "errors"),
    [
        ("logit won x i.group", "won ~ x + C(group)", "logit", "nonrobust"),
        ("logistic won x, nocons", "won ~ x - 1", "logit", "nonrobust"),
        ("probit won x, vce(robust)", "won ~ x", "probit", "HC0"),
        ("poisson visits x, irr r", "visits ~ x", "poisson", "HC0"),
        ("glm won x, f(bin) l(probit)", "won ~ x", "probit", "nonrobust"),
        ("glm(visits ~ x, poisson, d)", "visits ~ x", "poisson", "nonrobust"),
    ],
)
def test_other_families_match_statsmodels(panel, text, formula, family, errors):
    fit = smf.glm(formula, panel, family=FAMILIES[family]).fit(method="newton", cov_type=errors)
    by_units = np.sqrt(len(panel) / (len(panel) - 1)) if errors == "HC0" else 1
    expected = fit.params["x"], fit.bse["x"] * by_units
    assert estimate_and_error(panel, text) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    "spellings",
    [
        [
            *(f"reg y x, {each}" for each in ("r", "robust", "vce(r)", "vce (robust) noheader")),
            "reghdfe y x, noabsorb vce(robust)",
            "xtset worker year\nreg y x, ro",
            'fixest::feols(y ~ x, d, "HC1")',
            'summary(feols(y ~ x, d), se = "hetero")',
            'lm_robust(y ~ x, data = d, se_type = "stata")',
        ],
        [
            "reg y x [pw=w] if d > 0",
            "reg y x if d > 0 [pweight = w]",
            "reg y x if d>0[aweights=w], robust",
            "reg y x [w=w] if d > 0, r",
            'feols(y ~ x, weights = ~w, subset = ~d > 0, vcov = "hetero")',
            'lm_robust(y ~ x, d, w, d > 0, se_type = "HC1")',
        ],
        [
            *(f"reg y x, {each}" for each in ("cl(fi)", "vce(cl firm)", "robust cluster(firm)")),
            *(f"feols(y ~ x, {each})" for each in ("vcov = ~firm", 'cluster = "firm"')),
            *(f"feols(y ~ x, {each})" for each in ("d, cluster ~ firm", "cluster = d$firm")),
        ],
        [
            "reghdfe y x, absorb(i.worker fe=i.group#i.year, savefe)vce(cluster worker)",
            'feols(y ~ x | factor(worker) + group^year, vcov = "cluster")',
            "feols(y ~ 0 + x | worker + group^year, cluster = ~worker)",
        ],
        [
            "xtreg y x, fe i(worker)",
            "tsset worker year, yearly\nqui xtreg y x, fe",
            "xtset firm\n. xtset worker\n. xtreg y x, fe vce(conventional)",
            "reg y x, absorb(worker)",
            "reghdfe y x, a(worker) keepsingletons",
            'lm_robust(y ~ x, fixed_effects = ~worker, se_type = "classical")',
        ],
        [
            "ivregress 2sls y (d = z q) x, small first",
            "ivreg2 y x (d=z q x), small",
            "y ~ x | d ~ z + q",
            "AER::ivreg(y ~ x + d | . - d + z + q, data = a)",
            "ivreg(y ~ x | d | z + q)",
            'iv_robust(y ~ d + x | z + q + x, se_type = "classical")',
        ],
        [
            "logit won x, or nolog",
            "glm won x, family(binomial) eform",
            *(
                f"glm(won ~ x, family = {each})"
                for each in ("binomial", '"binomial"', "binomial()")
            ),
            'glm(factor(won) ~ x, binomial(link = "logit"), d)',
        ],
        ["reghdfe y ib2003.year i.group, a(firm)", "y ~ i(year, ref = 2003) + i(group) | firm"],
        ["prob won x", "glm(won ~ x, binomial(probit))", 'feglm(won ~ x, d, "probit")'],
        [
            "y ~ x",
            "glm(y ~ x)",
            "glm y x",
            "ivreg y x",
            "lm(y ~ x, weights = NULL)",
            "y ~ 0 + x + 1",
        ],
        [
            "reg y ibn.group x, noconstant",
            *(f"y ~ {each}" for each in ("0 + factor(group) + x", "factor(group) + x - 1")),
            "y ~ -1 + factor(group) + x",
        ],
    ],
    ids=lambda spellings: spellings[0],
)
def test_spellings_of_one_fit(panel, spellings):
    design = build_design(panel, spellings[0])
    for text in spellings:
        check_same_fit(design, build_design(panel, text))
        check_same_fit(design, build_design(panel, read_model(text, panel).call))
        assert method_of(text) == (design.method.family, bool(design.method.endogenous))


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("0 + x + sex + job", "x sex[f] sex[m] job[driver] job[nurse]"),
        (
            "0 + sex * job",
            "sex[f] sex[m] job[driver] job[nurse] sex[m]:job[driver] sex[m]:job[nurse]",
        ),
        ("0 + x:job + sex", "x:job[clerk] x:job[driver] x:job[nurse] sex[f] sex[m]"),
        ("0 + x + x:sex", "x x:sex[f]"),
    ],
)
def test_without_an_intercept_r_keeps_every_level_of_the_first_factor(people, formula, terms):
    assert build_design(people, f"wage ~ {formula}").terms == tuple(terms.split())


def test_without_an_intercept_stata_keeps_its_base_levels(people):
    design = build_design(people, "reg wage i.sex x, nocons")
    assert design.terms == ("sex[m]", "x")
    assert design.column_names == ("Intercept", "sex[m]", "x", "wage")
    assert (design.rows[:, 0] == 1).all()


def test_collinearity_is_judged_without_the_intercept_where_there_is_none(people):
    assert build_design(people, "wage ~ 0 + x + I(x + 1)").terms == ("x", "I(x + 1)")
    assert build_design(people, "wage ~ 0 + x + I(2 * x)").dropped == ("I(2 * x)",)
