import math

import pandas as pd
import pytest

from dpplan.data.formula.columns import parse_condition
from dpplan.data.formula.ranges import possible_range


@pytest.mark.parametrize(
    ("where", "ends"),
    [
        ("age <= 54", (-math.inf, 54)),
        ("age <= +54", (-math.inf, 54)),
        ("age > -(3) & (+54) >= age", (-3, 54)),
        ("age <= limit", (-math.inf, math.inf)),
    ],
)
def test_a_filter_bounds_a_column_however_its_number_is_written(where, ends):
    frame = pd.DataFrame({"age": [20.0, 60.0], "limit": [1.0, 2.0]})
    assert possible_range([parse_condition(where, frame)], "age") == ends
