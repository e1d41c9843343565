"""Inputs about a planning file, shared by the pages that give a verdict on one."""

from collections.abc import Iterable, Mapping
from typing import Any

from dpplan.display.formatting import listing
from dpplan.ui.shared.display import literal
from dpplan.ui.shared.draft import Draft
from dpplan.ui.shared.inputs import button, toggle


def population_toggle(draft: Draft[Any]) -> None:
    toggle(
        "The file is the whole population",
        draft.field(
            "treat as",
            draft.get("data.treat_as") == "population",
            lambda on: {"data.treat_as": "population" if on else "sample"},
        ),
        help="Leave this off unless the confidential data have no values beyond the file's. When "
        "it is on, no allowance is made for tails, effects or repeated units.",
    )


def declare_missing(draft: Draft[Any], column: str, codes: Iterable[str]) -> None:
    key = ("data", "column_missing", column)
    draft.change({key: list(dict.fromkeys([*draft.get(key, []), *codes]))})


def declare_buttons(draft: Draft[Any], suspects: Mapping[str, tuple[str, ...]]) -> None:
    """One click for each column's likely missing codes."""
    for name, codes in suspects.items():
        label = literal(f"Declare {listing(codes, 6)} missing in {name}")
        button(label, declare_missing, draft, name, codes, key=f"declare beside the verdict {name}")
