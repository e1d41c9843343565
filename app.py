"""The dashboard's navigation."""

from pathlib import Path

import streamlit as st

from dpplan.errors import InputError
from dpplan.ui.display import refuse
from dpplan.ui.draft import open_link
from dpplan.ui.pins import pinned_plans
from dpplan.ui.saved_plans import PAGE_OF_KIND, go_to_plan
from dpplan.ui.server import lifespan

PAGES = Path(__file__).parent / "pages"

MENU = {
    "Plan a regression": {
        "planner": "Planner",
        "data": "Use your own data",
        "solve": "Solve for ε, n or effect",
        "advice": "What to change",
        "compare": "Compare plans",
        "report": "Report and share",
    },
    "Budget a project": {"statistics": "Summary statistics", "project": "Project budget"},
    "Learn": {"workshop": "Workshop", "study": "Benchmark study"},
    "For data stewards": {
        "table_value": "Value of tables",
        "count_noise": "Noise in published counts",
    },
}


def main() -> None:
    st.set_page_config(layout="wide", page_icon=PAGES / "icon.svg")
    st.html(PAGES / "style.css")
    menu = {
        group: [
            st.Page(PAGES / f"{name}.py", title=title, default=name == "planner")
            for name, title in pages.items()
        ]
        for group, pages in MENU.items()
    }
    page = st.navigation(menu, position="top")
    plans_a_regression = page.title in MENU["Plan a regression"].values()
    if (linked := open_link()) is not None:
        own_page = PAGE_OF_KIND[linked.kind] == f"pages/{page.url_path}.py"
        shows_it = plans_a_regression if linked.kind == "regression" else own_page
        if not shows_it and page.url_path != "workshop":  # which carries any plan along
            go_to_plan(linked)
    if plans_a_regression:
        pinned_plans()  # keeps them in the address, so that a refresh loses none
    try:
        page.run()
    except InputError as error:
        refuse(error)


# Without st.App, a deep link to a cold server would run its page without this file.
app = st.App(main, lifespan=lifespan)
