"""Columns that number or label groups, and the coefficient that a model is run for."""

import numpy as np
import pytest
import statsmodels.formula.api as smf


def coefficients(design):
    fit = np.linalg.lstsq(design.rows[:, :-1], design.rows[:, -1])[0]
    return dict(zip(design.terms, fit, strict=True))


def test_an_encoded_factor_has_statas_base_and_outlives_its_source(read, design_of, workers):
    table = workers.assign(state=workers.state.replace("CA", "ca"))  # which Stata sorts last
    lines = "encode state if union, gen(s)\ndrop state\nrename s state\nreg wage educ i.state"
    (item,) = read(lines, table).items
    fit = smf.ols("wage ~ educ + state", table[table.union == 1].astype({"state": object})).fit()
    found = coefficients(design_of(item, table))
    assert found["state[TX]"] == pytest.approx(fit.params["state[T.TX]"])
    assert found["state[ca]"] == pytest.approx(fit.params["state[T.ca]"])


@pytest.mark.parametrize(
    ("lines", "formula"),
    [
        ("egen g = group(state year)\nreg wage age, cl(g)", "reg wage age, cl(state#year)"),
        (
            "encode state, g(s)\negen g = group(s year), label\nareg wage age, a(g) vce(cl s)",
            "areg wage age, a(s#year) vce(cl s)",
        ),
        (
            "egen g = group(id)\nxtset g year\nxtreg wage age, fe",
            "xtset g year\nxtreg wage age, fe",
        ),
        ("encode state, gen(s)\nreg wage c.age#s", "reg wage c.age#s"),
        (
            "egen g = group(year)\nreg wage i.g\ntest 2002.g\ntestparm i.g",
            "reg wage i.g\ntestparm i.g",
        ),
    ],
)
def test_numbered_groups_are_followed_where_their_codes_do_not_count(read, lines, formula):
    (item,) = read(lines).items
    assert item.plan, item.not_planned
    assert item.plan.data.formula == formula


def test_crossed_groups_leave_out_the_rows_that_lack_either_column(read, design_of, numbers):
    (item,) = read("egen g = group(educ female)\nreg x1 x3, cluster(g)").items
    groups = numbers.groupby(["educ", "female"])
    design = design_of(item)
    assert (design.cluster.count, len(design.rows)) == (groups.ngroups, groups.size().sum())


@pytest.mark.parametrize(
    ("lines", "focus"),
    [
        ("recode region (1=5) (5=1)\nlabel values region turned", "region[2]"),
        ("replace region = 6 - region if region != 2\nla de lbl 1 south, modify", "region[2]"),
        ("recode region (1=5) (5=1)\nlabel values union yesno\nlabel define a 1 b", "region[east]"),
        ("replace region = . if union\nlabel values region lbl", "region[east]"),
    ],
)
def test_a_recoded_column_that_is_labelled_anew_loses_its_old_labels(read, lines, focus):
    (item,) = read(f"{lines}\nreg wage i.region").items
    assert item.plan.focus == (focus,)


def test_levelsof_lists_the_levels_in_the_rows_that_are_left(read):
    lines = """
        drop if year == 2001
        levelsof year if year < 2004, local(years)
        qui levelsof state, l(states)
        foreach t of local years {
            reg wage age if year == `t'
        }
        foreach s in `states' {
            reg wage age if state == "`s'"
        }
    """
    conditions = [item.plan.data.formula.partition(" == ")[2] for item in read(lines).items]
    assert conditions == ["2002", "2003", '"CA"', '"NY"', '"TX"']


def test_too_many_levels_cost_their_own_models_and_not_the_file(read):
    lines = "levelsof x1, local(all)\nforeach k of local all {\nreg wage age if x1 > `k'\n}"
    project = read(f"{lines}\nreg wage age")
    assert [item.plan is not None for item in project.items] == [False, True]
    assert "over a limit" in project.do_file.passed_over[0].reason


@pytest.mark.parametrize(
    ("model", "focus"),
    [
        ("reg wage i.female##i.union age", "female[1]:union[1]"),
        ("reg wage c.educ##i.region", "educ:region[east]"),
        ("reg wage female##union##c.age", "female[1]:union[1]:age"),
        ("xi: reg wage i.female*i.union", "female[1]:union[1]"),
        ("reghdfe wage female##union, absorb(female union)", "female[1]:union[1]"),
        ("ivregress 2sls wage age (c.educ##i.union = x1 x2 x3)", "educ:union[1]"),
        ("reg wage female##(union region) age", "female[1]:union[1]"),
        ("reg wage female##c.(educ age)", "female[1]:educ"),
        ("reg wage i.(female union)##c.age", "female[1]:age"),
        ("reg wage educ age female c.educ#c.age", "educ"),
        ("reg wage c.age##c.age", "age"),
        ("reg wage educ female##union", "educ"),
        ("reg wage female##union if !(female & union)", "female[1]"),
    ],
)
def test_a_leading_full_interaction_is_the_key_coefficient(read, model, focus):
    assert read(model).items[0].plan.focus == (focus,)
