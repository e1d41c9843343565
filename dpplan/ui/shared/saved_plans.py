"""Opening a plan that the visitor saved. A plan holds no data, so this works with uploads off."""

import streamlit as st

from dpplan.plan.base import Plan
from dpplan.server.hosting import PLAN_UPLOAD_MEGABYTES
from dpplan.support.errors import InputError
from dpplan.ui.shared.display import refuse
from dpplan.ui.shared.draft import adopt
from dpplan.ui.shared.tab import current_tab


def open_plan_box(label: str, model: type[Plan]) -> Plan | None:
    """A sound file becomes the visitor's plan of its kind. Any other changes nothing.

    Returns the plan if it has just been opened.
    """
    tab, key = current_tab(), f"open {model.__name__}"

    def read() -> None:
        if (file := st.session_state[key]) is None:
            return
        try:
            plan = model.from_toml(file.getvalue())
        except InputError as error:
            tab.news[key] = f"{file.name} was not opened. {error}"
        else:
            adopt(plan, f"{file.name} replaced what you had.")
            st.session_state[f"{key} opened"] = plan

    st.file_uploader(
        label, key=key, on_change=tab.act, args=(read,), max_upload_size=PLAN_UPLOAD_MEGABYTES
    )
    if key in tab.news:
        refuse(tab.news[key])
    opened: Plan | None = st.session_state.pop(f"{key} opened", None)
    return opened
