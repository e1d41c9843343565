import numpy as np
import pandas as pd
import pytest

from dpplan.data.tables.load import read_table
from dpplan.data.tables.profile import profile
from dpplan.data.tables.source import TableSource


def test_types_ranges_and_missing_counts():
    frame = pd.DataFrame(
        {
            "pay": [1250.5, np.nan, -3.0],
            "town": ["b", None, "A"],
            "day": pd.to_datetime(["2020-01-01", None, None]),
            "empty": np.nan,
        }
    )
    assert [(c.name, c.kind, c.values, c.missing, c.doubt) for c in profile(frame)] == [
        ("pay", "number", "-3 to 1250.5", 1, ""),
        ("town", "category", "2: A, b", 1, ""),
        ("day", "unusable", "datetime64", 2, ""),
        ("empty", "number", "none", 3, ""),
    ]


@pytest.mark.parametrize(
    ("cells", "suspects"),
    [
        ([20, 35, 64, -9], ("-9",)),
        ([0, 52_000, 310_000, 9_999_999], ("9999999",)),
        ([1, 2, 5, 99, -99], ("-99", "99")),
        ([1.5, 2.5, "inf"], ("inf",)),
        ([20, 35, 64, "refused"], ("refused",)),
        ([*range(3000), "refused"], ("refused",)),
        (range(100), ()),
        ([-12, -9, 40], ()),
        (["north", "south", "7"], ()),
    ],
    ids=lambda each: str(each)[-20:],
)
def test_declaring_the_suspects_leaves_clean_numbers(cells, suspects):
    content = pd.DataFrame({"x": list(cells), "y": 1}).to_csv(index=False).encode()
    assert profile(read_table(content, "t.csv"))[0].suspects == suspects
    mended = profile(read_table(content, "t.csv", TableSource(missing=suspects)))[0]
    assert (mended.missing, mended.doubt) == (len(suspects), "")
