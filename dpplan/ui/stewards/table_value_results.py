"""The results of the page "Value of tables"."""

import pandas as pd
import streamlit as st

from dpplan.display.document import Tone
from dpplan.display.formatting import counted, percent
from dpplan.project import editing
from dpplan.stewardship.suppression.result import HIDDEN, MARKS, Suppression
from dpplan.stewardship.valuation.preferences import Preferences
from dpplan.stewardship.valuation.result import Valuation, coefficient_chart
from dpplan.stewardship.wording import shown
from dpplan.ui.budget.project import change_project, project_draft
from dpplan.ui.regression.server import allows
from dpplan.ui.shared.display import callout, caption, download_csv, literal, show_chart, show_table
from dpplan.ui.shared.tab import current_tab

_SHADES = {MARKS["primary"]: "rgba(213,94,0,0.35)", MARKS["secondary"]: "rgba(86,180,233,0.3)"}
_SENT = "sent to the project"
_MOST_ROWS, _MOST_COLUMNS, _MOST_TABLES = 25, 6, 12


def show_any_size(cells: pd.DataFrame) -> None:
    if len(cells) <= _MOST_ROWS:
        show_table(cells)
    else:
        st.dataframe(cells, hide_index=True)


def show_headline(result: Valuation | Suppression) -> None:
    if isinstance(result, Suppression):
        tone: Tone = "caution" if result.pattern.gap else "good"
        callout(result.headline, f"{result.assurance} {result.optimality}", tone)
    else:
        callout("", result.headline)
    for caution in result.preferences.cautions if result.preferences else ():
        callout("", caution, "caution")


def show_preferences(preferences: Preferences) -> None:
    st.subheader("What users value")
    caption(preferences.origin)
    show_chart(coefficient_chart(preferences))
    with st.expander("The coefficients as a table"):
        headings = {"term": "Term", "coefficient": "Coefficient", "se": "Standard error"}
        show_table(shown(preferences.table, headings))
        download_csv("Coefficients", "coefficients.csv", preferences.table)


def _offer_to_project(result: Valuation) -> None:
    # No callback: after a pending edit, the weights to send are those that this run has found.
    if st.button("Send to the project budget", icon=":material/send:"):
        current_tab().act(_send, result)
        st.rerun()


def _send(result: Valuation) -> None:
    project = project_draft().last_valid
    server = project.server
    if server and not (server.takes("tables") and allows(project, {"budget.split": "weight"})):
        raise server.refusal("tables of counts, split by weight", "Your project is planned for it.")
    words = "The tables joined your project, which now splits its budget by weight."
    change_project(editing.put_tables, result.project_items(), undo=words)
    current_tab().news[_SENT] = f"Sent {counted(len(result.tables), 'table')}."


def show_valuation(result: Valuation) -> None:
    show_any_size(result.shown_tables)
    caption(
        "A table's valuation is the chance that a user picks it from among these. The noise is "
        f"Laplace, and margins are sums of the noisy cells. {result.comparison}"
    )
    with st.container(horizontal=True):
        download_csv("Tables and ε", "table-values.csv", result.summary)
        download_csv("Cell valuations", "cell-values.csv", result.cells)
        _offer_to_project(result)
    with st.container():
        if sent := current_tab().news.get(_SENT):
            callout(sent, "The project now splits its own budget by weight.", "good")
            st.page_link(
                "pages/project.py", label="Open the project budget", icon=":material/east:"
            )
    show_chart(result.chart())
    if result.cell_grids:
        st.subheader("Each cell's share of the value")
        _show_grids(
            {name: grid.map(percent, decimals=1) for name, grid in result.cell_grids.items()}
        )


def _shade(text: object) -> str:
    colour = _SHADES.get(str(text)[:1])
    return f"background-color: {colour}; font-weight: 600" if colour else ""


def _show_grids(grids: dict[str, pd.DataFrame]) -> None:
    narrow = all(grid.shape[1] <= _MOST_COLUMNS for grid in grids.values())
    places = st.columns(2 if narrow and len(grids) > 1 else 1, gap="large")
    for index, (name, grid) in enumerate(list(grids.items())[:_MOST_TABLES]):
        with places[index % len(places)]:
            st.markdown(f"**{literal(name)}**")
            if narrow and len(grid) <= _MOST_ROWS:
                safe = grid.map(literal).rename(index=literal, columns=literal)
                st.table(safe.style.map(_shade), border="horizontal")
            else:
                st.dataframe(grid.style.map(_shade))
    if len(grids) > _MOST_TABLES:
        caption(f"These are the first {_MOST_TABLES} tables. The downloads have them all.")


def show_suppression(result: Suppression) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        download_csv("Tables to publish", "publishable.csv", result.publishable)
        download_csv("Audit (confidential)", "confidential-audit.csv", result.summary)
        as_published = st.toggle("Show as published")
    _show_grids(result.grids(confidential=not as_published))
    if as_published:
        caption(
            f"{HIDDEN} is a hidden cell. Publish these tables alone, and in this order: one by "
            "size would hint at the hidden values."
        )
    else:
        caption(
            f"{MARKS['primary']} is sensitive. {MARKS['secondary']} is hidden so that the margins "
            "don't give a sensitive cell away. This view and the audit are confidential."
        )
        st.subheader("The audit")
        show_any_size(result.intervals)
    for note in result.notes:
        caption(note)
