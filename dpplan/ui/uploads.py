"""A visitor's files. They live in that visitor's session, in memory, and nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePath

import pandas as pd
import streamlit as st
from starlette.formparsers import MultiPartParser

from dpplan.hosting import uploads_allowed
from dpplan.tables.load import fingerprint, read_table
from dpplan.tables.source import TableSource
from dpplan.ui.display import callout, caption, literal, refuse
from dpplan.ui.inputs import button
from dpplan.ui.tab import current_tab, undoable

# Starlette moves any upload over 1 MB to a temporary file. Zero means never; Streamlit's own
# maxUploadSize still bounds the memory.
MultiPartParser.spool_max_size = 0

_UPLOADS, _TABLES = "uploads", "upload tables"
OWN_SIMULATORS = "own simulators"
_TABLES_KEPT = 3
_LONGEST_NAME = 300  # that a plan holds


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes = field(repr=False, compare=False)
    fingerprint: str


def _uploads() -> dict[str, Upload]:
    """The latest file of each box."""
    uploads: dict[str, Upload] = st.session_state.setdefault(_UPLOADS, {})
    return uploads


def upload_box(
    label: str,
    key: str,
    on_upload: Callable[[Upload], None] = lambda upload: None,
    on_removal: Callable[[], None] = lambda: None,
) -> Upload | None:
    """A box for one file. The file stays through page switches, until replaced or removed."""
    if not uploads_allowed(st.get_option("server.address")):
        callout(
            "Uploads are off here.",
            "This server is shared, so your file would leave your computer. Use the example "
            "table, or install dpplan on your own computer and run dpplan there.",
        )
        return None
    widget = f"upload {key}"

    def forget() -> None:
        _uploads().pop(key, None)
        for derived in (_TABLES, OWN_SIMULATORS):
            st.session_state.pop(derived, None)

    def remove() -> None:
        forget()
        on_removal()

    def keep() -> None:
        if (file := st.session_state[widget]) is None:
            return remove()
        forget()
        content = file.getvalue()
        _uploads()[key] = Upload(file.name[-_LONGEST_NAME:], content, fingerprint(content))
        return on_upload(_uploads()[key])

    shown = st.file_uploader(literal(label), key=widget, on_change=current_tab().act, args=(keep,))
    upload = _uploads().get(key)
    if upload is not None and shown is None:  # the box empties on a page switch
        caption(f"Using {upload.name}.")
        button("Remove the file", remove, key=f"{widget} remove")
    return upload


def find_upload(source: TableSource) -> Upload | None:
    """This visitor's file for `source`: by fingerprint, or by name if the plan has none."""
    for upload in _uploads().values():
        if upload.fingerprint == source.fingerprint or (
            source.fingerprint is None and upload.name == source.file
        ):
            return upload
    return None


def _use_instead(fingerprint: str, upload: Upload) -> None:
    tab = current_tab()
    with undoable(f"The plan now uses this {upload.name}."):
        tab.workspace = tab.workspace.refiled(fingerprint, upload.name, upload.fingerprint)


def _ask_for(source: TableSource) -> Upload:
    name = source.file or "a table"
    callout("This plan needs its table.", f"Plans and links never hold data. Upload {name}.")
    upload = upload_box("The plan's table", f"plan {source.fingerprint or source.file}")
    if upload is None:
        st.stop()
    if source.fingerprint is not None and source.fingerprint != upload.fingerprint:
        if upload.name == PurePath(name).name:
            why = f"This {upload.name} has been edited or saved again since the plan was made."
        else:
            why = f"{upload.name} is not the file that this plan was made with, which is {name}."
        refuse(f"{why} Upload the original, or go on with this one, whose numbers may differ.")
        button("Go on with this file", _use_instead, source.fingerprint, upload, type="primary")
        st.stop()
    return upload


def table_for(source: TableSource) -> pd.DataFrame | None:
    """The visitor's table, or None for an example. Stops the page until the file is here."""
    if source.example is not None:
        return None
    upload = find_upload(source) or _ask_for(source)
    tables: dict[object, pd.DataFrame] = st.session_state.setdefault(_TABLES, {})
    key = (upload, source.reading())
    if key not in tables:
        tables[key] = read_table(upload.content, upload.name, source)
        while len(tables) > _TABLES_KEPT:
            del tables[next(iter(tables))]
    return tables[key]
