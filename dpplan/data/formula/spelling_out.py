"""A model in words that mean the same on any table with its columns."""

from collections.abc import Mapping
from dataclasses import replace

from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.factors import stated_reference
from dpplan.data.formula.syntax import MAX_CHARACTERS, Node, parse, quote_text
from dpplan.data.formula.terms import Model


def spelt_out(model: Model, typed: str, levels: Mapping[str, tuple[str, ...]]) -> str:
    """`typed`, unless it names columns by a pattern, or a reference level by its rank.

    `levels` has each factor's levels, with the reference first.
    """

    def pinned(node: Node) -> Node:
        reference = stated_reference(node)
        if reference is None or node.label not in levels:
            return node
        if reference.kind == "text" and reference.keyword != "base":
            return node
        factor = node.args[0] if node.calls("relevel") else node
        return parse(f"relevel({factor.spelling}, ref = {quote_text(levels[node.label][0])})")

    fixed = model.with_nodes(pinned)
    if model.call is None or (fixed.every_term == model.every_term and not model.has_pattern):
        return typed
    call = replace(fixed, dialect=Dialect.R).call
    return call if call and len(call) <= MAX_CHARACTERS else typed
