"""From a table and a do-file to the visitor's project. The do-file is read, and never run."""

from dataclasses import dataclass
from functools import partial

import pandas as pd
import streamlit as st

from dpplan.data.tables.corrections import corrected
from dpplan.data.tables.examples import EXAMPLES
from dpplan.data.tables.load import NOTES, fingerprint, load_table
from dpplan.data.tables.profile import profile
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import listing
from dpplan.importing.do_file import import_do_file
from dpplan.profiles.profile import ServerProfile
from dpplan.project.editing import with_confidential_rows
from dpplan.project.plan import ProjectPlan
from dpplan.server.hosted import hosted_server
from dpplan.server.hosting import PLAN_UPLOAD_MEGABYTES
from dpplan.support.errors import InputError
from dpplan.ui.budget.confidential_rows import ROWS_LABEL, refusal_of_rows, rows_box, shared_rows
from dpplan.ui.budget.project import project_draft
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.own_data.table import FORMATS, plan_on
from dpplan.ui.regression.server import server_question
from dpplan.ui.shared.display import caption, literal, refuse
from dpplan.ui.shared.draft import Field
from dpplan.ui.shared.inputs import button, text_box
from dpplan.ui.shared.tab import current_tab, undoable
from dpplan.ui.shared.uploads import (
    Upload,
    find_upload,
    hosted_file,
    latest_upload,
    table_for,
    takes_uploads,
    upload_box,
)
from dpplan.ui.shared.work import compute
from dpplan.workspace.servers import on_server, with_server
from dpplan.workspace.slot import Slot

_FILE, _FILE_BOX, _PASTED = "do-file", "do-file box", "pasted do-file"
_SERVER, _ROWS = "server for the import", "rows for the import"
_PASTED_NAME = "the pasted lines"


@dataclass(frozen=True, eq=False)
class ChosenTable:
    source: TableSource
    frame: pd.DataFrame


def _reading_of(upload: Upload) -> TableSource:
    """With any corrections that the visitor made to it on the data page."""
    own, hosted = RegressionDraft().last_valid.data, hosted_server()
    plain = TableSource(file=upload.name, fingerprint=upload.fingerprint)
    if upload == hosted_file() and hosted and hosted.profile.data:
        plain = hosted.profile.data
    if own is not None and find_upload(own) == upload:
        return own.reading().model_copy(update={"treat_as": plain.treat_as})
    return plain


def _example_in_use() -> TableSource | None:
    if (hosted := hosted_server()) and hosted.profile.data:
        return hosted.profile.data
    own = RegressionDraft().last_valid.data
    return own.reading() if own and own.example else None


def _offer_corrections(upload: Upload) -> None:
    if st.button("Check or correct how it is read", icon=":material/tune:", type="tertiary"):
        current_tab().act(plan_on, RegressionDraft(), upload)
        st.switch_page("pages/data.py")


def _describe(table: ChosenTable, name: str) -> None:
    frame, source = table.frame, table.source
    size = f"{name} has {len(frame):,} rows and {frame.shape[1]:,} columns."
    caption(" ".join([size, *frame.attrs.get(NOTES, ())]))
    columns = compute(
        ("doubts", source), lambda _: profile(corrected(frame, source)), "Looking at the columns"
    )
    if doubted := [each.name for each in columns if each.doubt]:
        words = f"Some values in {listing(doubted)} may stand for missing."
        st.markdown(f":material/warning: {literal(words)}")


def choose_table() -> ChosenTable | None:
    """The one uploaded here, or else the regression's, the server's, or another of the tab's."""
    boxed = upload_box(FORMATS, "do-file's table") if takes_uploads() or not hosted_file() else None
    own = RegressionDraft().last_valid.data
    upload = boxed or (own and find_upload(own)) or hosted_file() or latest_upload()
    if upload is None:
        if (example := _example_in_use()) is None:
            return None
        shipped = ChosenTable(example, load_table(example, None))
        _describe(shipped, f"The example in use ({EXAMPLES[str(example.example)].title})")
        return shipped
    source, table = _reading_of(upload), None
    name = upload.name if upload is boxed else f"{upload.name}, which is already here,"
    try:
        if (frame := table_for(source)) is not None:
            _describe(table := ChosenTable(source, frame), name)
    except InputError as error:
        refuse(error)
    if upload is not hosted_file():
        _offer_corrections(upload)
    return table


