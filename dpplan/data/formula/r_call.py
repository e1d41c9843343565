"""A pasted R call, such as feols(y ~ x | id, data = d), taken apart. No table is needed."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from dpplan.data.formula import unsupported
from dpplan.data.formula.commands import r_command
from dpplan.data.formula.dialect import QUOTED
from dpplan.data.formula.evaluate import is_condition
from dpplan.data.formula.fit_options import FitOptions
from dpplan.data.formula.r_options import FITTERS, FIXEST_ERRORS, Arguments, crossings
from dpplan.data.formula.syntax import Node, parse
from dpplan.data.formula.unsupported import refuse, refuse_function
from dpplan.support.errors import InputError

_ASSIGNMENT = re.compile(
    r"\A((?:summary)?\( ?)?[\w.$]+ ?(?:<-|=) ?(?=.*~)"
    r"|\b(?:stats|fixest|AER|ivreg|estimatr|lme4|lfe|plm|MASS|survey|quantreg|rdrobust)::"
)
_SLOPES = re.compile(r"\A[^~]*~[^,|]*\|[^,\[]*?([\w.]+\[+[^\]]*\]*)")
_ONLY_PRINTING = ("digits", "diagnostics", "signif.stars")


@dataclass(frozen=True)
class RCall:
    outcome: Node
    predictors: Node
    options: FitOptions
    # Given alone, the instruments are all that is exogenous, and the other predictors are not.
    instruments: Node | None = None
    endogenous: Node | None = None
    subset: Node | None = None


def _unwrapped(node: Node, columns: Collection[str]) -> Node:
    """The formula or the fitting call, out of its quotes or its summary()."""
    if node.kind == "text":
        return parse(node.value, columns)
    if not node.calls("summary", "(", "as.formula", "formula") or not node.args:
        return node
    inner = _unwrapped(node.args[0], columns)
    for extra in node.args[1:] if node.calls("summary") else ():
        if inner.calls("feols", "feglm", "fepois") and extra.keyword in FIXEST_ERRORS:
            inner = replace(inner, args=(*inner.args, extra))
        elif extra.keyword not in _ONLY_PRINTING:
            refuse(extra.spelling, "Give the standard errors in the call that fits the model.")
    return inner


def _parts(node: Node) -> list[Node]:
    """Of a | b | c."""
    return [*_parts(node.args[0]), node.args[1]] if node.calls("|") else [node]


def _subset(arguments: Arguments) -> Node | None:
    subset = arguments.take("subset")
    if subset is not None and subset.kind != "name" and not is_condition(subset):
        refuse(subset.spelling, "R takes numbers there as positions. Choose rows by a condition.")
    return subset


def _with_fixest_formula(formula: Node, arguments: Arguments) -> RCall:
    """y ~ x | absorbed | endogenous ~ instruments, where either later part may be lacking."""
    instruments = endogenous = None
    whole = formula.spelling
    if formula.args[0].calls("~"):
        formula, instruments = formula.args
    predictors, *others = _parts(formula.args[1])
    if instruments is not None and others:
        endogenous = others.pop()
    is_misplaced = instruments is not None and (endogenous is None or instruments.calls("|"))
    if len(others) > 1 or is_misplaced or formula.args[0].calls("~"):
        refuse(whole, "Write its parts as y ~ x | absorbed | endogenous ~ instruments.")
    absorbed = crossings(others[0]) if others and others[0].constant != 0 else ()
    options = arguments.options(absorbed)
    return RCall(formula.args[0], predictors, options, instruments, endogenous, _subset(arguments))


def _with_plain_formula(formula: Node, arguments: Arguments) -> RCall:
    """y ~ x, and for instruments y ~ d + x | z + x or y ~ x | d | z."""
    outcome, right = formula.args
    predictors, *others = _parts(right)
    takes_instruments = arguments.function in ("ivreg", "iv_robust")
    if takes_instruments and (outcome.calls("~") or len(others) > 2):
        refuse(formula.spelling, "Write it as y ~ d + x | z + x, where z instruments d.")
    if not takes_instruments and (outcome.calls("~") or others):
        linear = f"{arguments.function}() takes no | part. Write it with feols()."
        is_linear = arguments.options(()).family == "linear"
        refuse(formula.spelling, linear if is_linear else unsupported.ABSORBED_IN_NON_LINEAR)
    instruments, endogenous = [*reversed(others), None, None][:2]
    options = arguments.options(())
    return RCall(outcome, predictors, options, instruments, endogenous, _subset(arguments))


def read_call(text: str, columns: Collection[str]) -> RCall:
    """A bare formula is read as feols() would read it, which without a | is as lm() would."""
    command = _ASSIGNMENT.sub(r"\1", r_command(text))
    # These come first, since such calls hold much that the parser would stumble on.
    function = re.match(r"(?:summary\( ?)?([\w.]+)\(", command)
    if function and function[1] in unsupported.ESTIMATORS:
        refuse_function(function[1])
    if slopes := _SLOPES.search(re.sub(QUOTED, "q", command)):
        refuse(slopes[1], unsupported.VARYING_SLOPES)
    formula = _unwrapped(parse(command or "_", columns), columns)
    arguments = Arguments(Node("call", "feols"), columns)
    if formula.calls(*FITTERS):
        arguments = Arguments(formula, columns)
        formula = _unwrapped(arguments.take("formula") or formula, columns)
    if not formula.calls("~"):
        if formula.kind == "call":
            refuse_function(formula.value)
        raise InputError("Write the model as outcome ~ predictors, such as wage ~ age + region.")
    read = _with_fixest_formula if arguments.package == "fixest" else _with_plain_formula
    call = read(formula, arguments)
    arguments.refuse_the_rest()
    call.options.check(has_instruments=call.instruments is not None)
    return call
