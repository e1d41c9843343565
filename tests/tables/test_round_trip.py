"""Random small tables, written in every format, are read back the same."""

import numpy as np
import pandas as pd
import pytest

from dpplan.data.formula.values import VALUE_LABELS
from dpplan.data.tables.load import NOTES, read_table
from tests.tables.writers import LABELLED, TYPED, WRITERS, written

AWKWARD = ["Sí", "None", "-", "a, b", "a; b", 'it\'s "q"', '"quoted"', "Müller & <Co>", "2+", "1/2"]
# Text files and workbooks have no other way to say "missing".
ONLY_TYPED = ["NA", "N/A", "NULL", "nan", ".", "#N/A"]
CODES = ["007", "06037", "0", "36061", "00"]


def random_table(rng, labels):
    rows = int(rng.integers(3, 25))

    def with_gaps(values):
        return pd.Series(values).mask((rng.random(rows) < 0.2) & (np.arange(rows) > 0))

    table = {
        "count": rng.integers(-5, 10**6, rows),
        "amount": with_gaps((rng.normal(size=rows) * 10.0 ** rng.integers(-2, 7)).round(4)),
        "label": with_gaps(["first", *rng.choice(labels, rows - 1)]),
        "code": with_gaps(["01", *rng.choice(CODES, rows - 1)]),
        "flag": with_gaps(rng.choice([0.0, 1, -99], rows)),
    }
    return pd.DataFrame(table)[rng.permutation(list(table))]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("ending", WRITERS)
def test_a_table_comes_back_the_same(ending, seed):
    rng = np.random.default_rng([seed, *ending.encode()])
    table = random_table(rng, AWKWARD + ONLY_TYPED * (ending in TYPED))
    frame = read_table(*written(table, ending))
    pd.testing.assert_frame_equal(frame, table, check_dtype=False, rtol=1e-12, atol=0)
    assert frame.attrs[NOTES] == ()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("ending", LABELLED)
def test_value_labels_come_back_with_their_codes(ending, seed):
    rng = np.random.default_rng(seed)
    codes = rng.choice(np.arange(-9, 100), 5, replace=False).tolist()
    labels = dict(zip(codes, rng.permutation(AWKWARD + ONLY_TYPED).tolist(), strict=False))
    values = pd.Series(rng.permutation([*codes, *rng.choice([*codes, np.nan], 9)]))
    frame = read_table(*written(pd.DataFrame({"x": values}), ending, {"x": labels}))
    pd.testing.assert_series_equal(frame.x.astype("str"), values.map(labels), check_names=False)
    assert list(frame.attrs[VALUE_LABELS]["x"].items()) == [(labels[c], c) for c in sorted(codes)]


@pytest.mark.parametrize("ending", ["csv", "txt", "xlsx", "ods", "parquet", "rds"])
def test_names_keep_their_quotes(ending):
    names = ['it\'s "q"', '"a" or "b"', '"whole"', 'size in "']
    table = pd.DataFrame(np.arange(8.0).reshape(2, 4), columns=names)
    assert read_table(*written(table, ending)).columns.tolist() == names
