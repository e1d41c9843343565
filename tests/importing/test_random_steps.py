"""Random do-files, against a plain model of Stata in which a missing value is infinity."""

import math
import operator
import random

import numpy as np
import pandas as pd
import pytest

from dpplan.data.steps.applying import prepared

GAP = math.inf
SIGNS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
SIGNS |= {">": operator.gt, "&": lambda a, b: bool(a and b), "|": lambda a, b: bool(a or b)}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
ARITHMETIC["/"] = lambda a, b: a / b if b else GAP


def expression(rng, names, depth=2):
    """Its text, and its value as a function of a row."""
    if not depth or rng.random() < 0.2:
        if rng.random() < 0.7:
            name = rng.choice(names)
            return name, lambda row: row[name]
        text = rng.choice(["0", "1", "2.5", "."])
        return text, lambda row: GAP if text == "." else float(text)
    (a, f), (b, g) = (expression(rng, names, depth - 1) for _ in range(2))
    sign = rng.choice([*SIGNS, *ARITHMETIC])
    if rng.random() < 0.3:
        return rng.choice(
            [
                (f"(!{a})", lambda row: float(not f(row))),
                (f"missing({a}, {b})", lambda row: float(GAP in (f(row), g(row)))),
                (f"min({a}, {b})", lambda row: min(f(row), g(row))),
                (f"cond({a}, {b}, 3)", lambda row: g(row) if f(row) else 3.0),
            ]
        )
    if sign in SIGNS:
        return f"({a} {sign} {b})", lambda row: float(SIGNS[sign](f(row), g(row)))
    work = ARITHMETIC[sign]
    return f"({a} {sign} {b})", lambda row: GAP if GAP in (f(row), g(row)) else work(f(row), g(row))


def random_line(rng, rows):
    """Applies a line to `rows`, and gives its text."""
    names = [name for name in rows[0] if name in "abcdef"]
    free = [name for name in "abcdef" if name not in names]
    (value, f), (test, g) = expression(rng, names), expression(rng, names)
    kind = rng.choice(["gen", "gen", "gen int", "replace", "replace", "rename", "drop", "if"])
    name = rng.choice(names)
    if kind == "if":
        word = rng.choice(["keep", "drop"])
        kept = [row for row in rows if bool(g(row)) == (word == "keep")]
        if len(kept) < 30:
            return "summarize"
        rows[:] = kept
        return f"{word} if {test}"
    if kind == "drop" and len(names) > 2:
        for row in rows:
            del row[name]
        return f"drop {name}"
    if kind == "rename" and free:
        for row in rows:
            row[free[0]] = row.pop(name)
        return f"rename {name} {free[0]}"
    kind, name = (kind, free[0]) if kind.startswith("gen") and free else ("replace", name)
    for row in rows:
        number = f(row) if g(row) else row.get(name, GAP)
        if kind == "gen int":
            number = float(math.trunc(number)) if abs(number) < 32_741 else GAP
        row[name] = number
    return f"{kind} {name} = {value} if {test}"


@pytest.mark.parametrize("seed", range(60))
def test_a_models_own_steps_give_what_the_whole_file_gives(read, seed):
    rng = random.Random(seed)
    rows = [
        {name: rng.choice([-1.0, 0.0, 1.0, 2.5, 4.0, GAP]) for name in "abc"}
        | {"y": rng.random(), "x": rng.random()}
        for _ in range(120)
    ]
    table = pd.DataFrame(rows).replace(GAP, np.nan)
    lines = [random_line(rng, rows) for _ in range(12)]
    name = rng.choice([each for each in rows[0] if each in "abcdef"])
    model = f"reg y x if {name} == {name}"  # which reads the column and keeps every row
    (item,) = read("\n".join([*lines, model]), table).items
    assert item.plan, item.not_planned
    found = prepared(table, item.plan.data.steps)
    assert found["y"].tolist() == [row["y"] for row in rows]
    assert found[name].fillna(GAP).tolist() == [row[name] for row in rows]
