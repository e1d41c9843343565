"""Stata's `if`. The rules are from [U] 12.2.1, [U] 13.2 and the Functions manual."""

import math
import operator
import random

import numpy as np
import pandas as pd
import pytest

from dpplan.data.formula.columns import condition_values, parse_condition
from dpplan.data.formula.design import build_design
from dpplan.data.formula.reading import joined_filters, read_model
from dpplan.data.formula.values import MISSING_KINDS, VALUE_LABELS
from dpplan.support.errors import InputError

TABLE = pd.DataFrame(
    {
        "y": np.arange(6.0),
        "x": np.arange(6.0),
        "z": [0, 1, 2, 0, 1, 2],
        "w": [50, 150, np.nan, 0, -2.5, np.nan],
        "age": [70, 20, 65, 25, np.nan, 30],
        "s": ["a", "b", None, "a", "b  c", "b"],
        "kids": pd.Categorical.from_codes([0, 1, 2, 0, 1, -1], ["0", "1", "2+"]),
    }
)
TABLE.attrs[VALUE_LABELS] = {"kids": {"0": 1.0, "1": 2.0, "2+": 3.0}}


def rows(where, table=TABLE):
    return np.flatnonzero(condition_values(table, where) == 1).tolist()


def rows_in_stata(condition, table=TABLE):
    return rows(read_model(f"reg y x if {condition}", table).where, table)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("!z == 1", [0, 3]),
        ("~z == 0", [1, 2, 4, 5]),
        ("!z + 1 == 1", [1, 2, 4, 5]),
        ("!(z == 1)", [0, 2, 3, 5]),
        ("z^3^2 == 64", [2, 5]),
        ("-z^2 == -4", [2, 5]),
        ("z == 0 | z == 1 & x > 3", [0, 3, 4]),
        ("w > 100", [1, 2, 5]),
        ("100 < w", [1, 2, 5]),
        ("w < 100", [0, 3, 4]),
        ("!(w < 100)", [1, 2, 5]),
        ("w != 50", [1, 2, 3, 4, 5]),
        ("w", [0, 1, 2, 4, 5]),
        ("!w", [3]),
        ("w > age", [1, 2, 5]),
        ("w == w + 0", [0, 1, 2, 3, 4, 5]),
        ("w > 100 & w < .", [1]),
        ("w >= .", [2, 5]),
        (". > w - age", [0, 1, 3]),
        ("w != .a", [0, 1, 2, 3, 4, 5]),
        ("w > .", []),
        ("max(w, age) > 60", [0, 1, 2]),
        ("min(w, age) < 30", [1, 3, 4]),
        ("inrange(age, 25, .)", [0, 2, 3, 5]),
        ("inrange(age, ., 25)", [1, 3]),
        ("!inrange(age, 25, 54)", [0, 1, 2, 4]),
        ("inrange(40, age, w)", [1, 5]),
        ("inlist(w, 0, .)", [2, 3, 5]),
        ("inlist(0, z, w)", [0, 3]),
        ("inlist(., w, age)", [2, 4, 5]),
        ("!inlist(w, 0, 50)", [1, 2, 4, 5]),
        ("cond(w, 1, 0)", [0, 1, 2, 4, 5]),
        ("cond(w, 1, 0, 0)", [0, 1, 4]),
        ("cond(w > 60, 1, 0, 0)", [1, 2, 5]),
        ("!mi(w, age)", [0, 1, 3]),
        ("ln(w) < 4", [0]),
        ("ln(w) > 5", [1, 2, 3, 4, 5]),
        ("-1 / z < 0", [1, 2, 4, 5]),
        ("missing(1 / z)", [0, 3]),
        ("round(x / 2) == 1", [1, 2]),
        ("round(w) == -2", [4]),
        ("round(age, 10) == 30", [3, 5]),
        ("round(x / 10, .1) == .3", [3]),
        ("int(w) == -2", [4]),
        ("mod(w, 2) == 1.5", [4]),
        ('s != ""', [0, 1, 3, 4, 5]),
        ('s == ""', [2]),
        ('s != "a"', [1, 2, 4, 5]),
        ('s == "b  c"', [4]),
        ('inlist(s, "a", "")', [0, 2, 3]),
        ("kids == 1", [0, 3]),
        ('kids == "1":kids', [1, 4]),
        ("kids > 2", [2, 5]),
        ("ag < 25", [1]),
    ],
)
def test_a_condition_keeps_the_rows_that_stata_keeps(condition, expected):
    assert rows_in_stata(condition) == expected


# A second reading of the manual, a row at a time, in which the missing value is infinity.
def defined(function):
    def on(*values):
        try:
            result = math.inf if math.inf in values else function(*values)
        except (ValueError, ZeroDivisionError):
            return math.inf
        return result

    return on


def known(function):
    return lambda *values: function((each for each in values if each < math.inf), default=math.inf)


