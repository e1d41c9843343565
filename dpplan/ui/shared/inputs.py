"""Boxes and buttons. Every change to the workspace starts at one of them.

Labels are Markdown, as Streamlit's are, so a user's text in one goes through `literal`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from dpplan.plan.base import Key
from dpplan.ui.shared.display import literal
from dpplan.ui.shared.draft import Draft, Field
from dpplan.ui.shared.tab import current_tab

Options = Iterable[Any] | Mapping[Any, str]  # a mapping gives each option's words


def button(label: str, action: Callable[..., object], *arguments: Any, **options: Any) -> None:
    """`action` runs after every pending edit, so it must read the plan itself, when it runs."""
    st.button(label, on_click=current_tab().act, args=(action, *arguments), **options)


def _box(field: Field, shown: Any, read: Callable[[Any], Any] | None = None) -> dict[str, Any]:
    edit = field.edit if read is None else lambda value: field.edit(read(value))
    return current_tab().box(field.name, shown, edit)


def _not_taken(label: str, reason: str, in_use: str) -> None:
    """Under the box, and above the page too: the box may be out of view."""
    st.error(reason, icon=":material/error:")
    if (notices := current_tab().notices) is not None:
        words = f"“{label}” is not valid, so this page still uses its last valid value{in_use}."
        notices.warning(words, icon=":material/warning:")


def number_box(
    label: str,
    field: Field,
    *,
    blank: str = "",
    scale: float = 1,
    step: float = 0.1,
    **options: Any,
) -> None:
    """Takes any number, also as 2e5. The plan, not the box, refuses a bad one.

    With `blank`, the words for no value, it may be left empty.
    """

    def read(value: float | None) -> float | None:
        return value if value is None or scale == 1 else float(f"{value / scale:.15g}")

    def show(value: float | None) -> float | None:
        return value if value is None else float(value if scale == 1 else f"{value * scale:.15g}")

    shown = show(field.shown)
    box = _box(field, shown, read)
    if blank and shown is not None:  # only a box with no default can be emptied
        st.session_state[box["key"]] = shown
    # The message has a place of its own, so that what follows isn't redrawn, and snapped shut.
    with st.container(gap="xsmall", width=options.pop("width", "stretch")):
        st.number_input(
            label,
            value=None if blank else shown,
            step=float(step),
            format="%g",
            placeholder=blank or None,
            **options,
            **box,
        )
        if field.refusal is not None:
            in_use = "" if field.in_use is None else f", {show(field.in_use):,.12g}"
            _not_taken(label, f"{label} {literal(field.refusal.in_words(scale))}", in_use)


def percent_box(label: str, field: Field, step: float = 1, **options: Any) -> None:
    number_box(f"{label} (%)", field, scale=100, step=step, **options)


def limit_boxes(
    draft: Draft[Any],
    key: Key,
    labels: tuple[str, str],
    default: Sequence[float | None] = (None, None),
    **options: Any,
) -> None:
    """A lower and an upper limit. Either may be typed first."""

    def moved(side: int, value: float | None) -> dict[Key, Any]:
        ends = [value if at == side else end for at, end in enumerate(draft.get(key, default))]
        return {key: None if ends == [None, None] else ends}

    ends, pair = draft.get(key, default), draft.bind(key)
    with st.container(gap="xsmall", width=options.pop("width", "stretch")):
        for side, column in enumerate(st.columns(2)):
            with column:
                field = draft.field(f"{key!r} {side}", ends[side], partial(moved, side))
                number_box(labels[side], field, **options)
        if pair.refusal is not None:
            reason = "Both limits must be numbers of an ordinary size."
            if None in ends:
                reason = "Give both limits."
            elif ends[0] >= ends[1]:
                reason = "The lower limit must be below the upper one."
            kept = pair.in_use or default
            in_use = "" if None in kept else f", {kept[0]:,.10g} to {kept[1]:,.10g}"
            is_upper = ends[1] is None or (ends[0] is not None and ends[0] == kept[0])
            _not_taken(labels[is_upper], reason, in_use)


def text_box(label: str, field: Field, lines: bool = False, **options: Any) -> None:
    box = _box(field, field.shown)
    with st.container(gap="xsmall", width=options.pop("width", "stretch")):
        if lines:
            st.text_area(label, field.shown, height="content", **options, **box)
        else:
            st.text_input(label, field.shown, **options, **box)
        if field.refusal is not None:
            _not_taken(label, f"{label} {literal(field.refusal.in_words())}", "")


def toggle(label: str, field: Field, **options: Any) -> None:
    st.toggle(label, bool(field.shown), **options, **_box(field, bool(field.shown)))


def _one_of(choices: Options, field: Field) -> dict[str, Any]:
    values = list(choices)
    index = values.index(field.shown) if field.shown in values else None
    words = {"format_func": choices.__getitem__} if isinstance(choices, Mapping) else {}
    box = _box(field, None if index is None else values[index])
    return {"options": values, "index": index, **words, **box}


def select(label: str, choices: Options, field: Field, blank: str = "", **options: Any) -> None:
    """With `blank`, those words come first, and stand for no value."""
    if blank:
        words = choices if isinstance(choices, Mapping) else {each: str(each) for each in choices}
        choices, edit = {blank: blank, **words}, field.edit
        shown = blank if field.shown is None else field.shown
        field = replace(field, shown=shown, edit=lambda new: edit(None if new == blank else new))
    st.selectbox(label, **_one_of(choices, field), **options)


def radio(label: str, choices: Options, field: Field, **options: Any) -> None:
    st.radio(label, **_one_of(choices, field), **options)


def multiselect(label: str, choices: Iterable[Any], field: Field, **options: Any) -> None:
    """What is chosen is always on offer, so that it can be taken out."""
    shown = list(dict.fromkeys(field.shown or ()))
    values = list(dict.fromkeys([*choices, *shown]))
    st.multiselect(label, values, shown, **options, **_box(field, shown))


def slider(label: str, steps: Sequence[float], field: Field, **options: Any) -> None:
    """It shows the step nearest to the value."""
    nearest = min(steps, key=lambda step: abs(step - field.shown))
    st.select_slider(label, steps, nearest, **options, **_box(field, nearest))


def log_steps(
    low: float, high: float, multiples: Sequence[float] = (1, 1.5, 2, 3, 5, 7)
) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = [float(f"{multiple}e{power}") for power in powers for multiple in multiples]
    return [step for step in steps if low <= step <= high]


def log_slider(label: str, field: Field, steps: Sequence[float], step: float, help: str) -> None:
    """A box for an exact value, over a slider on a log scale."""
    number_box(label, field, step=step, help=help)
    slider(
        f"{label}, on a log scale",
        steps,
        replace(field, name=f"{field.name} slider"),
        format_func=lambda value: f"{value:,.0f}" if value >= 1000 else f"{value:g}",
        label_visibility="collapsed",
    )
