"""Summaries and footnotes are left out, with a note. Records never are."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from dpplan.data.tables.load import NOTES, read_table
from dpplan.data.tables.source import TableSource
from tests.tables.writers import written

_rng = np.random.default_rng(3)
TABLE = pd.DataFrame(
    {
        "name": [f"firm {letter}" for letter in "abcdefghijkl"],
        "land": _rng.choice(["France", "Spain"], 12),
        "y": _rng.normal(50, 9, 12).round(2),
        "x": _rng.integers(1, 40, 12),
    }
)


def summary(label, statistic):
    return [label, None, *TABLE[["y", "x"]].agg(statistic).round(2)]


def read_with(rows, ending="csv", **options):
    more = pd.DataFrame([[*row, *[None] * (4 - len(row))] for row in rows], columns=TABLE.columns)
    return read_table(*written(pd.concat([TABLE, more]), ending), TableSource(**options))


@pytest.mark.parametrize("ending", ["csv", "txt", "xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        [summary("Total", "sum"), summary("N", "count")],
        [summary("Mean", "mean"), summary("SD", "std")],
        [summary("N", "count"), summary("Mean", "mean"), summary("Std. Dev.", "std")],
        [summary("Min", "min"), summary("Max", "max")],
        [summary("n", "count")],
        [summary("Gesamt", "sum"), ["Quelle: eigene Berechnungen"]],
        [summary(None, "sum"), summary("Average", "mean")],
        [["Total", None, 1.5, 2], ["Skewness", None, 0.1, 0.2]],
        [["Total", "France", *summary("", "sum")[2:]]],
        [["Source:", "Eurostat"], ["* provisional"], [None, None, "estimated"]],
    ],
    ids=lambda rows: " ".join(str(row[0]) for row in rows),
)
def test_what_is_no_record_is_left_out(rows, ending):
    frame = read_with(rows, ending)
    pd.testing.assert_frame_equal(frame, TABLE)
    assert len(frame.attrs[NOTES]) == len(rows)


@pytest.mark.parametrize(
    "row",
    [
        ["SD", None, 48.5, 20],
        ["Max", "Spain", 41.25, 3],
        ["N", "France", 60.5, 12],
        ["Total", "France", 61.5, 30],
        ["New Mexico"],
        [None, "Spain"],
        ["firm z", "Spain", 5000.5, 900],
    ],
    ids=str,
)
def test_a_record_with_such_a_look_is_kept(row):
    assert len(read_with([row])) == len(TABLE) + 1


def test_south_dakota_above_the_total_is_kept():
    frame = read_with([["SD", None, 48.5, 20], ["Total", None, 700, 300]])
    assert frame.name.tolist() == [*TABLE.name, "SD"]


@pytest.mark.parametrize(
    "line",
    ["Source: own calculations,", "Source: BLS, 2020", "provisional,", "Mean,3.5", "N,3", "Total"],
)
def test_a_line_under_a_numeric_first_column(line):
    frame = read_table(f"x,y\n1,2.5\n2,3.5\n4,4.5\n{line}\n".encode(), "t.csv")
    assert frame.to_dict("list") == {"x": [1, 2, 4], "y": [2.5, 3.5, 4.5]}
    assert "is left out" in frame.attrs[NOTES][0]


def test_totals_among_the_records_are_pointed_out():
    frame = read_table(b"group,y\na,1\nb,2\nSubtotal,3\nc,5\nSubtotal,5\n", "t.csv")
    assert len(frame) == 5
    assert frame.attrs[NOTES] == ('Rows where "group" is "Subtotal" are read as data.',)


def test_texas_is_kept_though_its_executions_equal_all_the_others():
    path = files("statsmodels") / "datasets" / "cpunish" / "cpunish.csv"
    frame = read_table(path.read_bytes(), path.name)
    assert (frame.STATE[0], 2 * frame.EXECUTIONS[0]) == ("Texas", frame.EXECUTIONS.sum())


def test_summary_rows_can_be_kept():
    frame = read_with([summary("Total", "sum"), ["Source: a survey"]], keep_summary_rows=True)
    assert frame.name.tolist() == [*TABLE.name, "Total"]


@pytest.mark.parametrize("seed", range(40))
def test_no_row_of_a_random_table_is_taken_for_a_summary(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 40), rng.integers(2, 6)
    table = pd.DataFrame(rng.poisson(rng.lognormal(0, 2, shape))).add_prefix("v")
    assert len(read_table(table.to_csv(index=False).encode(), "t.csv")) == len(table)