STATA = {
    **{"({} + {})": defined(operator.add), "({} - {})": defined(operator.sub)},
    **{"({} * {})": defined(operator.mul), "({} / {})": defined(operator.truediv)},
    **{"({} > {})": operator.gt, "({} >= {})": operator.ge, "({} == {})": operator.eq},
    **{"({} < {})": operator.lt, "({} <= {})": operator.le, "({} != {})": operator.ne},
    **{"({} & {})": lambda a, b: bool(a and b), "({} | {})": lambda a, b: bool(a or b)},
    **{"!{}": operator.not_, "(-{})": defined(operator.neg), "missing({})": math.isinf},
    **{"ln({})": defined(math.log), "sqrt({})": defined(math.sqrt), "int({})": defined(int)},
    **{"max({}, {})": known(max), "min({}, {})": known(min)},
    "mod({}, {})": defined(lambda a, b: a % b if b > 0 else math.inf),
    "cond({}, {}, {})": lambda test, a, b: a if test else b,
    "cond({}, {}, {}, {})": lambda test, a, b, c: c if test == math.inf else a if test else b,
    "inlist({}, {}, {})": lambda z, *values: z in values,
    "inrange({}, {}, {})": lambda z, a, b: z < math.inf and (a == math.inf or a <= z) and z <= b,
}
GRID = pd.MultiIndex.from_product([[-1, 0, 2, np.nan]] * 3, names=list("abc")).to_frame(index=False)
LEAVES = {name: GRID[name].fillna(math.inf).tolist() for name in GRID} | {
    text: [value] * len(GRID) for text, value in {"0": 0, "1": 1, "2": 2, ".": math.inf}.items()
}


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(list(LEAVES.items()))
    template, function = rng.choice(list(STATA.items()))
    parts = [random_expression(rng, rng.randrange(depth)) for _ in range(template.count("{}"))]
    texts, values = zip(*parts, strict=True)
    return template.format(*texts), [float(each) for each in map(function, *values)]


def test_random_conditions_agree_with_a_row_by_row_reading():
    rng, table = random.Random(0), GRID.assign(y=0.0, x=0.0)
    for _ in range(600):
        text, values = random_expression(rng, 3)
        assert rows_in_stata(text, table) == np.flatnonzero(values).tolist(), text


def test_deep_nesting_is_answered_or_refused():
    assert rows_in_stata("!" + "inlist(" * 60 + "w" + ", ., .)" * 60) == [0, 1, 2, 3, 4, 5]
    with pytest.raises(InputError, match="Shorten it"):
        rows_in_stata("ln(" * 60 + "w" + ")" * 60)


@pytest.fixture
def gappy(people):
    return people.assign(w=(people.z * 40).mask(people.index < 80))


@pytest.mark.parametrize("condition", ["w > 100", "w != 3", "w", "!inrange(w, 50, 60)"])
def test_rows_that_only_a_missing_value_lets_in_are_counted_in_a_note(gappy, condition):
    design = build_design(gappy, f"reg wage x if {condition}")
    assert design.kept[:80].all()
    (note,) = design.notes
    assert '80 rows meet the condition only because "w" is missing' in note
    assert "add !missing(w)" in note


@pytest.mark.parametrize(
    "line",
    [
        "reg wage x if w > 100 & !missing(w)",
        "reg wage x if w > 100 | w == .",
        "reg wage x if w < 100",
        "reg wage x if max(w, age) > 60",
        "reg wage w if w > 100",
    ],
)
def test_there_is_no_note_where_missing_values_were_dealt_with(gappy, line):
    assert build_design(gappy, line).notes == ()


def test_the_note_counts_only_rows_that_would_otherwise_fail(gappy):
    (note,) = build_design(gappy, "reg wage x if union | w > 100").notes
    assert f" {(gappy.union[:80] == 0).sum()} rows meet" in note


def test_lettered_missing_values_follow_the_kinds_that_the_file_held():
    assert "none equals .a" in read_model("reg y x if w != .a", TABLE).notes[0]
    table = TABLE.copy()
    table.attrs[MISSING_KINDS] = {"w": (".a",), "age": (".", ".b")}
    assert rows_in_stata("w != .a", table) == [0, 1, 3, 4]
    assert rows_in_stata("w != .", table) == [0, 1, 2, 3, 4, 5]
    assert rows_in_stata("age < .", table) == [0, 1, 2, 3, 5]
    assert read_model("reg y age if age != .", table).where == "!is.na(age)"
    with pytest.raises(InputError, match="several kinds of missing value"):
        rows_in_stata("age != .", table)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("age >= 25", [0, 2, 3, 5]),
        ("if age >= 25", [0, 2, 3, 5]),
        ("if age != 25 & w < .", [0, 1]),
        ("!z == 1", [0, 2, 3, 5]),
        ("if !z == 1", [0, 3]),
        ("!z == 1 & x < .", [0, 3]),
        ("!z %in% c(1) & w < .", [0, 3]),
        ("if max(w, ag) > 60", [0, 1, 2]),
        ("inrange(age, 30, .)", [0, 2, 5]),
    ],
)
def test_a_filter_apart_is_r_unless_plainly_stata_and_no_missing_value_meets_it(where, expected):
    assert rows(where) == expected


def test_joined_filters_keep_each_ones_meaning():
    line = read_model("reg y x if w > 100 | z == 0", TABLE)
    assert rows(joined_filters("if !z == 1 | x > 4", line.where, frame=TABLE)) == [0, 3, 5]
    assert rows(joined_filters("w < .", "!z == 1", frame=TABLE)) == [0, 3]
    assert joined_filters("", "age > 1", frame=TABLE) == "age > 1"
    assert parse_condition("if w < . & z", TABLE).names() == ["w", "z"]


def test_a_stata_filter_apart_says_where_stata_would_keep_more(gappy):
    (note,) = build_design(gappy, "reg wage x", "if w > 100").notes
    assert "rows that Stata would keep" in note
    assert build_design(gappy, "reg wage x", "if w < 100").notes == ()
    assert build_design(gappy, "reg wage w", "if w > 100").notes == ()


def test_a_filter_that_stata_would_read_otherwise_is_pointed_out_beside_a_line(people):
    (note,) = build_design(people, "reg wage x", "!grade == 1").notes
    assert '"!(grade == 1)"' in note
    assert build_design(people, "wage ~ x", "!grade == 1").notes == ()
