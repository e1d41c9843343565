"""A visitor's files. They live in that visitor's session, in memory, and nowhere else."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath

import pandas as pd
import streamlit as st

from dpplan.data.tables.limits import REMEDY
from dpplan.data.tables.load import fingerprint, read_table
from dpplan.data.tables.source import TableSource
from dpplan.server.hosted import HostedServer, hosted_server
from dpplan.server.hosting import ROOM_TABLES_BYTES, declared_shared, uploads_allowed
from dpplan.support.errors import InputError
from dpplan.support.footprint import footprint
from dpplan.support.memo import Memo
from dpplan.support.memory import MB
from dpplan.ui.shared.display import callout, caption, literal, refuse
from dpplan.ui.shared.inputs import button
from dpplan.ui.shared.tab import current_tab, undoable
from dpplan.ui.shared.work import RECENT_WORK, compute_unseen

_UPLOADS, _TABLES = "uploads", "upload tables"
OWN_SIMULATORS, OWN_BENCH = "own simulators", "project bench"
_TABLES_KEPT = 3
_LONGEST_NAME = 300  # that a plan holds

# Of every visitor's tables, for as long as anything holds them.
_table_bytes: dict[int, int] = {}


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes = field(repr=False, compare=False)
    fingerprint: str


def _uploads() -> dict[str, Upload]:
    """The latest file of each box."""
    uploads: dict[str, Upload] = st.session_state.setdefault(_UPLOADS, {})
    return uploads


@cache
def _as_upload(hosted: HostedServer) -> Upload | None:
    data = hosted.data
    return Upload(data["file"], b"", data["fingerprint"]) if "file" in data else None


def hosted_file() -> Upload | None:
    """The operator's synthetic file, which every visitor has. It is read, so it has no bytes."""
    return _as_upload(hosted) if (hosted := hosted_server()) else None


def takes_uploads() -> bool:
    return uploads_allowed(st.get_option("server.address"))


def upload_box(
    label: str, key: str, on_upload: Callable[[Upload], None] = lambda upload: None
) -> Upload | None:
    """A box for one file. The file stays through page switches, until replaced or removed."""
    if not takes_uploads():
        instead = "the server's synthetic file" if hosted_file() else "the example table"
        callout(
            "Uploads are off here.",
            f"This server is shared, so your file would leave your computer. Use {instead}, "
            "or install dpplan on your own computer and run dpplan there.",
        )
        return None
    widget = f"upload {key}"

    def forget() -> None:
        if _uploads().pop(key, None) is None:
            return
        for derived in (_TABLES, OWN_SIMULATORS, OWN_BENCH, RECENT_WORK):
            st.session_state.pop(derived, None)

    def keep() -> None:
        # A browser may report an empty box between two files, so that changes no plan.
        forget()
        if (file := st.session_state[widget]) is not None:
            content = file.getvalue()
            _uploads()[key] = Upload(file.name[-_LONGEST_NAME:], content, fingerprint(content))
            on_upload(_uploads()[key])

    shown = st.file_uploader(literal(label), key=widget, on_change=current_tab().act, args=(keep,))
    upload = _uploads().get(key)
    if upload is not None and shown is None:  # the box empties on a page switch
        caption(f"Using {upload.name}.")
        button("Remove the file", forget, key=f"{widget} remove")
    return upload


def latest_upload() -> Upload | None:
    return next(reversed(_uploads().values()), None)


def find_upload(source: TableSource) -> Upload | None:
    """This visitor's file for `source`: by fingerprint, or by name if the plan has none."""
    for upload in filter(None, [*_uploads().values(), hosted_file()]):
        if upload.fingerprint == source.fingerprint or (
            source.fingerprint is None and upload.name == source.file
        ):
            return upload
    return None


def _use_instead(source: TableSource, upload: Upload) -> None:
    tab = current_tab()
    with undoable(f"Your plans now use this {upload.name}."):
        tab.workspace = tab.workspace.refiled(source, upload.name, upload.fingerprint)


def _ask_for(source: TableSource) -> Upload:
    name = source.file or "a table"
    namesake = next((own for own in _uploads().values() if own.name == PurePath(name).name), None)
    if namesake is None:
        callout("This plan needs its table.", f"Plans and links never hold data. Upload {name}.")
    upload = upload_box("The plan's table", f"plan {source.fingerprint or source.file}") or namesake
    if upload is None:
        if source.file and (hosted := hosted_file()):
            button("Go on with the server's synthetic file", _use_instead, source, hosted)
        st.stop()
    if source.fingerprint is not None and source.fingerprint != upload.fingerprint:
        if upload.name == PurePath(name).name:
            why = f"This {upload.name} has been edited or saved again since the plan was made."
        else:
            why = f"{upload.name} is not the file that this plan was made with, which is {name}."
        refuse(f"{why} Upload the original, or go on with this one, whose numbers may differ.")
        button("Go on with this file", _use_instead, source, upload, type="primary")
        st.stop()
    return upload


def _read(upload: Upload, source: TableSource) -> pd.DataFrame:
    """A shared server bounds all its visitors' tables together."""
    table = read_table(upload.content, upload.name, source)
    if not declared_shared():
        return table
    size, most = footprint(table), ROOM_TABLES_BYTES
    if size > (free := most - sum(_table_bytes.copy().values())):
        later = " Or try again when others have left." if size <= most else ""
        raise InputError(
            f"{upload.name} takes {size / MB:,.0f} MB once read, and this shared server has "
            f"{max(free, 0) / MB:,.0f} MB free for tables. {REMEDY}{later}"
        )
    _table_bytes[id(table)] = size
    weakref.finalize(table, _table_bytes.pop, id(table))
    return table


def table_for(source: TableSource) -> pd.DataFrame | None:
    """The visitor's table, or None for an example. Stops the page until the file is here."""
    if source.example is not None:
        return None
    upload = find_upload(source) or _ask_for(source)
    if upload is hosted_file() and (hosted := hosted_server()):
        return hosted.table  # whatever uses it applies the plan's further types and missing codes
    tables: Memo[pd.DataFrame] = st.session_state.setdefault(_TABLES, Memo(_TABLES_KEPT))
    key = (upload, source.reading())
    return tables.get(key, lambda: compute_unseen(lambda: _read(upload, source)))
