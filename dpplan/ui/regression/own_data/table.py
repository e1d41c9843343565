"""Choosing the table: an upload or an example."""

from contextlib import suppress
from typing import Any

import pandas as pd
import streamlit as st

from dpplan.data.formula.reading import read_model
from dpplan.data.formula.values import column_named
from dpplan.data.steps.applying import prepared
from dpplan.data.tables.examples import EXAMPLES
from dpplan.data.tables.source import TableSource
from dpplan.regression.presets import changes_for_example, changes_for_table
from dpplan.server.hosted import hosted_server
from dpplan.support.errors import InputError
from dpplan.ui.regression.draft import HOSTED_TABLE, OWN_TABLE, RegressionDraft
from dpplan.ui.shared.display import callout, caption, literal
from dpplan.ui.shared.first_plans import changes_for_hosted_table
from dpplan.ui.shared.inputs import button
from dpplan.ui.shared.tab import current_tab, undoable
from dpplan.ui.shared.uploads import (
    Upload,
    find_upload,
    hosted_file,
    table_for,
    takes_uploads,
    upload_box,
)

LAYOUT_KEYS = ("sheet", "header_row", "separator", "decimal", "encoding")
CORRECTION_KEYS = ("types", "missing", "column_missing")
FORMATS = "CSV, Excel, Stata, SPSS, SAS, R or Parquet"
_OTHER_FILE = "other file than the plan's"


def _upload_of(data: dict[str, Any]) -> Upload | None:
    return find_upload(TableSource(file=data.get("file"), fingerprint=data.get("fingerprint")))


def _has_the_columns(frame: pd.DataFrame, data: dict[str, Any]) -> bool:
    try:
        frame = prepared(frame, data.get("steps", ""))
        for name in read_model(data["formula"], frame).mentioned:
            column_named(frame, name)
    except InputError:
        return False
    return True


def _settings_for(upload: Upload, old: dict[str, Any]) -> dict[str, Any] | None:
    """The [data] section for a corrected file, or another with the model's columns; or None."""
    named = {"file": upload.name, "fingerprint": upload.fingerprint}
    if old.get("file") == upload.name or old.get("fingerprint") == upload.fingerprint:
        return old | named
    if "file" not in old:
        return None
    kept = {key: value for key, value in old.items() if key not in LAYOUT_KEYS} | named
    with suppress(InputError):  # a file that needs a choice first, such as of its sheet
        if (frame := table_for(TableSource(**named))) is not None:
            if not _has_the_columns(frame, old):
                return None
            for key in ("types", "column_missing"):
                kept[key] = {name: v for name, v in old.get(key, {}).items() if name in frame}
    return kept


def plan_on(draft: RegressionDraft, upload: Upload, was_awaited: bool = False) -> None:
    """A file that doesn't suit a plan which waits for its own is a slip, and changes nothing."""
    if draft.source != OWN_TABLE and (aside := draft.plan_aside(OWN_TABLE)):
        draft.switch_source(aside)
    old = draft.get("data", {})
    data = _settings_for(upload, old)
    if data is None and was_awaited:
        return
    if data is None:
        named = {"file": upload.name, "fingerprint": upload.fingerprint, "formula": ""}
        loses_a_model = draft.source == OWN_TABLE and old["formula"]
        with undoable(f"{upload.name} started a new plan." if loses_a_model else ""):
            draft.switch_source(changes_for_table(named), resume=False)
        return
    draft.change({"data": data})
    if old.get("fingerprint") not in (None, upload.fingerprint) and old["formula"]:
        current_tab().news[_OTHER_FILE] = (
            f"This file differs from the {old.get('file')} that the plan was made with. The plan "
            "now uses this one, with the same settings."
        )


def choose_table(draft: RegressionDraft) -> Upload | None:
    """The plan's upload, or None for an example. Stops the page while there is no table."""
    data = draft.get("data", {})
    upload = _upload_of(data) if data and "example" not in data else None
    awaits = upload is None and "file" in data and bool(data["formula"])
    boxed = None
    if takes_uploads() or draft.source != HOSTED_TABLE:
        boxed = upload_box(FORMATS, "regression", lambda new: plan_on(draft, new, awaits))
    with st.container(horizontal=True, vertical_alignment="center"):
        if "example" in data:
            example = EXAMPLES[data["example"]]
            caption(f"The plan uses an example: {example.title}. {example.credit}")
        elif upload is None and "file" in data:
            other = f"It is not {boxed.name}. " if boxed and boxed.name != data["file"] else ""
            callout(
                "The plan needs its table.",
                f"{other}Upload {data['file']}, or another file with the model's columns. Your "
                "settings are kept.",
            )
        elif upload is not None and draft.source == HOSTED_TABLE:
            caption(f"Using the server's synthetic file, {upload.name}.")
        elif upload is not None and upload is not boxed:
            caption(f"Using {upload.name}.")
        elif words := current_tab().news.get(_OTHER_FILE):
            caption(words)
        if boxed is not None and upload is None:
            button(f"Plan on {literal(boxed.name)}", plan_on, draft, boxed, type="primary")
        if hosted_file() and draft.source != HOSTED_TABLE:
            hosted = changes_for_hosted_table("regression", hosted_server())
            button("Use the server's synthetic file", draft.switch_source, hosted)
        if upload is None and "example" not in data:
            button("Try an example table", draft.switch_source, changes_for_example())
            st.stop()
    return upload
