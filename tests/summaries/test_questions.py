"""A statistic answers the question that was asked, and says what it made of the file."""

import pytest

from dpplan.summaries.plan import StatisticPlan
from dpplan.support.errors import InputError
from tests.summaries.plans import TABLE, plan_of, run, subject


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        *(
            ({"type": kind, "group": "union == 1"}, "group is not used.*where")
            for kind in ("mean", "sd", "histogram", "quantile")
        ),
        ({"type": "count"}, "column is not used.*as group"),
        ({"quantile": 0.9}, "quantile is not used"),
        ({"edges": [0, 1]}, "edges is not used"),
    ],
)
def test_a_key_that_the_type_would_ignore_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        plan_of(column="wage", **keys)


@pytest.mark.parametrize("kind", ["count", "difference"])
@pytest.mark.parametrize("group", ["years", "union + 1"])
def test_a_group_must_be_a_condition(kind, group):
    with pytest.raises(InputError, match="values other than 0 and 1"):
        run(TABLE.assign(years=TABLE.index % 19), **subject(kind, group=group))


def test_a_difference_says_which_rows_it_compares():
    table = TABLE.assign(union=TABLE.union.where(TABLE.index > 0))
    text = run(table, runs=20, **subject("difference", group="union")).describe()
    assert 'the mean of the rows that meet "union"' in text


def described(folder, statistic, **data):
    rows = "".join(f"r{k % 3},{-99 if k % 10 == 0 else k},{k % 7}\n" for k in range(1, 101))
    total = sum(-99 if k % 10 == 0 else k for k in range(1, 101))
    (folder / "t.csv").write_text(f"region,wage,age\n{rows}Total,{total},297\n")
    values = {"data": {"file": "t.csv", **data}, "statistic": statistic, "simulation": {"runs": 20}}
    return StatisticPlan.from_dict(values, folder=folder).run().describe()


@pytest.mark.parametrize(
    ("statistic", "data", "flagged"),
    [
        ({"column": "wage"}, {}, True),
        ({"column": "asinh(wage)"}, {}, True),
        ({"type": "count", "group": "wage < 50"}, {}, True),
        ({"column": "age"}, {"where": "wage < 50"}, True),
        ({"column": "age"}, {}, False),
        ({"column": "wage"}, {"where": "wage > 0"}, False),
        ({"column": "wage"}, {"missing": [-99]}, False),
    ],
)
def test_a_missing_code_is_flagged_where_it_counts_as_data(tmp_path, statistic, data, flagged):
    text = described(tmp_path, statistic, **data)
    assert ('"-99" may stand for missing' in text) == flagged
    assert ("column_missing, under [data]" in text) == flagged


def test_a_total_row_that_was_left_out_is_noted(tmp_path):
    assert "Total" in described(tmp_path, {"column": "age"}, where="age > 0")
