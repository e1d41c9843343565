"""The question "Which server?", and what its answer fixes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import streamlit as st

from dpplan.plan.base import key_parts
from dpplan.profiles.loading import BUILT_IN, built_in, uploaded_profile
from dpplan.profiles.profile import ServerProfile
from dpplan.profiles.serving import ServedPlan
from dpplan.regression.views.server import server_facts
from dpplan.server.hosted import hosted_server
from dpplan.server.hosting import PLAN_UPLOAD_MEGABYTES
from dpplan.support.errors import InputError
from dpplan.ui.shared.display import caption, literal, refuse
from dpplan.ui.shared.draft import Draft, Field
from dpplan.ui.shared.inputs import select
from dpplan.ui.shared.tab import SERVER_NEWS, current_tab, undoable
from dpplan.workspace.servers import with_server

Choose = Callable[[ServerProfile | None], object]

_NONE, _HELD, _FILE = "none", "held", "file"
_ASKS_FOR_FILE, _PROFILE_BOX = "asks for a profile", "profile box"


def allows(plan: ServedPlan, changes: Mapping[Any, Any]) -> bool:
    """Whether these changes leave alone all that the plan's server fixes."""
    fixed = plan.fixed
    return all(fixed.get(key_parts(key), value) == value for key, value in changes.items())


def _profile_box(choose: Choose) -> None:
    tab = current_tab()

    def read() -> None:
        if (file := st.session_state[_PROFILE_BOX]) is None:
            return
        try:
            profile = uploaded_profile(file.getvalue())
        except InputError as error:
            tab.news[_PROFILE_BOX] = f"{file.name} was not opened. {error}"
        else:
            choose(profile)
            st.session_state[_ASKS_FOR_FILE] = None

    st.file_uploader(
        "The profile that its operator gave you (TOML)",
        key=_PROFILE_BOX,
        on_change=tab.act,
        args=(read,),
        max_upload_size=PLAN_UPLOAD_MEGABYTES,
    )
    if _PROFILE_BOX in tab.news:
        refuse(tab.news[_PROFILE_BOX])


def _server_select(place: str, server: ServerProfile | None, choose: Choose, locked: bool) -> None:
    profiles: dict[str, ServerProfile | None] = {_NONE: None} | {n: built_in(n) for n in BUILT_IN}
    words = {key: each.name if each else "Not sure yet" for key, each in profiles.items()}
    if server is not None and server not in profiles.values():
        # It may bear a built-in profile's name, and hold other values.
        profiles[_HELD], words[_HELD] = server, f"{server.name} (own profile)"
    words[_FILE] = "Another: open its profile…"

    def pick(key: str) -> None:
        st.session_state[_ASKS_FOR_FILE] = (place, server) if key == _FILE else None
        if key != _FILE:
            choose(profiles[key])

    asks = st.session_state.get(_ASKS_FOR_FILE) == (place, server) and not locked
    shown = _FILE if asks else next(key for key, each in profiles.items() if each == server)
    select(
        "Which server?",
        words,
        Field(f"server of {place} among {words}", shown, pick),
        disabled=locked,
        help="The validation server that you will apply to. It decides how noise is added, which "
        "models it takes, and what you may spend. Until you choose one, every setting is yours.",
    )
    if asks:
        _profile_box(choose)
        caption(f"Until then, this is for {server.name if server else 'no server in particular'}.")


def server_question(
    place: str, server: ServerProfile | None, choose: Choose, locked: bool = False
) -> None:
    """On an operator's dashboard there is nothing to ask."""
    with st.container():  # a place of its own, so that no box moves when its facts come or go
        if (hosted := hosted_server()) is None:
            _server_select(place, server, choose, locked)
        else:
            st.markdown(f"**Server:** {literal(hosted.profile.name)}")
        if server is not None:
            with st.expander("What this server fixes", key=f"server facts of {place}"):
                facts = (f"{literal(k)}: **{literal(v)}**" for k, v in server_facts(server))
                st.markdown("  \n".join(facts))
                caption(f"Source: {server.source or 'its profile gives none.'}")


def move_to_server(draft: Draft[Any], server: ServerProfile | None) -> None:
    tab = current_tab()
    with undoable(f"You now plan for {server.name if server else 'no server in particular'}."):
        tab.workspace, stayed = with_server(tab.workspace, draft.slot, server)
    if stayed:
        tab.news[SERVER_NEWS] = " ".join(stayed)


def ask_for_server(draft: Draft[Any], locked: bool = False) -> None:
    plan = draft.last_valid
    server_question(plan.kind, plan.server, partial(move_to_server, draft), locked)
