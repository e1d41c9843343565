import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplan.data.formula.design import build_design
from dpplan.data.formula.evaluate import evaluate
from dpplan.data.formula.intervals import span
from dpplan.data.formula.syntax import parse
from dpplan.support.errors import InputError


def test_sources_are_clipped_and_then_transformed(people):
    design = build_design(people, "log(wage) ~ x + I(x^2) + sex + sex:z + age + I(x > 1.5)")
    rows, lower, upper = design.clipped({"wage": (5, 100), "x": (-2, 1), "z": (2, 4)})
    x, male = people.x.clip(-2, 1), people.sex == "m"
    z, y = people.z.clip(2, 4), np.log(people.wage.clip(5, 100))
    expected = [np.ones(400), x, x**2, male, ~male * z, male * z, people.age, people.x > 1.5, y]
    assert rows == pytest.approx(np.column_stack(expected))
    assert lower == pytest.approx([1, -2, 0, 0, 0, 0, 18, 0, np.log(5)])
    assert upper == pytest.approx([1, 1, 4, 1, 4, 4, 65, 1, np.log(100)])
    assert design.rows[:, 1] == pytest.approx(people.x)


def test_limits_wider_than_the_file_set_the_bounds_and_change_no_row(people):
    design = build_design(people, "wage ~ age + union")
    rows, lower, upper = design.clipped({"age": (0, 120), "union": (0, 1), "z": (0, 1)})
    assert np.array_equal(rows, design.rows)
    assert (lower[1], upper[1], upper[-1]) == (0, 120, people.wage.max())


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"wgae": (1, 2)}, 'Did you mean "wage"'),
        ({"log(wage)": (1, 5)}, "before any transform"),
        ({"wage": (0, 100)}, "no finite bound"),
        ({"z": (-1, 5)}, "no finite bound"),
        ({"z": (10, 20)}, "to one value"),
        ({"grade": (1, 2)}, "as a category"),
    ],
)
def test_limits_that_cannot_work(people, limits, message):
    with pytest.raises(InputError, match=message):
        build_design(people, "log(wage) ~ I(1 / z) + factor(grade)").clipped(limits)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x^2", (0, 9)),
        ("x * x", (0, 9)),
        ("x^3", (-8, 27)),
        ("(x - 4)^2", (1, 36)),
        ("abs(x)", (0, 3)),
        ("x * y", (-8, 12)),
        ("x / y", (-2, 3)),
        ("y^-2", (1 / 16, 1)),
        ("pmax(x - 1, 0)", (0, 2)),
        ("log(y, base = 2)", (0, 2)),
        ("x^-1", (-np.inf, np.inf)),
        ("x^0.5", (-np.inf, np.inf)),
    ],
)
def test_exact_intervals(expression, expected):
    assert span(parse(expression), {"x": (-2, 3), "y": (1, 4)}) == pytest.approx(expected)


expressions = st.recursive(
    st.sampled_from(["x", "y", "x", "y", "2", "0.5", "3", "(-1)"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from([*"+-*/^>", "%%", "%/%"]), inner)
        | st.builds(
            "{}({})".format,
            st.sampled_from(["log", "sqrt", "abs", "exp", "-", "asinh", "floor", "log1p", "round"]),
            inner,
        )
        | st.builds("{}({}, {})".format, st.sampled_from(["pmin", "pmax", "log"]), inner, inner)
        | st.builds("ifelse({}, {}, {})".format, inner, inner, inner)
    ),
    max_leaves=5,
)
intervals = st.lists(st.integers(-6, 8), min_size=2, max_size=2, unique=True).map(sorted)


@settings(max_examples=400)
@given(expressions, intervals, intervals)
def test_no_value_within_limits_leaves_its_interval(expression, x, y):
    node = parse(expression)
    low, high = span(node, {"x": tuple(map(float, x)), "y": tuple(map(float, y))})
    grid = np.meshgrid(np.arange(x[0], x[1] + 0.1, 0.25), np.arange(y[0], y[1] + 0.1, 0.25))
    values = np.ravel(evaluate(node, dict(zip("xy", grid, strict=True))))
    if ">" in expression or "ifelse" in expression:
        values = values[~np.isnan(values)]  # conditions see raw rows, and these were refused
    if np.isfinite([low, high]).all():
        slack = 1e-9 * max(abs(low), abs(high), 1)
        assert np.all((low - slack <= values) & (values <= high + slack))
