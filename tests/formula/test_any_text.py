"""Any text gives a result or a refusal, and runs nothing."""

import ast
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpplan.data.formula
from dpplan.data.formula.columns import evaluate_column, select_rows
from dpplan.data.formula.design import build_design
from dpplan.data.formula.syntax import parse, quote_name
from dpplan.support.errors import InputError

VALUES = [
    "x",
    "z",
    "age",
    "region",
    "sex",
    "union",
    "gap",
    "1",
    "0",
    "2.5",
    "1e999",
    "NA",
    '"f"',
    ".",
]
SIGNS = [*"+-*/:^~&|<>=", "==", "!=", "%in%", "%%"]
FUNCTIONS = [
    "log",
    "I",
    "factor",
    "sqrt",
    "ifelse",
    "relevel",
    "c",
    "is.na",
    "inlist",
    "inrange",
    "pmin",
    "tolower",
    "as.numeric",
    "lm",
    "round",
    "max",
    "cond",
    "mod",
    "as.integer",
]
STATA = ["reg", "i.", "c.", "ib2.", "#", "##", " if ", ",", "[", "]", "*", "(", ")", "`", "!", " "]
STATA += ["1.", "ibn.", "o.", "ib(last).", "i(0 1).", ".a", "\n", "///", ";"]

soup = st.lists(st.sampled_from(VALUES + SIGNS + FUNCTIONS + STATA), max_size=10).map("".join)
grammatical = st.recursive(
    st.sampled_from(VALUES),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(SIGNS), inner)
        | st.builds("{}({})".format, st.sampled_from(["", "!", "-"]), inner)
        | st.builds(
            "{}({})".format, st.sampled_from(FUNCTIONS), st.lists(inner, max_size=3).map(",".join)
        )
    ),
    max_leaves=6,
)
any_text = st.text(max_size=30) | soup | grammatical


@pytest.fixture(scope="module")
def frame(people):
    return people[:60].assign(gap=lambda rows: rows.z.mask(rows.x > 1))


TEMPLATES = ["{}", "wage ~ {}", "wage ~ I({})", "{} ~ z", "reg wage {}", "reg wage x if {}"]


@settings(max_examples=1000)
@given(st.sampled_from(TEMPLATES), any_text)
def test_any_formula(frame, template, text):
    try:
        design = build_design(frame, template.format(text))
        rows, lower, upper = design.clipped({"x": (-1, 1), "gap": (2, 3)})
    except InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert np.linalg.matrix_rank(design.rows / abs(design.rows).max(axis=0)) == len(lower)
        assert np.all((lower <= rows) & (rows <= upper))


@settings(max_examples=700)
@given(any_text)
def test_any_filter_or_column(frame, text):
    with suppress(InputError):
        selected = select_rows(frame, text)
        assert (selected.shape, selected.dtype) == ((60,), bool)
    with suppress(InputError):
        assert len(evaluate_column(frame, text)) == 60


@given(st.text(st.characters(max_codepoint=0x2FF), min_size=1, max_size=12))
def test_any_name_can_be_quoted(name):
    node = parse(quote_name(name))
    assert (node.kind, node.value) == ("name", name)


@pytest.mark.parametrize(
    "code", ["open('{}', 'w')", "__import__('pathlib').Path('{}').touch()", "x.to_csv('{}')"]
)
def test_python_is_refused_and_not_run(frame, tmp_path, code):
    code = code.format(tmp_path / "made")
    for formula, where in ((f"wage ~ I({code})", ""), ("wage ~ x", code)):
        with pytest.raises(InputError):
            build_design(frame, formula, where)
    assert not list(tmp_path.iterdir())


def test_the_language_has_no_way_to_run_python():
    for path in Path(dpplan.data.formula.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        methods = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        assert not names & {"eval", "exec", "compile", "getattr", "__import__", "open"}
        assert not methods & {"eval", "query"}
