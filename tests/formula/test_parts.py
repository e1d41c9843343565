"""A design's weights, groups and instruments, and what is refused among them."""

import re

import numpy as np
import pandas as pd
import pytest

from dpplan.data.formula.design import build_design
from dpplan.data.formula.reading import (
    columns_needed,
    confidence_of,
    method_of,
    read_model,
    with_errors,
)
from dpplan.support.errors import InputError


def test_rows_without_a_weight_or_a_group_are_left_out(panel):
    frame = panel.assign(
        w=panel.w.mask(panel.index < 2).mask(panel.index == 2, 0),
        firm=panel.firm.map("f{}".format).mask(panel.index == 3),
        year=pd.to_datetime(panel.year.astype(str), format="%Y").mask(panel.index == 4),
    )
    design = build_design(frame, "reghdfe y x [aw=w], a(worker year) cl(firm)", unit="WORKER")
    assert design.rows_line.endswith(
        "4 as incomplete, 1 for a weight of 0 and 4 as alone in an absorbed level."
    )
    used = panel[5:].groupby("worker").filter(lambda rows: len(rows) > 1)
    assert np.array_equal(design.weights, used.w)
    assert np.array_equal(design.rows[:, 1], used.x)
    for each in (*design.absorbed, design.cluster, design.unit):
        assert np.array_equal(each.codes, pd.factorize(used[each.name])[0])
    assert set(design.columns_used) == {"y", "x", "w", "worker", "year", "firm"}


def test_leaving_out_a_singleton_can_make_another(panel):
    frame = panel[:12].assign(a=[0, 1, 1, 2, *[3, 4] * 4], b=[0, 0, 1, 1, *[2, 2, 3, 3] * 2])
    assert build_design(frame, "y ~ x | a + b").singleton_rows == 4


def test_frequency_weights_repeat_rows(panel):
    frame = panel.assign(copies=panel.copies.mask(panel.index == 0, 0))
    text = "reghdfe y x i.group {}, a(worker) cl(firm)"
    design = build_design(frame, text.format("[fw=copies]"), unit="worker")
    repeated = build_design(
        frame.loc[frame.index.repeat(frame.copies)], text.format(""), unit="worker"
    )
    assert design.weights is None
    assert np.array_equal(design.rows, repeated.rows)
    assert np.array_equal(design.unit.codes, repeated.unit.codes)
    assert len(design.kept) == len(frame)
    assert "repeated by their frequency weights" in design.rows_line
    assert "copies" not in design.sources


@pytest.mark.parametrize(
    ("command", "kind"), [("reg", "analytic"), ("logit", "frequency"), ("reghdfe", "frequency")]
)
def test_a_weight_of_no_stated_kind_is_the_commands_own(panel, command, kind):
    design = build_design(panel, f"{command} won x [weight=copies]")
    assert (design.weights is None) == (kind == "frequency")
    assert f"taken as {kind} weights" in design.notes[0]


def test_a_weight_takes_limits(panel):
    plain, inverse = (build_design(panel, f"reg y x [pw={each}]") for each in ("w", "1/w"))
    assert plain.weight_sources == inverse.weight_sources == ("w",)
    weights, largest = plain.weights_within({"w": (0, 2)})
    assert (np.array_equal(weights, panel.w.clip(0, 2)), largest) == (True, 2)
    assert plain.weights_within({})[1] == panel.w.max()
    weights, largest = inverse.weights_within({"w": (0.8, 9)})
    assert (np.allclose(weights, 1 / panel.w.clip(0.8)), largest) == (True, 1.25)
    assert inverse.weights_with(np.array([0, 1]), {"w": np.array([4.0, 5.0])}) == pytest.approx(
        [0.25, 0.2]
    )
    assert not inverse.is_bounded_by({"w": (0, 2)}, "w")
    with pytest.raises(InputError, match="no finite bound"):
        inverse.weights_within({"w": (0, 2)})
    with pytest.raises(InputError, match="0 or less"):
        design = build_design(panel.assign(all=panel.w + 0.1), "lm(y ~ x, weights = all - w)")
        design.weights_within({"all": (0, 2)})


def test_a_constant_weight_can_be_given_its_own_range(panel):
    design = build_design(panel.assign(w=2), "reg y x [aw=w]")
    assert design.weights_within(design.limits_in_force({}))[1] == 2


def test_instruments_follow_the_predictors_and_take_limits(panel):
    design = build_design(panel, "ivregress 2sls y x (d = z i.group)")
    assert design.terms == ("Intercept", "d", "x")
    assert design.column_names[3:] == ("z", "group[2]", "group[3]", "y")
    assert (design.method.endogenous, design.method.instruments) == ((1,), (3, 4, 5))
    rows, _, upper = design.clipped({"z": (-1, 1)})
    assert rows[:, 3].max() == upper[3] == 1


