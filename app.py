"""The dashboard's navigation."""

from pathlib import Path

import streamlit as st

from dpplan.support.errors import InputError
from dpplan.ui.shared.display import refuse
from dpplan.ui.shell.server import lifespan
from dpplan.ui.shell.visit import begin_page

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
    "Budget a project": {
        "do_file": "Import a do-file",
        "statistics": "Summary statistics",
        "project": "Project budget",
    },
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
    begin_page(page.url_path or "planner")
    try:
        page.run()
    except InputError as error:
        refuse(error)


# Without st.App, a deep link to a cold server would run its page without this file.
app = st.App(main, lifespan=lifespan)
