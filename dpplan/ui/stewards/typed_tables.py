"""The grid in which a steward types the tables to value."""

from typing import Any

import pandas as pd
import streamlit as st

from dpplan.stewardship.valuation.examples import talk_tables
from dpplan.stewardship.valuation.preferences import PUBLISHED, Preferences
from dpplan.stewardship.valuation.values import value_tables
from dpplan.ui.shared.display import caption, refuse
from dpplan.ui.shared.draft import Draft
from dpplan.ui.shared.tab import current_tab

_GRID = "typed tables"


def _as_candidates(rows: pd.DataFrame) -> list[dict[str, Any]]:
    candidates = []
    for row in rows.dropna(subset="name").to_dict("records"):
        given = {str(name): value for name, value in row.items() if pd.notna(value)}
        own = {name: given.pop(name) for name in ("name", "cells", "sensitivity") if name in given}
        candidates.append(own | {"characteristics": {k: v for k, v in given.items() if v}})
    return candidates


def talk_candidates() -> list[dict[str, Any]]:
    tables, _, means = value_tables(talk_tables(), PUBLISHED)
    rows = tables[["table", "cells"]].join(means, on="table")
    return _as_candidates(rows.rename(columns={"table": "name"}))


def _edited(start: pd.DataFrame, edits: dict[str, Any]) -> pd.DataFrame:
    rows = [
        row | edits["edited_rows"].get(at, {})
        for at, row in enumerate(start.to_dict("records"))
        if at not in edits["deleted_rows"]
    ]
    return pd.DataFrame([*rows, *edits["added_rows"]], columns=start.columns)


def table_editor(draft: Draft[Any], preferences: Preferences) -> None:
    """The grid holds only its changes to a first frame. It starts anew if anything else changes."""
    tab, grid = current_tab(), st.session_state.get(_GRID)

    def shown() -> tuple[object, ...]:
        return draft.get("tables"), *preferences.coefficients

    if grid is None or grid["shown"] != shown() or grid["key"] not in st.session_state:
        rows = pd.DataFrame(
            {"sensitivity": 1.0, **table, **table["characteristics"]}
            for table in draft.get("tables")
        ).drop(columns="characteristics")
        names = [*dict.fromkeys(["name", "cells", "sensitivity", *rows, *preferences.coefficients])]
        start = rows.reindex(columns=names).fillna(0).astype(dict.fromkeys(names[2:], float))
        grid = st.session_state[_GRID] = {"key": tab.new_key(), "start": start, "shown": shown()}

    def edit() -> None:
        tables = _as_candidates(_edited(grid["start"], st.session_state[grid["key"]]))
        draft.replace({"tables": tables}, "A table was deleted." * (len(tables) < count))
        grid["shown"] = shown()

    count = len(draft.get("tables"))
    caption(
        "One row a table. Under each characteristic, give the share of its cells that have it, "
        "from 0 to 1. Sensitivity is the most that one person changes all its cells, in sum."
    )
    st.data_editor(
        grid["start"],
        num_rows="dynamic",
        hide_index=True,
        key=grid["key"],
        on_change=tab.act,
        args=(edit,),
    )
    if (refusal := draft.bind("tables").refusal) is not None:
        rows_at_fault = [f" in row {part + 1}" for part in refusal.path if isinstance(part, int)]
        column = f"“{refusal.path[-1]}”{''.join(rows_at_fault)}"
        refuse(f"{column} {refusal.in_words()} This page still uses the last valid tables.")
