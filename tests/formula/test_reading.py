"""What is read from the text alone: its commands, its level and its columns."""

import numpy as np
import pytest

from dpplan.data.formula.design import build_design
from dpplan.data.formula.picks import ModelPicks
from dpplan.data.formula.reading import columns_needed, confidence_of, read_model
from dpplan.support.errors import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reg wage x\nreg age x", "two models"),
        ("reg wage x; reg age x;", "two models"),
        ("eststo a: reg wage x // first\r\nqui logit union x", "two models"),
        ("reg wage x\nage ~ z", "two models"),
        ("wage ~ x\nage ~ z", "two models"),
        ("a <- lm(wage ~ x, d); b <- lm(age ~ z, d); lm(x ~ z)", "3 models"),
        ("keep if age > 30\nreg wage x", '"keep if age > 30" is a command of its own'),
        ("reg wage x\n z age", "end the line with ///"),
        ("d <- subset(d, age > 30)\nlm(wage ~ x, d)", "a command of its own"),
    ],
)
def test_several_commands_are_never_run_together(people, text, message):
    with pytest.raises(InputError, match=message):
        build_design(people, text)


@pytest.mark.parametrize(
    "text",
    [
        "wage ~ x +\n  z",
        "wage ~ x\n  + z",
        "# if all goes well\nm <- lm(wage ~ x + # don't drop\n z,\n data = d)\nsummary(m)",
        "> m <- lm(wage ~ x + z,\n+   data = d)",
        "m <- stats::lm(data = d, formula = wage ~ x + z, na.action = na.omit)",
        'lm("wage ~ x + z", d)',
        "lm(d$wage ~ d$x + d$z)",
        "summary(m <- lm(wage ~ x + z, d))",
        "f <- wage ~ x + z",
    ],
)
def test_one_r_command_as_it_is_pasted(people, text):
    assert build_design(people, text).terms[1:] == ("x", "z")


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("reg wage x, level(90)", 0.9),
        ("reg wage x if z>2, beta l(99.9)", 0.999),
        ("wage ~ x", None),
    ],
)
def test_a_confidence_level(people, line, level):
    assert confidence_of(line) == level
    assert read_model(line, people).confidence == ModelPicks.of(people, line).confidence == level


def test_text_that_cannot_be_read_has_no_level():
    assert confidence_of("reg wage x, level(") is None


@pytest.mark.parametrize(
    ("formula", "where", "needed"),
    [
        ("log(WAGE) ~ x + factor(grade)", "union == T", "x grade union wage"),
        ("lm(wage ~ x + z - z, subset = age > 30)", "", "age x z wage"),
        ("wage ~ . - id", "", "age x z year region sex job grade union id wage"),
        ("reg wage age-z ib2.gr o.ye if un", "", "age x z year grade union wage"),
        ("reg wage i.*o* if z <= .", "if ag < 40", "age z region job union wage"),
    ],
)
def test_the_columns_needed_give_the_same_model(people, formula, where, needed):
    assert columns_needed(formula, where, list(people)) == needed.split()
    whole, part = (build_design(rows, formula, where) for rows in (people, people[needed.split()]))
    assert part.terms == whole.terms
    assert np.array_equal(part.rows, whole.rows)


def test_the_columns_needed_are_checked_against_the_whole_header():
    assert columns_needed("", "age > 1", ["id", "age"]) == ["age"]
    with pytest.raises(InputError, match='short for "income" and "inch"'):
        columns_needed("reg y inc", "", ["y", "income", "inch"])
    with pytest.raises(InputError, match='Did you mean "income"'):
        columns_needed("y ~ incme", "", ["y", "income"])
