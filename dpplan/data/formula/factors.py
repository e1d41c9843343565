"""A factor's levels: which there are, their order, and which is the reference."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpplan.data.formula.functions import members
from dpplan.data.formula.syntax import Node, quote_text
from dpplan.data.formula.values import Labels, quoted
from dpplan.data.formula.variables import MAX_TERMS
from dpplan.support.errors import InputError, suggest


def _level_spelt(node: Node) -> str:
    return node.value if node.constant is None else f"{node.constant + 0:.15g}"


def _place_of_member(member: Node, labels: Labels) -> int | None:
    """A number means the code behind a label, as it does in a comparison."""
    if member.constant is not None and labels.numbers is not None:
        return labels.numbers.index(member.constant) if member.constant in labels.numbers else None
    return labels.place_of(_level_spelt(member))


def factor(node: Node, labels: Labels) -> Labels:
    """R's factor(x, levels, labels). A value that isn't among stated levels is missing."""
    options = {each.keyword: members(each) for each in node.args[1:] if each.keyword}
    free = [name for name in ("levels", "labels") if name not in options]
    unnamed = [members(each) for each in node.args[1:] if not each.keyword]
    options |= dict(zip(free, unnamed, strict=False))
    labels = labels.without_unused()
    places: list[int | None] = [*range(len(labels.levels))]
    if "levels" in options:
        places = [_place_of_member(member, labels) for member in options["levels"]]
        for member, place in zip(options["levels"], places, strict=True):
            if place is None and member.kind == "text":
                check_level(member.value, labels, node.args[0])
    found = [place for place in places if place is not None]
    if len(set(found)) < len(found):
        raise InputError(f'"{node.spelling}" lists a level twice. List each once.')
    labels = labels.reordered(found) if options else labels
    if "labels" not in options:
        return labels
    names = [_level_spelt(member) for member in options["labels"]]
    if not len(set(names)) == len(names) == len(places):
        raise InputError(f'In "{node.spelling}", give {len(places)} different labels, one a level.')
    used = tuple(name for name, place in zip(names, places, strict=True) if place is not None)
    return replace(labels, levels=used, numbers=None, declared=True)


def _not_a_level(level: str, name: str, levels: Sequence[str]) -> InputError:
    hint = suggest(level, levels) or f" Choose from {quoted(levels, 8)}."
    return InputError(f'The reference level "{level}" of "{name}" is in no row used.{hint}')


def _reference_place(node: Node, labels: Labels) -> int:
    """A number is a position among the whole table's levels or, if it can't be, a level."""
    reference = node.args[1]
    if reference.constant is not None and reference.constant in range(1, len(labels.levels) + 1):
        return int(reference.constant) - 1
    if (place := labels.place_of(_level_spelt(reference))) is None:
        raise _not_a_level(_level_spelt(reference), node.label, labels.levels[:1000])
    return place


def releveled(node: Node, labels: Labels) -> Labels:
    """`base =` goes by the rows used, so it waits for `prepare_factor`."""
    if node.args[1].keyword == "base":
        return labels
    return labels.with_first(_reference_place(node, labels))


def reference_note(node: Node, labels: Labels) -> str:
    """What a reader may not expect of a relevel() of these `labels`. Empty if nothing."""
    reference = node.args[1]
    if reference.keyword == "base" or reference.constant is None:
        return ""
    place, spelt = _reference_place(node, labels), labels.place_of(_level_spelt(reference))
    if spelt is None:
        return ""
    said = f'The reference level of "{node.label}" is "{labels.levels[place]}"'
    level = quote_text(labels.levels[spelt])
    if reference.constant not in range(1, len(labels.levels) + 1):
        return (
            f"{said}. R would read ref = {reference.spelling} as a position: write ref = {level}."
        )
    if place == spelt:
        return ""
    return (
        f"{said}, since in R ref = {reference.spelling} is a position. For the level {level}, "
        f"write ref = {level}."
    )


def stated_reference(node: Node) -> Node | None:
    """The argument of the relevel() that settles this factor's reference level."""
    if node.calls("relevel"):
        return node.args[1]
    is_wrapper = node.calls("factor", "(", "I") and len(node.args) == 1
    return stated_reference(node.args[0]) if is_wrapper else None


def _base_place(base: Node, labels: Labels, name: str) -> int:
    """Stata's ib(first), ib(last), ib(freq) and ib(#2)."""
    order = labels.by_code()
    if base.value == "freq":
        return order[int(np.bincount(labels.codes)[order].argmax())]
    position = {"first": 1, "last": len(order)}.get(base.value) or int(float(base.value))
    if position > len(order):
        raise InputError(
            f'"{name}" has {len(order)} levels, so level {position} is no base for it.'
        )
    return order[position - 1]


def _check_is_a_category(node: Node, labels: Labels) -> None:
    levels, name = labels.levels, node.label
    if node.kind == "name" and (stray := labels.stray_text()):
        raise InputError(
            f'"{name}" holds numbers mixed with text, such as {quoted(stray[:3])}. Declare those '
            f"as missing codes, or write factor({node.spelling}) if it is a category."
        )
    if node.kind == "name" and labels.spells_decimals():
        raise InputError(
            f'"{name}" holds numbers as text, such as {quoted(levels[:3])}. Set its type to '
            f"number, or write factor({node.spelling}) if it is a category."
        )
    if len(levels) > MAX_TERMS or (len(levels) > 10 and 2 * len(levels) > len(labels.codes)):
        raise InputError(
            f'"{name}" has {len(levels):,} different values in {len(labels.codes):,} rows, like an '
            f"ID, and a model may have {MAX_TERMS} terms. Leave it out, group its values, use "
            f"it as a number, or absorb it, as in y ~ x | {node.label} or with areg."
        )
    if not labels.declared:
        _check_case(levels, node)


def prepare_factor(node: Node, labels: Labels, reference: str | None) -> Labels:
    """The levels in the rows used, with the reference first. The formula's own outranks another."""
    used = labels.without_unused()
    _check_is_a_category(node, used)
    if (stated := stated_reference(node)) is not None:
        if stated.keyword == "base":
            return used.with_first(_base_place(stated, used, node.label))
        reference = labels.levels[0]
    if reference is None:
        return used
    if (place := used.place_of(reference)) is None or (stated and reference not in used.levels):
        raise _not_a_level(reference, node.label, used.levels)
    return used.with_first(place)


def check_level(text: str, labels: Labels, node: Node) -> None:
    """A misspelt level would otherwise keep or drop every row in silence."""
    if text not in labels.levels:
        hint = suggest(text, labels.levels[:1000]) or f" It has {quoted(labels.levels[:200], 8)}."
        raise InputError(f'"{node.label}" has no value "{text}".{hint}')
    if not labels.declared:
        _check_case([level for level in labels.levels if _folded(level) == _folded(text)], node)


def _folded(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).lower().split()).rstrip(".")


def _check_case(levels: Sequence[str], node: Node) -> None:
    """Refuse levels that differ only in case or a full stop, unless factor() says it is meant."""
    seen: dict[str, str] = {}
    for level in levels if node.kind == "name" else ():
        if (other := seen.setdefault(_folded(level), level)) != level:
            is_case_alone = other.lower() == level.lower()
            merge = f"Write tolower({node.spelling})" if is_case_alone else "Correct the file"
            raise InputError(
                f'"{node.label}" has both "{other}" and "{level}". {merge} to merge them, or '
                f"write factor({node.spelling}) to keep them apart."
            )
