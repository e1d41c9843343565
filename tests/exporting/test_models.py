"""Exported regressions give the file's coefficients in R."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.exporting.running import (
    assert_gives,
    estimates,
    needs_r,
    regression,
    run_in_r,
    script_of,
    truth_of,
)

pytestmark = needs_r

STEPS = """gen lwage = log(wage)
gen long_tenure = tenure > 8
replace educ = 12 if educ < 12 & region == 2
gen byte decade = age / 10
gen ratio = 1 / (wave - 1)
gen one = 1
gen kind = "young" if age < 40
replace kind = "old" if kind == "" & sector != "farm"
rename region area
drop if hours == 99
keep if tenure != 3 | sex == 1
drop flag
gen flag = cond(missing(sex), 0, sex - 1)"""

CASES = {
    "plain": ("log(wage) ~ educ + age + I(age^2)", {}),
    "factors": ("wage ~ region + sector + factor(wave) + sex + flag + zip", {}),
    "codes as a slope": ("reg wage region sex educ", {}),
    "letter case": ("WAGE ~ Educ + REGION", {"where": "AGE > 30"}),
    "references": ("wage ~ region + sector", {"references": {"region": "east", "sector": "shop"}}),
    "relevel": ('wage ~ relevel(region, ref = 2) + relevel(factor(wave), base = "last")', {}),
    "fixest's i()": ("feols(wage ~ i(wave, ref = 3) + educ)", {}),
    "stata's bases": ("reg wage ib5.region ib(freq).wave 2.sex", {}),
    "cells": ("reg wage i.sex#i.region c.educ#i.wave", {}),
    "r's cells": ("wage ~ sex:region", {}),
    "no base": ("reg wage ibn.region educ, noconstant", {}),
    "omitted level": ("reg wage i.wave o2.wave educ", {}),
    "no intercept": ("wage ~ 0 + sector + educ", {}),
    "collinear": ("reg wage i.half i.wave age educ year c.age#c.half", {}),
    "constant": ("wage ~ educ + sex + half", {"where": 'sex == "male" & half == 1'}),
    "high powers": ("wage ~ year + I(year^2) + I(year^3)", {}),
    "conditions": ("wage ~ (age > 40):educ + I(tenure > 5) * (sex == 2)", {}),
    "missing is large": ("reg wage educ if tenure > 5 & sex != 1", {}),
    "missing meets nothing": ("lm(wage ~ educ, subset = tenure > 5)", {"where": "sex != 1"}),
    "empty text": ("wage ~ educ + I(sector == '') + is.na(tenure, sex)", {}),
    "lists": ("wage ~ educ", {"where": 'region %in% c("south", 5) | inlist(sex, NA, 2)'}),
    "stated levels": ('wage ~ factor(wave, levels = c(3, 1, 7), labels = c("c", "a", "g"))', {}),
    "levels of fractions": ("wage ~ factor(wave / 10) + tolower(sector)", {}),
    "all but one": ("wage ~ . - firm - w - zip - half", {}),
    "missing codes": (
        "wage ~ region + hours",
        {"missing": [9], "column_missing": {"hours": [99]}},
    ),
    "missing labels": (
        "reg wage region hours i.sector",
        {"missing": ["refused", "don't know", "shop"]},
    ),
    "types": ("wage ~ wave + region + zip", {"types": {"wave": "category", "region": "number"}}),
    "aweight": ("reg wage educ i.region [aw = w]", {}),
    "pweight": ("reg wage educ [pw = 1/tenure], cluster(firm)", {"where": "tenure > 0"}),
    "fweight": ("reg wage educ i.sex [fw = copies]", {}),
    "logit": ("logit kids educ i.sex", {}),
    "logit of a factor": ("glm(sex ~ wage + sector, family = binomial)", {}),
    "weighted logit": ("logit union educ age [pw = w]", {}),
    "probit": ("probit union educ i.region [fw = copies]", {}),
    "poisson": ("poisson kids educ i.sex#c.age [pw = w]", {}),
    "poisson of amounts": ("poisson wage educ, robust", {}),
    "absorbed": ("areg wage educ half, absorb(wave)", {}),
    "two absorbed": ("reghdfe wage educ age [aw = w], absorb(region#wave half)", {}),
    "singletons": ("reghdfe wage educ if age < 20, absorb(region kids)", {}),
    "follow-ups": ("reg wage educ age\nlincom educ - age\ntest educ", {"unit": "year"}),
    "steps": ("reg lwage educ long_tenure i.decade ratio i.area i.kind flag", {"steps": STEPS}),
}


@pytest.fixture(scope="module")
def plans(folder):
    return {
        name: regression(formula, folder, file="people.dta", **data)
        for name, (formula, data) in CASES.items()
    }


@pytest.fixture(scope="module")
def scripts(plans):
    return {name: script_of(plan) for name, plan in plans.items()}


@pytest.fixture(scope="module")
def outputs(scripts, coded, labelled, tmp_path_factory):
    jobs = [(script, table) for script in scripts.values() for table in (coded, labelled)]
    found = run_in_r(jobs, tmp_path_factory.mktemp("r"))
    return dict(zip(scripts, zip(found[::2], found[1::2], strict=True), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_files_coefficients_from_codes_or_labels(name, plans, outputs):
    truth, rows = truth_of(plans[name])
    for output in outputs[name]:
        assert_gives(output, truth, rows, has_more="absorb" in CASES[name][0])
        assert not output.value.isna().any()
        assert not output.term.str.contains("identified").any()


def test_statsmodels_agrees_on_coefficients_and_errors(outputs, coded):
    repeated = coded.loc[coded.index.repeat(coded.copies)]
    weighted = coded[coded.w > 0]
    weights = weighted.w / weighted.w.mean()
    large = coded[~(coded.tenure <= 5) & (coded.sex != 1)]
    logit = smf.glm(
        "union ~ educ + age", weighted, family=sm.families.Binomial(), var_weights=weights
    )
    models = {
        "missing is large": smf.ols("wage ~ educ", large),
        "aweight": smf.wls("wage ~ educ + C(region)", weighted, weights=weighted.w),
        "fweight": smf.ols("wage ~ educ + C(sex)", repeated.reset_index()),
        "absorbed": smf.ols("wage ~ educ + C(wave)", coded),
        "weighted logit": logit,
    }
    for name, model in models.items():
        fit = model.fit()
        for statistic, wanted in (("estimate", fit.params), ("std.error", fit.bse)):
            found = list(estimates(outputs[name][0], statistic).values())
            assert np.sort(found) == pytest.approx(np.sort(wanted), rel=1e-4), name


def test_no_script_stops_on_a_small_subset(scripts, labelled, tmp_path):
    subsets = [labelled.sample(rows, random_state=rows) for rows in (0, 1, 3, 8, 25)]
    subsets.append(labelled[labelled.sex.isna() & (labelled.flag == "F")].assign(sector=""))
    outputs = run_in_r(
        [(script, each) for script in scripts.values() for each in subsets], tmp_path
    )
    assert [output for output in outputs if isinstance(output, str)] == []
    assert {int(output.n.max()) for output in outputs[:: len(subsets)]} == {0}