def test_instruments_may_add_up_to_a_sum_of_endogenous_predictors(panel):
    frame = panel.assign(age=panel.d + panel.x + 6)
    assert build_design(frame, "ivreg2 y (d x = z age)").dropped == ()


def test_what_absorbed_effects_explain_is_left_out(panel):
    frame = panel.assign(age=panel.year - panel.worker, shifted=panel.x + panel.firm)
    design = build_design(frame, "reghdfe y x firm age shifted, a(worker year)")
    assert design.terms == ("x",)
    assert design.notes[:2] == (
        '"firm" and "age" are collinear with the absorbed effects, and are left out.',
        '"shifted" is collinear with "x", and is left out.',
    )


def test_stata_counts_any_number_but_zero_as_a_success(panel):
    design = build_design(panel, "logit visits x")
    assert np.array_equal(design.rows[:, -1], panel.visits != 0)
    assert design.notes == ('As in Stata, the outcome is 1 wherever "visits" is not 0.',)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("logistic won x", "not their exponentials"),
        ("poisson visits x, irr", "not their exponentials"),
        ("xtreg y x, fe i(worker) cl(year)", "spans several clusters"),
        ("xtreg y x [aw=w], fe i(worker)", "the weight varies"),
    ],
)
def test_notes(panel, text, note):
    (found,) = build_design(panel, text).notes
    assert note in found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rdrobust y x, c(0)", "local linear regression"),
        ("rdrobust(d$y, d$x)", "local linear regression"),
        ("xtset worker\nxtreg y x", "Random effects"),
        ("xtreg y x, re i(worker)", "Random effects"),
        ("mixed y x || worker:", "Random effects"),
        ("lme4::lmer(y ~ x + (1 | worker))", "Random effects"),
        ("xtreg y x, fe", "xtset id year"),
        ("tsset year\nxtreg y x, fe", "xtset id year"),
        ("xtset worker\nxtreg y L.x, fe", "Lags"),
        ("feols(y ~ l(x, 1) | worker)", "Lags"),
        ("qreg y x", "Quantile"),
        ("ologit group x", "Ordered and multinomial"),
        ("tobit y x, ll(0)", "Censored"),
        ("nbreg visits x", "Negative binomial"),
        ("glm(visits ~ x, family = quasipoisson)", "quasi-likelihood"),
        ("glm(won ~ x, binomial(link = 'cloglog'))", "The families are"),
        ("glm y x, family(gamma)", "The families are"),
        ("glm y x, link(log)", "The families are"),
        ("ivregress liml y (d = z)", "LIML"),
        ("ivreg2 y (d = z), gmm2s", "GMM"),
        ("ivregress y (d = z)", "ivregress 2sls"),
        ("reg y (d = z)", "takes no instruments"),
        ("reghdfe y x, a(firm) cl(firm year)", "Two-way"),
        ("feols(y ~ x, cluster = ~firm + year)", "Two-way"),
        ("reghdfe y x, a(firm year group)", "At most two"),
        ("y ~ x | firm + year + group", "At most two"),
        ("reghdfe y x, a(firm##c.year)", "Slopes that vary"),
        ("feols(y ~ x | firm[year])", "Slopes that vary"),
        ("fepois(visits ~ x | firm)", "Absorbed effects in logit"),
        ("logit won x, absorb(firm)", "Absorbed effects in logit"),
        ("probit won (d = z)", "Instruments in logit"),
        ("feglm(won ~ x | d ~ z, family = 'logit')", "Instruments in logit"),
        ("poisson visits x, exposure(w)", "offset or exposure"),
        ("glm(visits ~ x + offset(log(w)), poisson)", "offset or exposure"),
        ("svy: reg y x", "Survey designs"),
        ("svyset firm [pw=w]\nsvy: reg y x", "Survey designs"),
        ("bootstrap, reps(50): reg y x", "Bootstrap"),
        ("reg y x, vce(bootstrap)", "Bootstrap"),
        ("feols(y ~ x, vcov = 'NW')", "correlation over time"),
        ("feols(y ~ x, split = ~group)", "one group at a time"),
        ("feols(y ~ i(year, member, ref = 2003) | firm)", "a slope in each year"),
        ("m <- feols(y ~ x)\nsummary(m, cluster = ~firm)", "in the call that fits"),
        ("lm(y ~ x | firm)", "feols()"),
        ("lm(y ~ x, cluster = ~firm)", "feols()"),
        ("summary(lm(y ~ x), vcov = sandwich)", "in the call that fits"),
        ("lm_robust(y ~ x, se_type = 'CR2')", "Without clusters"),
        ("feols(y ~ x, vcov = 'hetero', cluster = ~firm)", "in two ways"),
        ("reg y x, vce(ols) robust", "two kinds"),
        ("logit won x, vce(hc3)", "vce(robust)"),
        ("areg y x", "absorb(id)"),
        ("areg y x, a(firm) nocons", "hold the constant"),
        ("reg y x, robust [pw=w]", "not supported"),
        ("reg y x [iw=w]", "Importance weights"),
        ("logit won x [aw=w]", "takes no aweights"),
        ("reg y x [pw=w] [aw=w]", "once"),
        ("reg y x [aw=2]", "names no column"),
        ("reg y x [pw=x]", "is negative in"),
        ("reg y x [aw=0*w]", "0 in every row"),
        ("reg y x [fw=w]", "not a whole number"),
        ("reg y x [fw=copies*1e6]", "Write aweight"),
        ("ivreg2 y (d x = z)", "unidentified"),
        ("ivreghdfe y (d = firm), a(worker)", 'unidentified: it has no instruments for "d", once'),
        ("ivreg(y ~ d + x | x + I(2 * x))", "unidentified"),
        ("ivreg(y ~ x | x + z)", "no endogenous predictor"),
        ("ivreghdfe y x (firm = z), a(worker)", "No endogenous predictor is left"),
        ("ivreg2 y d (d = z)", "both as endogenous and as exogenous"),
        ("ivreg(y ~ 0 + d | z)", "only one side"),
        ("glm(visits ~ x, binomial)", "must be 0 or 1"),
        ("poisson y x", "can't be negative"),
        ("areg firm x, a(worker)", 'fitted perfectly by "worker"'),
        ("areg y firm, a(worker)", "no predictor is left"),
        ("y ~ x | w", "alone in their level"),
        ("y ~ x | wroker", 'Did you mean "worker"'),
        ("y ~ 0 + x + I(w^0)", "stands for the intercept"),
    ],
)
def test_refusals_name_the_cause(panel, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build_design(panel, text)


def test_a_unit_must_be_known_in_every_row_used(panel):
    frame = panel.assign(worker=panel.worker.mask(panel.index == 0))
    with pytest.raises(InputError, match=re.escape("Add the filter !is.na(worker)")):
        build_design(frame, "y ~ x", unit="worker")
    assert build_design(frame, "y ~ x", "!is.na(worker)", unit="worker").unit.count == 73
    with pytest.raises(InputError, match="privacy unit must be a column"):
        build_design(frame, "y ~ x", unit="person")


def test_what_is_read_without_a_table(panel):
    text = "xtset worker year\nxtivreg y x (d = z), fe vce(cl fi) l(90)\ntest x"
    assert columns_needed(text, "", list(panel), "Group") == [*"yxdz", "worker", "firm", "group"]
    assert (confidence_of(text), method_of(text)) == (0.9, ("linear", True))
    assert method_of("logit y x, nonsense") == method_of("glm(") == ("linear", False)


@pytest.mark.parametrize(
    ("text", "cluster", "expected"),
    [
        ("reg y x if d > 0, l(90) // main", None, "reg y x if d > 0, l(90) vce(robust)"),
        ("qui reg y x [pw=w], r\ntest x", "FIRM", "qui reg y x [pw=w], vce(cluster firm)\ntest x"),
        (
            "xtset worker\nxtreg y x, cl(worker) fe",
            "firm",
            "xtset worker\nxtreg y x, fe vce(cluster firm)",
        ),
        ("ivreg2 y (d = z), robust", "firm", "ivreg2 y (d = z), cluster(firm)"),
        ("y ~ x", None, 'feols(y ~ x, vcov = "hetero")'),
        ("lm_robust(y ~ x)", "firm", "lm_robust(y ~ x, clusters = firm)"),
        ("glm(won ~ x, binomial)", "firm", "feglm(won ~ x, family = binomial, cluster = ~firm)"),
        ("reg y x", "the firm", "feols(y ~ x, cluster = ~`the firm`)"),
    ],
)
def test_other_errors_in_the_users_own_language(panel, text, cluster, expected):
    assert with_errors(text, panel.assign(**{"the firm": panel.firm}), cluster) == expected


def test_only_plain_least_squares_has_a_bare_formula(panel):
    assert read_model("reg y x if d > 0", panel).formula == "y ~ x"
    for text in ("reg y x, r", "y ~ 0 + x", "y ~ x | firm", "logit won x", "reg y x\ntest x"):
        assert read_model(text, panel).formula is None


def test_a_pattern_is_spelt_out_with_the_rest_of_its_command(panel):
    spelt = build_design(panel, "ivreg y x (d = z-q ib(last).group) [aw=w]").spelt_out
    assert spelt == 'feols(y ~ x | d ~ z + q + relevel(factor(group), ref = "3"), weights = ~w)'
