from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from dpplan.data.tables.corrections import corrected
from dpplan.data.tables.load import read_table
from dpplan.data.tables.profile import suspected_codes
from dpplan.data.tables.source import TableSource
from tests.tables.writers import written

_rng = np.random.default_rng(0)
AGES = _rng.integers(18, 70, 2000)
INCOMES = _rng.lognormal(10.3, 0.8, 2000).round()
WAGES = _rng.lognormal(2.8, 0.5, 2000).round(2)
SCALE = _rng.integers(1, 6, 2000)


@pytest.mark.parametrize("times", [1, 30])
@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (AGES, ["98", "99"]),
        (AGES, ["997", "998", "999"]),
        (AGES, ["-9", "-8", "-1"]),
        (AGES, ["-99", "888"]),
        (np.minimum(AGES + 30, 89), ["98", "99"]),
        (WAGES, ["999.99"]),
        (INCOMES, ["999998", "999999"]),
        (INCOMES, ["-666666666"]),
        (INCOMES, ["-999999999", "-666666666", "-222222222"]),
        (AGES - 40, ["-999"]),
        (SCALE, ["8", "9", "8", "9"]),
        (SCALE, ["77", "88", "99"]),
        (SCALE - 1, ["-9", "-8", "-1"]),
    ],
    ids=lambda each: " ".join(each) if isinstance(each, list) else "",
)
def test_codes_are_found_and_declaring_them_removes_them(values, codes, times):
    frame = pd.DataFrame({"x": np.r_[values, np.repeat(np.array(codes, float), times), np.nan]})
    found = suspected_codes(frame, ["x"])
    assert found == {"x": tuple(dict.fromkeys(codes))}
    assert corrected(frame, TableSource(column_missing=found)).x.dropna().tolist() == list(values)


@pytest.mark.parametrize(
    "values",
    [
        np.r_[_rng.integers(18, 99, 2000), 99, 99],
        np.r_[AGES, 75, 80, 84, 88, 91, 93, 96, 99],
        np.minimum(INCOMES, 99_999),
        np.minimum(INCOMES.round(-4), 99_999),
        np.minimum(INCOMES // 100, 999),
        np.minimum(WAGES * 2, 99.99),
        _rng.choice([0.99, 1.49, 1.99, 2.99, 9.99], 500),
        _rng.choice([4.99, 9.99, 14.99, 19.99, 99.99], 500),
        _rng.choice([49, 79, 99, 149, 199, 999], 500),
        np.r_[np.floor(200 / np.arange(1, 200)), 997],
        np.r_[INCOMES, 25_000_000],
        np.r_[_rng.poisson(1.5, 500), 9],
        _rng.integers(-3, 4, 500),
        _rng.integers(-1, 2, 500),
        _rng.integers(-5, 21, 500),
        np.array([np.nan, np.nan]),
        np.full(5, 99),
    ],
    ids=range(17),
)
def test_real_values_are_not_suspected(values):
    assert suspected_codes(pd.DataFrame({"x": values}), ["x"]) == {}


@pytest.mark.parametrize("ending", ["csv", "txt", "dta", "parquet"])
def test_the_spelling_works_in_a_plan_for_a_four_byte_float_too(ending):
    content = written(pd.DataFrame({"Pay": np.r_[WAGES, 999.99].astype("f4"), "n": 1}), ending)
    found = suspected_codes(read_table(*content), ["pay", "n", "absent"])
    assert found == {"Pay": ("999.99",)}
    assert read_table(*content, TableSource(column_missing=found)).Pay.isna().sum() == 1


def test_only_the_named_numeric_columns_are_reported():
    ages = pd.array([*AGES, 99, 99, None], "UInt8")
    frame = pd.DataFrame({"age": ages, "other": ages, "text": "99"})
    assert suspected_codes(frame, ["age", "text"]) == {"age": ("99",)}
    assert suspected_codes(frame.iloc[:0], ["age"]) == {}


@pytest.mark.parametrize("name", ["cps_mixtape", "nsw_mixtape", "castle"])
def test_no_alarm_on_clean_published_data(name):
    frame = pd.read_stata(files("causaldata") / name / f"{name}.dta")
    assert suspected_codes(frame, frame.columns) == {}
