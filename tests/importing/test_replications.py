"""Whole do-files, against the same steps written in pandas and fitted by statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import dpplan

TIDY = """\
/* Returns to schooling
   /* an older note */ reg wage age
*/
version 15
clear all
set more off
capture log close
global root "C:/Users/josé/paper"
log using "$root/log.txt", replace
use "${root}/data/workers.dta", clear   // the extract

* Sample ///
  drop if female
keep if inrange(age, 20, 64)
drop if missing(educ)
generate lwage = ln(wage)
generate exper = age - educ - 6
replace exper = 0 if exper < 0
generate byte college = educ >= 16
label variable college "Has a degree; or more // really"
egen meanwage = mean(wage), by(state)

global controls exper c.exper#c.exper ///
    i.region
eststo base: quietly regress lwage educ $controls, vce(robust)
lincom educ + exper
nlcom _b[educ] / _b[exper]
test nothing
regress lwage college $controls if female == 1 [aw = wt]
estimates store women
preserve
    keep if state == "TX"
    logit union college exper
restore
xtset id year
xtreg lwage union i.year, fe
esttab using "$root/t1.tex", replace
"""

OLD_STYLE = (
    "#delimit ;\r\nclear;\r\nset mem 200m;\r\n* the 6\" file's variables\r\n  are these;\r\n"
    "u workers;\r\ng\tlw=log(wag);g old=ag>65;\r\n"
    "recode hours -9=. 20 30=1 40/max=2;\r\ntab reg, g(r);\r\nren fem woman;\r\n"
    'loc rhs "old\r\n\twoman";\r\n'
    "qui reg lw edu `rhs'\r\n\tr2-r3\t/* north is the base */\r\n\tif hours<., r;\r\n"
    "foreach v of var x* {;\r\n\txi: reg lw `v' i.hours, cl(id);\r\n};\r\n"
    "#delimit cr\r\nreg lw old // año\r\n"
)

LOOPS = """\
local outcomes wage hours
local floors "0.5 25"
local robust 1
mvdecode hours, mv(-9)
egen index = rowmean(x1-x3)
local i = 0
foreach y of local outcomes {
    local floor : word `++i' of `floors'
    tempvar above
    gen `above' = `y' > `floor' if `y' != .
    forvalues t = 2002(2)2004 {
        capture drop post
        gen post = year >= `t'
        if "`y'" == "wage" & `robust' {
            local extra index
        }
        else if `t' == 2002 local extra age
        else {
            local extra
        }
        quietly {
            eststo m`i'_`=`t' - 2000': reg `above' post `extra'
        }
    }
}
exit
reg wage age
"""


@pytest.fixture
def truth(workers):
    def estimates(item):
        assert item.plan, item.not_planned
        plan = item.plan.with_changes({"simulation.runs": 20})
        return dpplan.simulate(plan, data=workers).summary.set_index("term")["truth"]

    return estimates


@pytest.fixture
def least_squares(design_of):
    def estimates(item):
        rows = design_of(item).rows
        return np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]

    return estimates


def test_a_tidy_file(read, numbers, truth):
    project = read(TIDY)
    base, women, texas, panel = project.items
    d = numbers[numbers.age.between(20, 64) & numbers.educ.notna()].copy()
    d["lwage"] = np.log(d.wage.where(d.wage > 0))
    d["exper"] = (d.age - d.educ - 6).clip(lower=0)
    d["college"] = (d.educ >= 16) * 1

    fit = smf.ols("lwage ~ educ + exper + I(exper**2) + C(region)", d).fit().params
    found = truth(base)
    assert found["educ"] == pytest.approx(fit["educ"])
    assert found["region[south]"] == pytest.approx(fit["C(region)[T.5.0]"])
    assert found["educ + exper"] == pytest.approx(fit["educ"] + fit["exper"])
    w = d[d.female == 1]
    fit = smf.wls("lwage ~ college + exper + I(exper**2) + C(region)", w, weights=w.wt).fit()
    assert truth(women)["college"] == pytest.approx(fit.params["college"])
    fit = smf.logit("union ~ college + exper", d[d.state == "TX"]).fit(disp=0)
    assert truth(texas)["college"] == pytest.approx(fit.params["college"], rel=1e-5)
    fit = smf.ols("lwage ~ union + C(year) + C(id)", d[d.lwage.notna()]).fit()
    assert truth(panel)["union"] == pytest.approx(fit.params["union"])


def test_items_are_named_and_hold_only_their_own_steps(read):
    project = read(TIDY)
    assert [(item.name, item.line, item.plan.focus) for item in project.items] == [
        ("base", 25, ("educ",)),
        ("women", 29, ("college",)),
        ("logit union on college (line 33)", 33, ("college",)),
        ("xtreg lwage on union (line 36)", 36, ("union",)),
    ]
    assert "exper c.exper#c.exper i.region if female" in project.items[1].command
    data = project.items[3].plan.data
    assert data.file == "synthetic.dta"
    assert data.formula == "xtset id year\nxtreg lwage union i.year, fe"
    assert data.steps.splitlines() == [
        "keep if inrange(age, 20, 64)",
        "drop if missing(educ)",
        "generate lwage = ln(wage)",
    ]
    assert project.do_file.name == "main.do"
    lines = [each.line for each in project.do_file.passed_over]
    assert lines == [4, 5, 6, 7, 9, 10, 20, 21, 27, 28, 37]


def test_an_old_windows_file_with_semicolons(read, numbers, least_squares):
    items = read(OLD_STYLE.encode("cp1252")).items
    d = numbers.assign(
        lw=np.log(numbers.wage.where(numbers.wage > 0)),
        old=(numbers.age.fillna(np.inf) > 65) * 1,
        hours=numbers.hours.map({20: 1, 30: 1, 40: 2, 50: 2}),
        east=(numbers.region == 2) * 1,
        south=(numbers.region == 5) * 1,
    )
    fits = [
        smf.ols("lw ~ educ + old + female + east + south", d[d.hours.notna()]),
        *(smf.ols(f"lw ~ x{k} + hours", d.assign(hours=d.hours - 1)) for k in (1, 2, 3)),
        smf.ols("lw ~ old", d),
    ]
    assert [item.line for item in items] == [13, 17, 17, 17, 20]
    for item, model in zip(items, fits, strict=True):
        np.testing.assert_allclose(least_squares(item), model.fit().params)


def test_loops_and_branches(read, numbers, least_squares):
    items = read(LOOPS).items
    assert [item.name for item in items] == ["m1_2", "m1_4", "m2_2", "m2_4"]
    d = numbers.assign(
        hours=numbers.hours.replace(-9, np.nan), index=numbers[["x1", "x2", "x3"]].mean(axis=1)
    )
    cases = [("wage", 0.5, 2002, "+ index"), ("wage", 0.5, 2004, "+ index")]
    cases += [("hours", 25, 2002, "+ age"), ("hours", 25, 2004, "")]
    for item, (outcome, floor, year, extra) in zip(items, cases, strict=True):
        rows = d[d[outcome].notna()]
        rows = rows.assign(above=(rows[outcome] > floor) * 1, post=(rows.year >= year) * 1)
        fit = smf.ols(f"above ~ post {extra}", rows).fit()
        np.testing.assert_allclose(least_squares(item), fit.params)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_encoding_and_line_ending_gives_the_same_project(read, encoding, ending):
    assert read(TIDY.replace("\n", ending).encode(encoding)) == read(TIDY)


def test_the_key_coefficient(read):
    text = "ivregress 2sls wage age (educ = x1)\nreg wage i.region age\nareg wage age, a(id)"
    assert [item.plan.focus for item in read(text).items] == [
        ("educ",),
        ("region[east]",),
        ("age",),
    ]


def shorthand_cases(d):
    x, region = d[["x1", "x2", "age"]], d.region
    gaps = d[["x2", "age"]]
    yield "egen z = rowtotal(x1 x2 age)", x.sum(axis=1)
    yield "egen z = rowtotal(x2 age), missing", gaps.sum(axis=1, min_count=1)
    yield "egen z = rmean(x2 age) if female", gaps.mean(axis=1).where(d.female == 1)
    yield "egen z = rowmax(x1 x2)", d[["x1", "x2"]].max(axis=1)
    yield "egen z = rowmin(x2 age)", gaps.min(axis=1)
    yield "egen z = rowmiss(x1 x2 age)", x.isna().sum(axis=1)
    yield "egen z = rownonmiss(x1 x2 age)", x.count(axis=1)
    yield 'recode region (1 = 2 "a b") (2 = 1 c), gen(z)', region.replace({1: 2, 2: 1})
    bands = pd.cut(d.age, [0, 30, 50, 99], labels=False)
    yield "recode age (min/30 = 0) (30/50 = 1) (nonmiss = 2), g(z)", bands
    yield "recode age (min/30 = 0) (missing = 7) (else = 1), g(z)", bands.clip(upper=1).fillna(7)
    yield "recode age (. = 0) if union, g(z)", d.age.fillna(0).where(d.union == 1)
    yield "recode age (. = 0) if union, g(z) copyrest", d.age.fillna(0).where(d.union == 1, d.age)
    yield "rename hours z\nmvdecode _all, mv(-10/-8 \\ 50 = .a)", d.hours.replace([-9, 50], np.nan)
    yield "tab state, gen(s)\nrename s2 z", (d.state == "NY") * 1
    yield "tab region if region > 1, gen(r)\ngen z = r1", (region == 2).where(region > 1)
    yield (
        'gen s = state\nreplace s = `"NY"\' if union\ngen z = s == "NY"',
        (d.state == "NY") | (d.union == 1),
    )
    yield "scalar k = -2\ngen z = x1 * k^2 + scalar(k)", d.x1 * 4 - 2
    used = d[["wage", "age"]].notna().all(axis=1) & (d.female == 1)
    yield "reg wage age if female\nreplace age = 0\ngen z = e(sample)", used
    yield "reg wage age [aw = female]\ngen z = e(sample)", used
    yield "rename (x1 x2) (a b)\nrename x* q*\nrename q3, upper\ngen z = a + Q3", d.x1 + d.x3


def test_shorthands_give_the_columns_that_pandas_gives(read, numbers, design_of):
    for lines, expected in shorthand_cases(numbers):
        design = design_of(read(f"{lines}\nreg z wt").items[-1])
        expected = expected.astype(float).dropna()
        np.testing.assert_allclose(design.rows[:, -1], expected, err_msg=lines)
