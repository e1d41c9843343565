"""What + - * : and ^ mean to the right of an R formula's ~."""

from dpplan.data.formula import unsupported
from dpplan.data.formula.cells import Term, in_r_order
from dpplan.data.formula.evaluate import CONDITIONS
from dpplan.data.formula.syntax import Node, parse, quote_text
from dpplan.data.formula.terms import distinct, not_among
from dpplan.data.formula.unsupported import refuse, refuse_function
from dpplan.support.errors import InputError

# Stands among the terms where the last word on the intercept was 0 or - 1.
NO_INTERCEPT: Term = (Node("number", "0.0", spelling="0"),)


def _not_a_term(node: Node) -> InputError:
    return InputError(f'To use "{node.spelling}" as a term, write I({node.spelling}).')


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    return [tuple(dict.fromkeys(a + b)) for a in left for b in right]


def _as_factor(node: Node) -> Node:
    """fixest's i(year) and i(year, ref = 2019), in which the reference is a value."""
    if [each.keyword for each in node.args] not in ([""], ["", "ref"]):
        refuse_function("i")
    factor = f"factor({node.args[0].spelling})"
    if not node.args[1:]:
        return parse(factor)
    reference = node.args[1]
    if reference.kind != "text" and reference.constant is None:
        refuse(node.spelling, "Give one reference level.")
    level = reference.value if reference.constant is None else f"{reference.constant + 0:.15g}"
    return parse(f"relevel({factor}, ref = {quote_text(level)})")


def expand(node: Node, others: list[Term]) -> list[Term]:
    """`others` is what a dot stands for."""
    if node.calls("|"):
        refuse(f"({node.spelling})", unsupported.RANDOM_EFFECTS)
    if node.kind == "number" and node.spelling in ("T", "F"):
        raise InputError(f'The table has no column "{node.spelling}". Mind its letter case.')
    if node.kind == "number" and float(node.value) == 1:
        return [()]
    if (node.kind == "number" and float(node.value) == 0) or node.calls("u-"):
        if node.constant not in (0, -1) or node.spelling.replace(" ", "") == "-0":
            raise _not_a_term(node)
        return [NO_INTERCEPT]
    if node.spelling == ".":
        return distinct(others)
    is_bracketed = node.calls("(") and node.args[0].calls(*CONDITIONS) and node.names()
    if is_bracketed and not node.args[0].calls("|"):
        return [(node.args[0],)]
    if node.calls("(", "u+"):
        return expand(node.args[0], others)
    if node.calls("^"):
        return _power(node, others)
    if node.calls("+", "-", "*", ":"):
        left, right = (expand(side, others) for side in node.args)
        if node.calls("+"):
            return distinct([*not_among(left, [NO_INTERCEPT] * (() in right)), *right])
        if node.calls("-"):
            return _without(left, right, node)
        if {(), NO_INTERCEPT} & {*left, *right}:
            raise _not_a_term(node)
        return distinct((left + right if node.calls("*") else []) + _products(left, right))
    if node.calls("i"):
        return [(_as_factor(node),)]
    if node.kind == "call" and not node.value[0].isalpha():
        raise _not_a_term(node)
    if not node.names():
        raise InputError(
            f"{node.spelling} is not a column. Put a name with spaces or signs in backticks, and "
            "arithmetic inside I(), as in I(2 * x)."
        )
    return [(node,)]


def removed(node: Node, others: list[Term]) -> list[Node]:
    """The expressions that stand after a minus. `node` is one that `expand` has accepted."""
    if not node.calls("+", "-", "*", ":", "^", "(", "u+"):
        return []
    inner = [each for side in node.args for each in removed(side, others)]
    own = expand(node.args[1], others) if node.calls("-") else []
    return [*inner, *(each for term in own for each in term)]


def _without(terms: list[Term], unwanted: list[Term], node: Node) -> list[Term]:
    if () in unwanted:
        return distinct([*not_among(terms, unwanted), NO_INTERCEPT])
    if NO_INTERCEPT in unwanted:
        return list(not_among(terms, unwanted))
    gone = set(map(frozenset, unwanted))
    if not gone & set(map(frozenset, terms)):
        raise InputError(
            f'"- {node.args[1].spelling}" removes a term that the model doesn\'t have. To '
            "subtract, write I(a - b). Put a name with a hyphen in backticks."
        )
    return [term for term in terms if frozenset(term) not in gone]


def _power(node: Node, others: list[Term]) -> list[Term]:
    base, power = expand(node.args[0], others), node.args[1]
    # R reads a bare x^2 as x, in silence.
    if len(base) < 2 or power.kind != "number" or float(power.value) not in range(1, 10):
        raise _not_a_term(node)
    if NO_INTERCEPT in base:
        raise _not_a_term(node)
    terms = base
    for _ in range(int(float(power.value)) - 1):
        terms = distinct(_products(base, terms))
    return in_r_order(terms)
