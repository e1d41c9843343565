"""lincom, test and margins."""

import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

from dpplan.data.formula.design import build_design
from dpplan.support.errors import InputError
from tests.formula.plain_fit import margin_of, plain_fit

MODEL = "reg y x d i.group i.group#c.x c.d#c.d\n"
TERMS = ("Intercept", "x", "d", "group[2]", "group[3]", "group[2]:x", "group[3]:x", "I(d^2)")


def named(weights):
    return {term: weight for term, weight in zip(TERMS, weights, strict=True) if weight}


@pytest.mark.parametrize(
    ("typed", "weights", "constant"),
    [
        ("x - d", {"x": 1, "d": -1}, 0),
        ("_b[x] + 2*_b[ c.x#2.group ] - 1", {"x": 1, "group[2]:x": 2}, -1),
        ("(2.group + 3.gr)/2 + _cons", {"Intercept": 1, "group[2]": 0.5, "group[3]": 0.5}, 0),
        ("-d - c.d#c.d*2*.5e1", {"d": -1, "I(d^2)": -10}, 0),
    ],
)
def test_lincom(panel, typed, weights, constant):
    design = build_design(panel, f"{MODEL}. lincom {typed} // so\nlincom x\nlincom {typed}")
    (found,) = design.follow_ups
    assert design.terms == TERMS
    assert (found.name, named(found.weights), found.constant) == (typed, weights, constant)


@pytest.mark.parametrize(
    ("line", "rows", "values"),
    [
        ("test x d x", [{"x": 1}, {"d": 1}], [0, 0]),
        ("test x = d", [{"x": 1, "d": -1}], [0]),
        ("test x-d", [{"x": 1, "d": -1}], [0]),
        ("test (x + d)/2 == 1", [{"x": 0.5, "d": 0.5}], [1]),
        ("test (x=0) (d=1) (x + d = 1)", [{"x": 1}, {"d": 1}], [0, 1]),
        ("test x = d = 3", [{"x": 1, "d": -1}, {"d": 1}], [0, 3]),
        ("test _b[2.group] _cons", [{"group[2]": 1}, {"Intercept": 1}], [0, 0]),
        ("testparm i.group", [{"group[2]": 1}, {"group[3]": 1}], [0, 0]),
        ("testparm group#c.x", [{"group[2]:x": 1}, {"group[3]:x": 1}], [0, 0]),
        ("testparm i(1/3).group, equal", [{"group[2]": -1, "group[3]": 1}], [0]),
        ("test [y]x = _b[y:d]", [{"x": 1, "d": -1}], [0]),
        ("test _Igroup_3", [{"group[3]": 1}], [0]),
        ("testparm _Igr*", [{"group[2]": 1}, {"group[3]": 1}], [0, 0]),
        ("testparm x-q", [{"x": 1}, {"d": 1}], [0, 0]),
    ],
)
def test_joint_tests(panel, line, rows, values):
    (found,) = build_design(panel, MODEL + line).follow_ups
    assert (found.name, [*map(named, found.weights)], [*found.values]) == (line, rows, values)


def test_a_level_is_found_by_its_code_whatever_the_base(panel):
    design = build_design(panel, "areg y ib3.group 1.member, a(firm)\nlincom 1.group - 1.member")
    assert design.terms == ("group[1]", "group[2]", "member[1]")
    assert [*design.follow_ups[0].weights] == [1, 0, -1]


def margins(frame, text):
    design = build_design(frame, text)
    beta = plain_fit(design)[0]
    return {each.name: margin_of(design, each, beta) for each in design.follow_ups}, beta


def test_margins_match_statsmodels(panel):
    fit = smf.probit("won ~ x + member", panel).fit(disp=False)
    found, _ = margins(panel, "probit won x member\nmargins, dydx(*) post")
    assert [*found] == ["dydx(x)", "dydx(member)"]
    assert [*found.values()] == pytest.approx(fit.get_margeff().margeff, 1e-6)
    for dummy in ("i.member", "1.member"):
        found, _ = margins(panel, f"probit won x {dummy}\nmargins, dydx(member)")
        expected = fit.get_margeff(dummy=True).margeff[1]
        assert found == pytest.approx({"dydx(member[1])": expected}, 1e-6)


def test_margins_go_through_squares_and_interactions(panel):
    found, (one, x, square, two, three, by_two, by_three) = margins(
        panel, "logit won c.x##c.x i.group i.group#c.x\nmargins, dydx(x 3.group)"
    )
    base = one + x * panel.x + square * panel.x**2
    shift, slope = (
        panel.group.map({1: 0, 2: a, 3: b}) for a, b in ((two, three), (by_two, by_three))
    )
    chance = expit(base + shift + slope * panel.x)
    assert found == pytest.approx(
        {
            "dydx(x)": np.mean(chance * (1 - chance) * (x + 2 * square * panel.x + slope)),
            "dydx(group[3])": np.mean(expit(base + three + by_three * panel.x) - expit(base)),
        },
        1e-6,
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lincom x - q", '"q" is not a term of the model'),
        ("lincom x - nothing", 'no column "nothing"'),
        ("lincom x - firm", "is left out of the model"),
        ("lincom x + _cons", '"_cons" is not a term'),
        ("lincom 2.group - 1b.group", "base level"),
        ("lincom x + i.group", "stands for 2 terms"),
        ("lincom x * d", "not linear"),
        ("lincom x / 0", "divides by zero"),
        ("lincom x - x", "No coefficient is left"),
        ("lincom x = d", "Can't read"),
        ("lincom x + d, level(90)", "with the model"),
        ("test (x = 0) (x = 1)", "can't all hold"),
        ("test x = x", "restricts nothing"),
        ("test x, accumulate", "in one line"),
        ("test", "Nothing follows"),
        ("nlcom _b[x] / _b[d]", "Only linear combinations"),
        ("margins group", "Only average marginal effects"),
        ("margins, dydx(x) atmeans", '"atmeans"'),
        ("margins, dydx(x) at(d = (1 2))", '"at(d = (1 2))"'),
        ("margins if d > 0, dydx(x)", "Only average marginal effects"),
        ("margins, eyex(x)", '"eyex(x)"'),
        ("margins, dydx(q)", "not a term"),
        ("margins, dydx(firm)", "is left out of the model"),
        ("margins, dydx(c.x#c.d)", "Name a column"),
        ("margins, dydx(x) post\ntest x", "Put it last"),
        ("".join(f"lincom x + {k}\n" for k in range(151)), "at most 150"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_name_the_cause(panel, line, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build_design(panel, f"areg y x d firm i.group, a(worker)\n{line}")


def test_a_follow_up_comes_after_its_model(panel):
    with pytest.raises(InputError, match="comes before the model"):
        build_design(panel, "test x\nreg y x")
