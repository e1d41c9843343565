"""An R formula, or a whole call such as lm(y ~ x, data = d), as a model."""

import re

import pandas as pd

from dpplan.data.formula.cells import Term
from dpplan.data.formula.commands import r_command
from dpplan.data.formula.evaluate import is_condition
from dpplan.data.formula.syntax import Node, parse, quote_name
from dpplan.data.formula.terms import Model, expand, removed
from dpplan.data.formula.unsupported import INSTRUMENTS, REASONS, refuse, refuse_function
from dpplan.data.formula.values import column_named, names_of, resolve
from dpplan.support.errors import InputError

_LINEAR_FITS = ("lm", "ols", "smf.ols", "feols")
_ASSIGNMENT = re.compile(r"\A((?:summary)?\( ?)?[\w.$]+ ?(?:<-|=) ?(?=.*~)|\b(?:stats|fixest)::")
_LM_ARGUMENTS = ("formula", "data", "subset", "weights")
_ONLY_THE_FORMULA = "Give only the formula, and choose rows with the filter."


def _by_name(call: Node) -> dict[str, Node]:
    """As R matches arguments: by name first, and the rest by place."""
    named = {each.keyword.replace("fml", "formula"): each for each in call.args if each.keyword}
    known = _LM_ARGUMENTS if call.calls("lm") else _LM_ARGUMENTS[:2]
    free = [name for name in known if name not in named]
    for argument in (each for each in call.args if not each.keyword):
        if not free:
            refuse(argument.spelling, _ONLY_THE_FORMULA)
        named[free.pop(0)] = argument
    return named


def _unwrap(node: Node, columns: list[str]) -> tuple[Node, Node | None]:
    """The formula and the subset inside a pasted call."""
    if node.kind == "text":
        return parse(node.value, columns), None
    if node.kind != "call" or not node.args or node.calls("~"):
        return node, None
    if node.calls("summary", "(", "as.formula", "formula"):
        return _unwrap(node.args[0], columns)
    refuse_function(node.value)
    if not node.calls(*_LINEAR_FITS):
        return node, None
    arguments = _by_name(node)
    formula, subset = arguments.pop("formula", None), arguments.pop("subset", None)
    for name, argument in arguments.items():
        drops_rows = name == "na.action" and argument.value in ("na.omit", "na.exclude")
        if name in REASONS:
            refuse(f"{name} =", REASONS[name])
        if not drops_rows and (name != "data" or argument.kind != "name"):
            refuse(argument.spelling, _ONLY_THE_FORMULA)
    if subset is not None and subset.kind != "name" and not is_condition(subset):
        refuse(subset.spelling, "R takes numbers there as positions. Choose rows by a condition.")
    return (node if formula is None else _unwrap(formula, columns)[0]), subset


def _has_gaps(frame: pd.DataFrame, name: str) -> bool:
    column = column_named(frame, name)
    return column.dtype.kind not in "mM" and column.hasnans


def read_formula(text: str, frame: pd.DataFrame) -> Model:
    columns = names_of(frame)
    node, subset = _unwrap(parse(_ASSIGNMENT.sub(r"\1", r_command(text)) or "_", columns), columns)
    if not node.calls("~"):
        raise InputError("Write the model as outcome ~ predictors, such as wage ~ age + region.")
    outcome, right = node.args
    if outcome.calls("~"):
        refuse(node.spelling, INSTRUMENTS)
    if not outcome.names():
        raise InputError(f"The outcome, {outcome.spelling}, names no column. Put one before the ~.")
    in_outcome = {resolve(name, columns) for name in outcome.names()}
    has_dot = any(part.spelling == "." for part in right.walk())
    others = [name for name in columns if name not in in_outcome] if has_dot else []
    dot: list[Term] = [(Node("name", name, spelling=quote_name(name)),) for name in others]
    terms = tuple(term for term in expand(right, dot) if term)
    if not terms:
        raise InputError("The model has no predictor. Add one after the ~.")
    written = [part.value for part in node.walk() if part.kind == "name" and part.spelling != "."]
    named = dict.fromkeys([*(resolve(name, columns) for name in written), *others])
    # R leaves out incomplete rows before it removes terms.
    gaps = [
        part
        for part in dict.fromkeys(removed(right, dot))
        if not any(part in term for term in ((outcome,), *terms))
        and (part.kind == "call" or _has_gaps(frame, part.value))
    ]
    filters = [f"!is.na({part.spelling})" for part in gaps]
    if subset is not None:
        filters.insert(0, f"({subset.spelling})" if filters else subset.spelling)
    return Model(
        outcome,
        terms,
        " & ".join(filters),
        notes=tuple(
            f'As in R, rows that lack "{part.label}" are left out, though the formula removes it.'
            for part in gaps
        ),
        mentioned=(*named, *(subset.names() if subset else ())),
        has_pattern=has_dot,
    )
