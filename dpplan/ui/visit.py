"""What surrounds every page: the link on arrival, the browser's copy of the work, and Undo.

The server keeps nothing between sessions. A new session draws from its link at once. If the tab
has kept a workspace, keeper.js hides the page and sends it, and the link counts only if it is new.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlencode

import streamlit as st

from dpplan.errors import InputError
from dpplan.ui.display import literal, refuse
from dpplan.ui.inputs import button
from dpplan.ui.pages import WORKSHOP, go_to_plan, kinds_of
from dpplan.ui.tab import REFUSAL, Tab, current_tab
from dpplan.workspace.address import Link, query_for
from dpplan.workspace.workspace import Workspace, default_plan

_SCRIPT = (Path(__file__).parent / "keeper.js").read_text(encoding="utf-8")
_VISIT, _KEEPER = "visit", "keeper"


@dataclass
class _Visit:
    page: str
    link: Link | InputError | None  # the one that the visitor arrived by, or what is wrong with it
    runs: int = 0
    restored: bool = False
    saved: bool = True


def _arrive(tab: Tab, page: str) -> _Visit:
    query = {name: st.query_params.get_all(name) for name in st.query_params}
    try:
        link = Link.of(query, is_lesson=page == WORKSHOP)
    except InputError as error:
        return _Visit(page, InputError(str(error)))
    tab.workspace = link.opened_in(tab.workspace)
    visit = st.session_state[_VISIT] = _Visit(page, link)
    # The workshop's links may carry any plan along.
    if link.plan is not None and link.plan.kind not in kinds_of(page) and page != WORKSHOP:
        go_to_plan(link.plan, query)
    return visit


def _restore(tab: Tab, visit: _Visit) -> None:
    stored = st.session_state[_KEEPER].get("stored")
    if visit.restored or not stored:
        return
    visit.restored = True
    try:
        kept = Workspace.from_text(stored["text"])
    except InputError as error:
        tab.news[REFUSAL] = str(error)
        return
    if stored["linkWasRead"]:
        visit.link = None
    tab.workspace = visit.link.opened_in(kept) if isinstance(visit.link, Link) else kept


def _note_saving(visit: _Visit) -> None:
    if report := st.session_state[_KEEPER].get("saved"):
        visit.saved = report["saved"]


def _query(workspace: Workspace, page: str) -> str:
    """The address mirrors the page's plan, so that it can be copied as a link."""
    if page == WORKSHOP:
        return urlencode(workspace.lesson)
    kind = workspace.latest_kind(kinds_of(page))
    plan = workspace.slots[kind].plan if kind in workspace.slots else default_plan(kind)
    return query_for(plan, workspace.pins if kind == "regression" else ()) if plan else ""


def _send_to_browser(tab: Tab, visit: _Visit) -> None:
    visit.runs += 1
    is_damaged = isinstance(visit.link, InputError)
    st.components.v2.component("dpplan_keeper", js=_SCRIPT)(
        key=_KEEPER,
        data={
            "session": tab.session,
            "run": f"{tab.session} {visit.runs}",
            "restored": visit.restored,
            "saved": visit.saved,
            "workspace": tab.workspace.text,
            "query": None if is_damaged else _query(tab.workspace, visit.page),
        },
        on_stored_change=lambda: _restore(tab, visit),
        on_saved_change=lambda: _note_saving(visit),
        on_woken_change=lambda: None,
    )


def _offer_undo(tab: Tab) -> None:
    def undo() -> None:
        tab.workspace = tab.workspace.undone()

    def dismiss() -> None:
        tab.workspace = replace(tab.workspace, steps=())

    with st.container(horizontal=True, vertical_alignment="center", key="undo"):
        st.markdown(literal(tab.workspace.steps[-1].words), width="content")
        button("Undo", undo, icon=":material/undo:", type="tertiary")
        button("Dismiss", dismiss, icon=":material/close:", type="tertiary")


def begin_page(page: str) -> None:
    """Call this before the page runs. It stops the run if the visitor's link is damaged."""
    tab = current_tab()
    visit: _Visit = st.session_state.get(_VISIT) or _arrive(tab, page)
    st.session_state[_VISIT] = visit
    tab.take_edits()  # any whose callback a later message cut short
    if visit.page != page:
        visit.page, tab.news = page, {}
    _send_to_browser(tab, visit)
    tab.notices = st.container(key="notices", gap="xsmall")
    with tab.notices:
        if not visit.saved:
            refuse("This browser can't keep your work through a reload. Save it as a file.")
        if REFUSAL in tab.news:
            refuse(tab.news[REFUSAL])
        if tab.workspace.steps:
            _offer_undo(tab)
    if isinstance(visit.link, InputError):
        refuse(visit.link)
        button("Go on without the link", setattr, visit, "link", None)
        st.stop()
