"""R's meaning. Every figure is what R 4.2.2 gives for the same call on the same rows."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from dpplan.data.formula.columns import evaluate_column, select_rows
from dpplan.data.formula.design import build_design
from dpplan.data.formula.variables import Variable
from dpplan.support.errors import InputError

SMALL = pd.DataFrame(
    {"z": [0, 1, 2, 2], "w": [0.15, 2.5, np.nan, -7], "t": [1, 2, 3, 4], "s": ["a", None, "b", "a"]}
)


@pytest.fixture(scope="module")
def auto():
    return pd.read_stata(files("causaldata") / "auto" / "auto.dta")


LM = {
    "foreign:factor(rep78)": [
        -7.88889,
        -7.33333,
        -7.20833,
        -5.33333,
        -3,
        -1.44444,
        5.66667,
        26.3333,
    ],
    "foreign * factor(rep78)": [-5.66667, -2.55556, -2, -1.875, 10, 11, 12.1111, 21],
    "weight:length + foreign:weight": [-0.000813003, -2.39689e-05, 35.8454],
    "(price > 5000):weight": [-0.0059136, -0.00565343, 38.7996],
    "weight:foreign + weight:I(price > 5000)": [-0.00764616, -0.00673485, 4.88476e-05, 42.1793],
    "relevel(factor(rep78), ref = 3), subset = rep78 > 1": [-0.308333, 2.23333, 7.9303, 19.4333],
    "factor(rep78, levels = c(4, 3, 5))": [-2.23333, 5.69697, 21.6667],
    "weight + rep78 - rep78": [-0.00596014, 39.3612],
    "weight + length + I(weight - length) + turn": [-0.0736261, -0.0597463, -0.00372322, 48.745],
    "as.numeric(foreign) + round(weight, -2)": [-1.62832, -0.00657528, 43.2422],
}


@pytest.mark.parametrize("call", LM)
def test_coefficients_match_lm(auto, call):
    design = build_design(auto, f"lm(mpg ~ {call}, data = auto)")
    fitted = np.linalg.lstsq(design.rows[:, :-1], design.rows[:, -1])[0]
    assert sorted(fitted) == pytest.approx(LM[call], rel=1e-5)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("!z == 1", [0, 2, 3]),
        ("z^3^2 == 512", [2, 3]),
        ("w > 0", [0, 1]),
        ("(z > 0) == T", [1, 2, 3]),
        ("w %in% c(2.5, NA)", [1, 2]),
        ("!w %in% 2.5", [0, 2, 3]),
        ("w %in% -7:0", [3]),
        ("pmax(w, z) > 1", [1, 3]),
        ("pmax(w, z, na.rm = TRUE) > 1", [1, 2, 3]),
        ("round(w) == 2 | round(w, 1) == 0.1", [0, 1]),
        ("w %% 3 == 2 & w %/% 2 == -4", [3]),
        ("log(z) < 0", [0]),
        ('s != ""', [0, 2, 3]),
        ("d$z == 1", [1]),
    ],
)
def test_filters(where, rows):
    assert np.flatnonzero(select_rows(SMALL, where)).tolist() == rows


def test_a_column_named_t_hides_true():
    assert np.flatnonzero(select_rows(SMALL.assign(T=2), "z == T")).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("reference", "base", "remark"),
    [
        ("1", "0", 'since in R ref = 1 is a position. For the level "1", write ref = "1".'),
        ("2", "1", "is a position"),
        ("3", "2", ""),
        ('"1"', "1", ""),
        ("0", "0", 'R would read ref = 0 as a position: write ref = "0".'),
    ],
)
def test_a_number_in_relevel_is_a_position(people, reference, base, remark):
    frame = people.assign(z=people.age % 3)
    design = build_design(frame, f"wage ~ relevel(factor(z), ref = {reference})")
    assert design.levels["z"][0] == base
    assert [remark in note for note in design.notes] == [True] * bool(remark)


def test_a_year_in_relevel_is_the_year(people):
    design = build_design(people, "wage ~ as.factor(relevel(factor(year), ref = 2010))")
    assert (design.levels["year"][0], design.fixed_references) == ("2010", {"year"})


def test_as_numeric_of_a_factor_is_its_position(people):
    frame = people.assign(f=pd.Categorical(people.grade.astype(str), ["10", "1", "2"]))
    design = build_design(frame, "wage ~ as.numeric(f)")
    assert np.array_equal(design.rows[:, 1], people.grade.map({10: 1, 1: 2, 2: 3}))
    assert design.clipped({"f": (1, 2)})[0][:, 1].max() == 2
    assert "numbers the levels from 1" in design.notes[0]


def test_stated_levels_set_the_order_and_the_rest_are_missing():
    values = evaluate_column(SMALL, "factor(z, levels = 2:1, labels = c('two', 'one'))")
    assert values.cat.categories.tolist() == ["two", "one"]
    assert values.cat.codes.tolist() == [-1, 1, 0, 0]


def test_a_column_of_true_and_false_is_a_factor(people):
    design = build_design(people.assign(member=people.union == 1), "wage ~ member + member:x")
    assert design.terms[1:] == ("member", "member[FALSE]:x", "member[TRUE]:x")
    assert build_design(people, "wage ~ union + union:x").terms[1:] == ("union", "union:x")


def test_a_maximum_that_skips_missing_values_keeps_to_its_bounds(people):
    frame = people.assign(high=(people.z + 100).mask(people.index < 9))
    rows, lower, upper = build_design(frame, "wage ~ pmax(high, x, na.rm = T)").clipped({})
    assert np.all((lower <= rows) & (rows <= upper))


def test_limits_on_a_column_that_was_left_out_are_harmless(people):
    design = build_design(people.assign(months=12 * people.age), "wage ~ age + months")
    assert design.columns_used == ["wage", "age", "months"]
    assert np.array_equal(design.clipped({"months": (300, 400)})[0], design.rows)


def test_exclusive_dummies_gathered_in_one_factor_keep_their_names(people):
    frame = people.assign(a=1 * (people.grade == 2), b=1 * (people.grade == 10))
    apart = build_design(frame, "wage ~ a + b + x")
    gathered = build_design(frame, "wage ~ factor(a + 2*b) + x")
    assert gathered.terms == apart.terms
    assert np.array_equal(gathered.rows, apart.rows)
    assert gathered.variables[0] == Variable("a + 2*b", (1, 2), False)
    for other in ("a + 2*union", "a + b", "a + 20*grade"):
        assert all("[" in term for term in build_design(frame, f"wage ~ factor({other})").terms[1:])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("wage ~ max(x, z)", "one number for the whole table"),
        ("lm(wage ~ x, subset = min(x, z) > 0)", "pmin"),
        ("lm(wage ~ x, subset = grade %in% year)", "compare two columns with =="),
        ("lm(wage ~ x, subset = -5)", "as positions"),
        ("lm(wage ~ x, d, age > 30, z, na.fail)", "Give only the formula"),
        ("lm(wage ~ x, data = subset(d, age > 30))", "choose rows with the filter"),
        ("wage ~ as.numeric(factor(grade))", "numbers the levels"),
        ("wage ~ round(x, 0.1)", "whole number of digits"),
        ("wage ~ factor(region, levels = c('east', 'suoth'))", 'Did you mean "south"'),
        ("wage ~ factor(grade, labels = c('a', 'b'))", "3 different labels"),
        ("wage ~ relevel(region, ref = south)", "in quotes"),
        ("lm(wage ~ x, d[d$age > 30, ])", "choose rows with the filter"),
        ("wage ~ x + T", 'no column "T"'),
    ],
)
def test_what_r_would_read_otherwise_is_refused(people, formula, message):
    with pytest.raises(InputError, match=message):
        build_design(people, formula)
