import numpy as np
import pandas as pd
import pytest

from dpplan.data.formula.columns import evaluate_column, select_rows
from dpplan.support.errors import InputError

GAPS = pd.DataFrame({"a": [1, np.nan, 3, np.nan], "b": [0, 0, 1, 1], "c": ["u", None, "v", "u"]})


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("age >= 25 & age <= 54", "25 <= age <= 54"),
        ("if inrange(age, 25, 54)", "25 <= age <= 54"),
        ("age ≥ 25 and not union", "age >= 25 and union == 0"),
        ("union | x > 0 & z < 2", "union == 1 or (x > 0 and z < 2)"),
        ("!(x > -1) || sex = 'f'", "x <= -1 or sex == 'f'"),
        ("region ~= “east”", "region != 'east'"),
        ('region %in% c("east", "south")', "region != 'north'"),
        ("!year %in% c(2007, 2010:2012)", "year not in [2007, 2010, 2011, 2012]"),
        ("inlist(grade, 1, 10)", "grade != 2"),
        ("log(wage) - 1 > 2 * x", "log(wage) - 1 > 2 * x"),
        ("x<-1", "x < -1"),
        ("", "age > 0"),
    ],
)
def test_filters_match_pandas(people, where, query):
    assert np.array_equal(select_rows(people, where), people.eval(query))


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("a > 0", [0, 2]),
        ("!(a > 2)", [0]),
        ("a > 2 | b == 1", [2, 3]),
        ("!(a > 2 & b == 1)", [0, 1]),
        ("is.na(a)", [1, 3]),
        ("!missing(a, c)", [0, 2]),
        ("a < .", [0, 2]),
        ("a == . & b", [3]),
        ('c != "u"', [2]),
    ],
)
def test_a_condition_that_cannot_be_told_keeps_no_row(where, rows):
    assert np.flatnonzero(select_rows(GAPS, where)).tolist() == rows


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ('region != "suoth"', 'no value "suoth". Did you mean "south"'),
        ("region == south", 'no column "south"'),
        ("region == 2", "holds text"),
        ('age == "25"', "Remove the quotes"),
        ("25 <= age <= 54", "chains comparisons"),
        ("region", "not a condition"),
        ("age != NA", "is.na"),
        ("age > 99", "No rows are left"),
        ('sex == "f', "never closed"),
    ],
)
def test_bad_filters(people, where, message):
    with pytest.raises(InputError, match=message):
        select_rows(people, where)


def test_columns_and_transforms():
    frame = GAPS.rename(columns={"b": "pay (net)"}).set_axis(list("wxyz"))
    assert evaluate_column(frame, "pay (net)").tolist() == [0, 0, 1, 1]
    pd.testing.assert_series_equal(
        evaluate_column(frame, "log(a)"), np.log(frame.a), check_names=False
    )
    assert evaluate_column(frame, "a^0").isna().tolist() == [False, True, False, True]
    assert evaluate_column(frame, "ifelse(is.na(a), 0, a)").tolist() == [1, 0, 3, 0]
    assert evaluate_column(frame, "c").value_counts().to_dict() == {"u": 2, "v": 1}
    with pytest.raises(InputError, match="undefined in 2 rows"):
        evaluate_column(frame, "log(`pay (net)`)")