def choose_do_file() -> Upload | None:
    """A do-file is code and holds no data, so it is taken where uploads are off."""
    state = st.session_state

    def keep() -> None:
        state[_FILE] = None
        if (file := state[_FILE_BOX]) is not None:
            state[_FILE] = Upload(file.name, file.getvalue(), fingerprint(file.getvalue()))

    boxed = st.file_uploader(
        "The Stata file that fits your models (.do)",
        key=_FILE_BOX,
        on_change=current_tab().act,
        args=(keep,),
        max_upload_size=PLAN_UPLOAD_MEGABYTES,
    )
    file: Upload | None = state.get(_FILE)
    with st.container():
        if file is not None and boxed is None:  # the box empties on a page switch
            caption(f"Using {file.name}.")
            button("Remove the do-file", state.__setitem__, _FILE, None)
    pasted = state.get(_PASTED, "")
    with st.expander("Or paste its lines", bool(pasted), key="paste a do-file"):
        field = Field(_PASTED, pasted, partial(state.__setitem__, _PASTED))
        text_box("Stata lines", field, lines=True, placeholder="regress wage education, robust")
        if file is not None and pasted.strip():
            caption(f"These lines are not used while {file.name} is here.")
    if file is None and pasted.strip():
        return Upload(_PASTED_NAME, pasted.encode(), fingerprint(pasted.encode()))
    return file


def choose_server() -> ServerProfile | None:
    """The present project keeps its own until the import replaces it."""
    own = project_draft().last_valid.server
    # An answer given here lapses if the visitor then chooses a server on another page.
    answered_for, answer = st.session_state.get(_SERVER, (own, own))
    server: ServerProfile | None = answer if answered_for == own else own
    server_question("import", server, lambda new: st.session_state.__setitem__(_SERVER, (own, new)))
    return server


def choose_rows(server: ServerProfile | None) -> float | None:
    """None where the server states them, or they are as many as the file's."""
    project = project_draft().last_valid
    earlier = None if project.server and project.server.n else shared_rows(project)
    rows: float | None = st.session_state.get(_ROWS, earlier)
    rows_box(_ROWS, server, rows, partial(st.session_state.__setitem__, _ROWS))
    return None if server and server.n else rows


def import_project(
    table: ChosenTable | None,
    do_file: Upload | None,
    server: ServerProfile | None,
    rows: float | None,
) -> ProjectPlan:
    """It becomes the visitor's project, and their other plans follow it to its server."""
    if table is None or do_file is None:
        lacking = ["the table"] * (table is None) + ["the do-file"] * (do_file is None)
        raise InputError(f"Choose {listing(lacking)} first.")
    if (refusal := refusal_of_rows(rows)) is not None:
        raise InputError(f"{ROWS_LABEL} {refusal.in_words()}")
    project = compute(
        ("import", do_file, table.source),
        partial(import_do_file, do_file.content, do_file.name, table.frame, table.source),
        "Reading the do-file",
    )
    project = on_server(project, server)
    if rows is not None:
        project = with_confidential_rows(project, int(rows))
    tab, earlier = current_tab(), project_draft().last_valid.server
    emptied = Slot(on_server(ProjectPlan(), earlier))  # a ledger would hold it to its server
    st.session_state.pop(_SERVER, None)
    words = f"The models of {do_file.name} are now your project."
    if server != earlier:
        words += f" You now plan for {server.name if server else 'no server in particular'}."
    with undoable(words):
        tab.workspace = with_server(tab.workspace, emptied, server)[0].with_slot(Slot(project))
    return project
