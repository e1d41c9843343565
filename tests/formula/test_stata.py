import io

import numpy as np
import pytest

from dpplan.data.formula.design import build_design
from dpplan.data.tables.load import read_table
from dpplan.support.errors import InputError


@pytest.mark.parametrize(
    ("line", "formula", "where"),
    [
        (
            "reg wage x i.region c.age##c.age if age>=25",
            "wage ~ x + region + age + I(age^2)",
            "age >= 25",
        ),
        (". quietly regress wage x ///\n z // the main model", "wage ~ x + z", ""),
        ("eststo m1: reg wage i.grade##c.x, beta", "wage ~ factor(grade) * x", ""),
        ("reg wage sex##grade", "wage ~ sex * factor(grade)", ""),
        ("reg wage i.(grade union) c.x#c.z", "wage ~ factor(grade) + factor(union) + x:z", ""),
        ("reg wage i.sex##c.(x z)", "wage ~ sex * (x + z)", ""),
        ("reg wage ib10.grade", "wage ~ relevel(factor(grade), ref = '10')", ""),
        ("reg wage b(2).grade", "wage ~ relevel(factor(grade), ref = '2')", ""),
        ("reg wage ib(#2).grade", "wage ~ relevel(factor(grade), ref = '2')", ""),
        ("reg wage ib(last).grade", "wage ~ relevel(factor(grade), ref = '10')", ""),
        ("reg wage ib(first).grade if grade > 1", "wage ~ factor(grade)", "grade > 1"),
        ("reg wage ib(last).grade if grade < 10", "wage ~ relevel(factor(grade), '2')", "grade<3"),
        ("xi: reg wage i.grade*x", "wage ~ factor(grade) * x", ""),
        ("qui xi: reg wage I.grade*i.sex z", "wage ~ factor(grade) * sex + z", ""),
        ("xi: reg wage i.grade|x", "wage ~ x + factor(grade):x", ""),
        ("reg wage i.sex i.sex#i.grade", "wage ~ sex + sex:factor(grade)", ""),
        ("reg wage i.sex#c.x", "wage ~ sex:x", ""),
        ("reg wage sex##(c.x##c.x)", "wage ~ sex * (x + I(x^2))", ""),
        ("reg wage (sex grade)#c.x x", "wage ~ (sex + factor(grade)):x + x", ""),
        ("reg wage age - z gr~e o.year", "wage ~ age + x + z + grade", ""),
        ("reg wage x if un & ag<40", "wage ~ x", "union == 1 & age < 40"),
        ("* y ~ x\nreg wage x /* z ~\n */ age // y ~ z", "wage ~ x + age", ""),
        ("#delimit ;\nreg wage x\n z;", "wage ~ x + z", ""),
        (". reg wage x ///\r\n> z uni\r\n> on\r\n", "wage ~ x + z + union", ""),
        ("reg wage age-z un* gr", "wage ~ age + x + z + union + grade", ""),
        ("reg wage x if inlist(grade,1,2) & x<.", "wage ~ x", "grade < 3"),
        ('reg wage x if region~="east", nohead', "wage ~ x", 'region != "east"'),
    ],
)
def test_a_line_is_its_formula(people, line, formula, where):
    pasted, written = build_design(people, line), build_design(people, formula, where)
    assert pasted.terms == written.terms
    assert np.array_equal(pasted.rows, written.rows)


def test_padded_numbers_are_never_dummies_where_a_slope_was_asked_for(people):
    padded = people.assign(grade=people.grade.map("{:02}".format))
    with pytest.raises(InputError, match="set its type to number"):
        build_design(padded, "reg wage grade")
    assert build_design(padded, "reg wage i.grade").terms[1:] == ("grade[02]", "grade[10]")


def test_a_float_equals_the_number_that_stata_shows(people):
    stored = people.assign(share=(people.grade / 10).astype("float32").mask(people.index == 0))
    assert len(build_design(stored, "reg wage x if share <= 0.2").rows) == sum(people.grade[1:] < 3)
    assert build_design(stored, "reg wage i.share").terms[1:] == ("share[0.2]", "share[1]")


@pytest.mark.parametrize(
    "line", ["m1 <- lm(wage ~ x, data = d)", "> fit = lm(wage ~ x)", "summary(lm(wage ~ x, d))"]
)
def test_a_whole_line_of_r_is_its_formula(people, line):
    assert build_design(people, line).terms[1:] == ("x",)


def test_both_filters_apply(people):
    design = build_design(people, "reg wage x if age > 30 | union", "x > 0")
    assert len(design.rows) == people.eval("(age > 30 or union == 1) and x > 0").sum()


def test_a_labelled_column_is_a_number_without_i_and_has_its_labels_with_it(people):
    file = io.BytesIO()
    labels = {"grade": {1: "low", 2: "middle", 10: "high"}}
    people.to_stata(file, write_index=False, value_labels=labels)
    frame = read_table(file.getvalue(), "people.dta")
    as_number = build_design(frame, "reg wage grade")
    assert as_number.terms[1:] == ("grade",)
    assert np.array_equal(as_number.rows[:, 1], people.grade)
    assert as_number.clipped({"grade": (1, 5)})[0][:, 1].max() == 5
    assert build_design(frame, "reg wage ib2.grade").terms[1:] == ("grade[low]", "grade[high]")
    for where in ("grade == 10", 'grade == "high"', "grade > 2"):
        assert len(build_design(frame, "wage ~ x", where).rows) == (people.grade == 10).sum()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reg wage x, hascons", "option is not supported"),
        ("reg wage x, level(5)", "from 50 to 99.9"),
        ("reg wage x $controls", "macros"),
        ("reg wage x if age > `cut'", "macros"),
        ("bysort sex: reg wage x", "one group at a time"),
        ("reg wage x if _n < 100", "not by their position"),
        ("reg wage x in 5", "not by their position"),
        ("reg wage x if e(sample)", "not a function"),
        ("reg wage x if x > x[_n-1]", "Lags"),
        ("reg wage x if L.x > 0", "Lags"),
        ("reg wage L(1/2).x", "Lags"),
        ("reg wage x if 25 <= age <= 54", "chains comparisons"),
        ("reg wage x if", "Nothing follows if"),
        ("reg wage z-age", "comes before"),
        ("reg wage ib1.grade ib2.grade#c.x", "two base levels"),
        ("reg wage ib3.grade", "in no row used"),
        ("reg wage ib(#4).grade", "has 3 levels"),
        ("reg wage ib1.region", "no codes"),
        ("reg wage o2.grade#c.x", "part of an interaction"),
        ("reg wage i.grade*x", "no column"),
        ("reg wage L.x", "Lags"),
        ("reg wage x in 1/100", "not by their position"),
        ("reg wage agee", 'Did you mean "age"'),
        ("reg wage log(x)", "write a formula"),
        ("reg wage", "at least one predictor"),
        ("wage = x + z", "as a formula"),
    ],
)
def test_what_is_not_planned_is_refused_by_name(people, line, message):
    with pytest.raises(InputError, match=message):
        build_design(people, line)
