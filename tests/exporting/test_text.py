"""Whatever a user wrote stays text."""

import numpy as np
import pandas as pd
import pytest

from dpplan import InputError, Plan
from dpplan.data.formula.syntax import quote_name
from dpplan.exporting.job import export_job
from dpplan.exporting.r_text import r_comment
from tests.exporting.running import assert_gives, needs_r, regression, run_in_r, script_of, truth_of

CODE = "file.create('ran')"
BREAKS = ["\n", "\r", "\r\n", "\x0b", "\x0c", "\x1c", "\x85", "\u2028", "\u2029"]
AWKWARD = [
    f'"); {CODE}; ("',
    f"'); {CODE}; ('",
    f"`; {CODE}; `",
    f'back\\"; {CODE} #\\',
    f"two\n{CODE}",
    "# 100% {x} \\u00e9",
    "año 日本 😀",
    "right\u202eto left",
]
NAMES = [
    *("df", "conf_data", "T", "c", "weights", "d", "x", "y", "name", "spare", "rep", "if"),
    *("function", "NULL", "Inf", "2020", "_id", "a b", "a-b", "a.b", "wage ($)", "wage (%)"),
    *AWKWARD,
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(300, len(NAMES))).round(3), columns=NAMES)
    levels = [*AWKWARD, "NA", " padded ", "T"]
    return frame.assign(kind=rng.choice(levels, 300), outcome=rng.normal(size=300).round(3))


@needs_r
@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_any_name_or_level_is_read_and_reported_as_it_is(table, locale, tmp_path):
    formula = f"lm(outcome ~ {' + '.join(map(quote_name, NAMES))} + factor(kind), weights = c^2)"
    plan = regression(formula, where="T > -2 & `if` < 2")
    script = script_of(plan, table)
    (output,) = run_in_r([(script, table)], tmp_path, locale)
    assert_gives(output, *truth_of(plan, table))
    assert not (tmp_path / "ran").exists()
    assert all(line.isascii() for line in script.split("\n") if not line.lstrip().startswith("#"))


@needs_r
def test_titles_names_commands_and_reasons_run_nothing(table, tmp_path):
    broken = "".join(f"{each}{CODE}" for each in BREAKS)
    data = {
        "formula": f"reg outcome z /* {broken} */ T",
        "steps": f"gen z = df /* {broken} */ + 1",
        "file": f"{broken}.csv",
    }
    mean = {"kind": "statistic", "data": {}, "statistic": {"column": AWKWARD[0]}}
    bars = {"kind": "statistic", "data": {}, "statistic": {"column": "kind", "type": "histogram"}}
    items = [{"name": name, "plan": {"kind": "regression", "data": data}} for name in AWKWARD]
    items += [{"name": "mean", "plan": mean}, {"name": "bars", "plan": bars}]
    items.append({"name": f"lost{broken}", "not_planned": broken})
    plan = Plan.from_dict({"kind": "project", "title": broken, "items": items})
    job = export_job(plan, lambda source: table)
    (output,) = run_in_r([(job.script, table)], tmp_path)
    assert list(output.analysis.unique()) == list(job.exported) == [i.name for i in plan.items[:-1]]
    assert not (tmp_path / "ran").exists()


def test_a_comment_has_no_line_that_is_not_one():
    lines = r_comment("".join(f"line 5 {each}\0" for each in BREAKS) + "x" * 500)
    assert len(lines) > len(BREAKS)
    assert all(line.startswith("# ") and line.isprintable() for line in lines)


@needs_r
def test_the_deepest_expression_that_is_taken_is_one_that_r_reads(people, coded, tmp_path):
    def nested(depth):
        return regression(f"wage ~ {'abs(' * depth}educ{')' * depth}")

    (output,) = run_in_r([(script_of(nested(40), people), coded)], tmp_path)
    assert_gives(output, *truth_of(nested(40), people))
    with pytest.raises(InputError, match="nests more than 40 brackets"):
        script_of(nested(41), people)
