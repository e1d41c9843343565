"""What surrounds every page: the link on arrival, the browser's copy of the work, and Undo.

The server keeps nothing between sessions. A new one waits for keeper.js to send what the tab has
kept, and then opens the link only if it is new. A browser that has never been here, and so lacks
the keeper's cookie, has kept nothing and doesn't wait.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlencode

import streamlit as st

from dpplan.plan.base import Plan
from dpplan.server.hosted import hosted_server
from dpplan.support.errors import InputError
from dpplan.ui.shared.display import callout, download, literal, refuse
from dpplan.ui.shared.draft import Draft
from dpplan.ui.shared.inputs import button
from dpplan.ui.shared.pages import WORKSHOP, go_to_plan, kinds_of
from dpplan.ui.shared.tab import REFUSAL, SERVER_NEWS, Tab, current_tab, undoable
from dpplan.workspace.address import Link, query_for
from dpplan.workspace.servers import kept_to
from dpplan.workspace.workspace import Workspace, default_plan

_SCRIPT = (Path(__file__).parent / "keeper.js").read_text(encoding="utf-8")
_VISIT, _KEEPER, _COOKIE = "visit", "keeper", "dpplan_was_here"


@dataclass
class _Visit:
    page: str
    query: dict[str, list[str]]  # of the link that the visitor arrived by
    waits: bool
    link_is_read: bool = False
    restored: bool = False
    saved: bool = True
    runs: int = 0
    on_the_server: Workspace = field(default_factory=Workspace)  # as last kept to a hosted one


def _current_visit(page: str) -> _Visit:
    if _VISIT not in st.session_state:
        query = {name: st.query_params.get_all(name) for name in st.query_params}
        st.session_state[_VISIT] = _Visit(page, query, waits=_COOKIE in st.context.cookies)
    visit: _Visit = st.session_state[_VISIT]
    return visit


def _open_link(tab: Tab, visit: _Visit) -> None:
    link = Link.of(visit.query, is_lesson=visit.page == WORKSHOP)
    tab.workspace, visit.link_is_read = link.opened_in(tab.workspace), True
    # The workshop's links may carry any plan along.
    if link.plan and link.plan.kind not in kinds_of(visit.page) and visit.page != WORKSHOP:
        go_to_plan(link.plan, visit.query)


def _restore(tab: Tab, visit: _Visit) -> None:
    stored = st.session_state[_KEEPER].get("stored")
    if visit.restored or not stored:
        return
    visit.restored, visit.waits = True, False
    try:
        if stored["text"] is not None:
            tab.workspace = Workspace.from_text(stored["text"])
            visit.link_is_read = stored["linkWasRead"]
    except InputError as error:
        tab.news[REFUSAL] = str(error)


def _keep_to_the_hosted_server(tab: Tab, visit: _Visit) -> None:
    """Whatever brought a plan here, no page sees it before this has."""
    if (hosted := hosted_server()) is None or tab.workspace is visit.on_the_server:
        return
    tab.workspace, sentences = kept_to(hosted.profile, tab.workspace, visit.on_the_server)
    visit.on_the_server = tab.workspace
    if sentences:
        tab.news[SERVER_NEWS] = " ".join(sentences)


def _note_saving(visit: _Visit) -> None:
    if report := st.session_state[_KEEPER].get("saved"):
        visit.saved = report["saved"]


def _query(workspace: Workspace, page: str) -> str:
    """The address mirrors the page's plan, so that it can be copied as a link."""
    if page == WORKSHOP:
        return urlencode(workspace.lesson)
    kind = workspace.latest_kind(kinds_of(page))
    if kind in workspace.slots:
        plan: Plan | None = workspace.slots[kind].plan
    else:
        plan = (default := default_plan(kind)) and Draft(default).last_valid
    return query_for(plan, workspace.pins if kind == "regression" else ()) if plan else ""


def _send_to_browser(tab: Tab, visit: _Visit) -> None:
    visit.runs += 1
    st.components.v2.component("dpplan_keeper", js=_SCRIPT)(
        key=_KEEPER,
        data={
            "session": tab.session,
            "run": f"{tab.session} {visit.runs}",
            "cookie": _COOKIE,
            "waits": visit.waits,
            "restored": visit.restored,
            "saved": visit.saved,
            "workspace": tab.workspace.text,
            "query": _query(tab.workspace, visit.page) if visit.link_is_read else None,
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


def _offer_to_save(tab: Tab) -> None:
    def discard() -> None:
        with undoable("You discarded what this server couldn't open."):
            tab.workspace = replace(tab.workspace, turned_away=())

    with st.container(horizontal=True, vertical_alignment="center", key="turned-away"):
        st.markdown("Not open on this server:", width="content")
        for index, plan in enumerate(tab.workspace.turned_away):
            download(f"Save that {plan.kind}", f"{plan.kind}.toml", plan.to_toml, f"away {index}")
        button("Discard", discard, icon=":material/close:", type="tertiary")


def begin_page(page: str) -> None:
    """Call this before the page runs. It stops the run until the page has a workspace to show."""
    tab, visit, damage = current_tab(), _current_visit(page), None
    tab.take_edits()  # any whose callback a later message cut short
    if not (visit.waits or visit.link_is_read):
        try:
            _open_link(tab, visit)
        except InputError as error:
            damage = error
    if visit.page != page:
        visit.page, tab.news = page, {k: v for k, v in tab.news.items() if k == SERVER_NEWS}
    _keep_to_the_hosted_server(tab, visit)
    _send_to_browser(tab, visit)
    tab.notices = st.container(key="notices", gap="xsmall")
    with tab.notices:
        if not visit.saved:
            refuse("This browser can't keep your work through a reload. Save it as a file.")
        if REFUSAL in tab.news:
            refuse(tab.news[REFUSAL])
        if SERVER_NEWS in tab.news:
            callout("", tab.news[SERVER_NEWS], "caution")
        if tab.workspace.turned_away:
            _offer_to_save(tab)
        if tab.workspace.steps:
            _offer_undo(tab)
    if damage is not None:
        refuse(damage)
        button("Go on without the link", setattr, visit, "link_is_read", True)
    if not visit.link_is_read:
        st.stop()
