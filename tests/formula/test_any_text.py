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
from dpplan.data.formula.follow_ups import Margin
from dpplan.data.formula.picks import ModelPicks
from dpplan.data.formula.reading import columns_needed, method_of, read_model
from dpplan.data.formula.syntax import parse, quote_name
from dpplan.support.errors import InputError
from tests.formula.plain_fit import check_same_fit, predictors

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
        fitted = np.column_stack([predictors(design), design.rows[:, -1]])
        assert np.linalg.matrix_rank(fitted / abs(fitted).max(axis=0)) == len(design.terms) + 1
        assert np.all((lower <= rows) & (rows <= upper))


COMMANDS = ["reg", "areg", "reghdfe", "xtset sex\nxtreg", "ivreg2", "ivreghdfe", "logit", "glm"]
LISTS = ["wage x", "union c.x##i.grade z", "grade ibn.sex gap", "wage x (z = age i.grade)"]
WEIGHTS = ["", "", "[pw=z]", "[aw = 1/gap]", "[fw=grade]", "[w=union]"]
OPTIONS = ["r", "fe", "nocons", "a(sex)", "a(job year)", "a(id)", "cl(year)", "vce(hc2)", "small"]
OPTIONS += ["f(p)", "or", "l(90)", "keepsing", "vce(cl job#sex)"]
WORDS = ["x", "z", "2.grade", "i.grade", "2.grade#c.x", "_cons", "_b[x]", "1", "0", "gap", "sex"]
ARGUMENTS = [
    "weights = z",
    "weights = ~gap",
    "cluster = ~year",
    'vcov = "hetero"',
    "clusters = job",
]
ARGUMENTS += ['se_type = "HC3"', "family = poisson", "fixed_effects = ~job", "subset = x > 0"]
ARGUMENTS += ["ssc = ssc(adj = FALSE)", 'fixef.rm = "none"']
FORMULAS = ["wage ~ x", "union ~ 0 + sex * x", "wage ~ x | job^sex", "wage ~ 1 | job | x ~ z + sex"]
FORMULAS += ["wage ~ x + z | x + age", "grade ~ x | z | age"]


def some(words, most):
    return st.lists(st.sampled_from(words), max_size=most)


follow_up = st.builds(
    str.format,
    st.sampled_from(["\nlincom {}", "\ntest {}", "\ntestparm {}", "\nmargins, dydx({})"]),
    some([*WORDS, *WORDS, *"+-*/=()"], 4).map(" ".join),
)
stata_command = st.builds(
    "{} {} {}, {}{}".format,
    *map(st.sampled_from, (COMMANDS, LISTS, WEIGHTS)),
    some(OPTIONS, 2).map(" ".join),
    st.just("") | follow_up,
)
r_command = st.builds(
    lambda function, formula, arguments: f"{function}({', '.join([formula, *arguments])})",
    st.sampled_from(["lm", "glm", "feols", "feglm", "ivreg", "lm_robust", "iv_robust"]),
    st.sampled_from(FORMULAS),
    some(ARGUMENTS, 2),
)
PLACES = ["reg wage x, {}", "reg wage x [aw={}]", "reghdfe wage x, a({})", "reg wage x, vce({})"]
PLACES += ["ivreg wage ({} = z)", "ivreg wage (x = {})", "xtset {}\nxtreg wage x, fe", "logit {} x"]
PLACES += [
    f"reg wage x z i.sex\n{word} {{}}" for word in ("lincom", "test", "testparm", "margins,")
]
PLACES += ["reg wage c.x##i.union\nmargins, dydx({})", "wage ~ x | {}", "wage ~ x | z ~ {}"]
PLACES += ["wage ~ 0 + {}", "ivreg(wage ~ x | {})", "glm(union ~ x, {})", "lm_robust(wage ~ x, {})"]
PLACES += [f"feols(wage ~ x, {name} = {{}})" for name in ("weights", "vcov", "cluster", "ssc")]


def check_design_or_refusal(frame, text):
    family, has_instruments = method_of(text)
    with suppress(InputError):
        ModelPicks.of(frame, text)
    try:
        design = build_design(frame, text)
        rows, lower, upper = design.clipped({"x": (-1, 1), "gap": (2, 3)})
        weights, largest = design.weights_within({"x": (-1, 1), "gap": (2, 3)})
    except InputError as error:
        assert str(error).endswith((".", "?"))
        return
    assert (family, has_instruments) == (design.method.family, bool(design.method.endogenous))
    assert np.all((lower <= rows) & (rows <= upper))
    assert np.all((weights > 0) & (weights <= largest))
    assert np.linalg.matrix_rank(predictors(design) / abs(predictors(design)).max(axis=0)) == len(
        design.terms
    )
    for margin in design.follow_ups:
        if isinstance(margin, Margin):
            low, high, _ = design.either_side(margin, np.arange(len(rows)))
            assert (low != high).any()
    check_same_fit(design, build_design(frame[columns_needed(text, "", list(frame))], text))
    for spelt in (read_model(text, frame).call, design.spelt_out):
        if spelt is not None:
            check_same_fit(design, build_design(frame, spelt))


@settings(max_examples=1000)
@given(stata_command | r_command)
def test_any_mix_of_options(frame, text):
    check_design_or_refusal(frame, text)


@settings(max_examples=1000)
@given(st.sampled_from(PLACES), any_text)
def test_any_text_in_any_part_of_a_command(frame, place, text):
    check_design_or_refusal(frame, place.format(text))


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
