"""A plan's data steps, applied to a table."""

import copy

import numpy as np
import pandas as pd
import pytest

from dpplan.data.formula.design import build_design
from dpplan.data.formula.values import MISSING_KINDS, VALUE_LABELS
from dpplan.data.steps.applying import (
    DataStep,
    columns_read,
    names_after,
    prepared,
    translated_steps,
)
from dpplan.data.steps.lines import MAX_STEP_CHARACTERS, MAX_STEPS
from dpplan.support.errors import InputError

nan = np.nan


@pytest.fixture
def people():
    frame = pd.DataFrame(
        {
            "age": [30, 70, nan, 50, 66],
            "wage": np.array([0.1, 0, 250.7, -2.9, nan], dtype=np.float32),
            "sex": pd.Categorical(["male", "female", "refused", "male", "female"]),
            "state": pd.array(["NY", "TX", None, "NY", "CA"], dtype="str"),
        },
        index=[9, 7, 7, 3, 1],
    )
    frame.attrs = {VALUE_LABELS: {"sex": {"male": 1.0, "female": 2.0, "refused": 9.0}}, "note": "x"}
    return frame


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("gen z = age > 65", [0, 1, 1, 0, 1]),
        ("gen z = age > 65 if age < .", [0, 1, nan, 0, 1]),
        ("g z=log(wage)", [np.log(0.1), nan, np.log(250.7), nan, nan]),
        ("gen z = 1/wage > 1", [1, 1, 0, 0, 1]),
        ("gen byte z = wage", [0, 0, nan, -2, nan]),
        ("gen int z = wage", [0, 0, 250, -2, nan]),
        ("gen byte z = 1\nreplace z = 0.5 if age < 60", [0.5, 1, 1, 0.5, 1]),
        ("gen z = 7\nreplace z = 0 if age == 30 | wage < 0", [0, 7, 7, 0, 7]),
        ("gen z = sex", [1, 2, 9, 1, 2]),
        ('gen z = state != "NY"', [0, 1, 1, 0, 1]),
        ('gen z = state == ""', [0, 0, 1, 0, 0]),
        ("gen z = ag + 1 // next year\n* a comment", [31, 71, nan, 51, 67]),
        ("rename age z\ngen age = 1\nreplace z = z + age", [31, 71, nan, 51, 67]),
        ("gen z = 1\ndrop z\ngen z = 2", [2] * 5),
        ('keep if state == "NY"\ngen z = state == "TX"', [0, 0]),
        ("drop if age > 60\ngen z = age", [30, 50]),
        ("keep if age > 60\ngen z = age", [70, nan, 66]),
        ("drop if age < 60\ngen z = age", [70, nan, 66]),
    ],
)
def test_steps_give_what_stata_gives(people, steps, expected):
    np.testing.assert_allclose(prepared(people, steps)["z"], expected)


def test_the_table_is_left_alone_and_its_index_and_attrs_are_kept(people):
    before = people.copy()
    result = prepared(people, "replace sex = . if sex == 9\nreplace age = 0\ndrop if wage == 0")
    pd.testing.assert_frame_equal(people, before)
    assert people.attrs == before.attrs
    assert list(result.index) == [9, 7, 3, 1]
    assert result.attrs == {VALUE_LABELS: {"sex": {"male": 1, "female": 2}}, "note": "x"}
    assert prepared(people, " \n* nothing") is people


def test_labels_follow_a_column_but_not_generate(people):
    steps = "rename sex s\nclonevar c = s if s < 9\ngen g = s\ngen y = sqrt(age)"
    result = prepared(people, steps)
    assert build_design(result, "reg y i.c").terms[1:] == ("c[female]",)
    assert build_design(result, "reg y i.s").terms[1:] == ("s[female]",)
    assert build_design(result, "reg y i.g").terms[1:] == ("g[2]",)


def test_text_is_generated_and_replaced(people):
    steps = 'gen s = ""\nreplace s = "old" if age > 60\nreplace s = state if age == 30'
    assert prepared(people, steps)["s"].fillna("").tolist() == ["NY", "old", "old", "", "old"]


def test_lettered_missing_values_are_not_taken_for_the_plain_one(people):
    steps = "gen z = 1\nreplace z = .a if age == 30\ngen copy = z\ngen plain = copy == ."
    result = prepared(people, steps)
    assert result.attrs[MISSING_KINDS] == {"z": (".a",), "copy": (".a",)}
    assert not result["plain"].any()
    with pytest.raises(InputError, match="several kinds of missing"):
        prepared(people, "replace age = .a if age == 30\ndrop if age == .")


def test_steps_are_translated_into_r(people):
    steps = "gen old = age > 65\nreplace old = 2 if age < 40\ndrop state\nkeep if old == 1"
    assert translated_steps(people, steps) == [
        DataStep("old", "is.na(age) | age > 65", "gen old = age > 65"),
        DataStep("old", "ifelse(!is.na(age) & age < 40, 2, old)", "replace old = 2 if age < 40"),
        DataStep("", "old == 1", "keep if old == 1"),
    ]


def test_the_header_tells_what_is_read_and_left(people):
    steps = "rename wage pay\ngen wage = pay * 2\nreplace ag = 1 if wage > 0"
    assert columns_read(steps, list(people)) == ["age", "wage"]
    assert names_after(steps, list(people)) == ["age", "pay", "sex", "state", "wage"]
    assert list(prepared(people, steps)) == names_after(steps, list(people))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("egen m = mean(age)", "A step is generate"),
        ("bysort sex: gen z = 1", "no prefix"),
        ("gen age = 1", "already"),
        ("replace height = 1", 'no column "height"'),
        ("gen z = age[_n-1]", "subscript"),
        ("gen z = _n", "position"),
        ("gen z = L.age", "Lags"),
        ("gen z = sum(age)", "not a function"),
        ("gen z = `x'", "macros"),
        ("keep in 1/2", "position"),
        ("keep age", "keep if"),
        ("keep if", "Nothing follows"),
        ("keep if age < 0", "No rows"),
        ("gen z", "a value"),
        ("gen str1 z = state", "cut its text"),
        ("gen str9 z = age", "type is for text"),
        ("gen z = 1, after(age)", "no options"),
        ('replace age = "x"', "text and numbers"),
        ('replace age = "x" if age > 1', "text"),
        ("replace state = 1", "text and numbers"),
        ("gen z = state + 1", "holds text"),
        ('keep if state == "ny"', 'no value "ny"'),
    ],
)
def test_a_refusal_quotes_the_line(people, line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        prepared(people, f"gen one = 1\n{line}")
    assert f'"{line}"' in str(refusal.value)
    assert str(copy.copy(refusal.value)) == str(refusal.value)


@pytest.mark.parametrize(
    "steps",
    ["replace age = 1\n" * (MAX_STEPS + 1), "*" * (MAX_STEP_CHARACTERS + 1)],
    ids=["count", "length"],
)
def test_steps_have_limits(people, steps):
    with pytest.raises(InputError, match="at most"):
        prepared(people, steps)
