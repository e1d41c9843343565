"""A study's exhibit on the page. A click on any of its cells opens that cell in the planner."""

from collections.abc import Sequence

import streamlit as st

from dpplan.display.charts.screen import to_plotly
from dpplan.regression.plan import RegressionPlan
from dpplan.study.exhibit import COMPARISON_KEY, ExhibitResult
from dpplan.study.grid import Cell
from dpplan.study.labels import capitalised, described
from dpplan.study.plots import Panel
from dpplan.study.result import cell_table
from dpplan.ui.shared.display import callout, caption, literal, show_table
from dpplan.ui.shared.draft import adopt
from dpplan.ui.shared.pages import go_to_plan

MAX_CHARTS_ON_PAGE = 24

_CLICKS = "study clicks"
_WORST = "The worst term"


def _open_in_planner(plan: RegressionPlan) -> None:
    adopt(plan, "The study's cell replaced your plan.")
    go_to_plan(plan)


@st.dialog("Which cell?")
def _choose_among(cells: Sequence[Cell]) -> None:
    st.write(f"This point is the mean of {len(cells)} cells. Choose one to open in the planner.")
    names = dict.fromkeys(name for cell in cells for name in cell.settings)
    differing = [name for name in names if len({c.settings.get(name) for c in cells}) > 1]
    for cell in cells:
        label = described({name: cell.settings.get(name) for name in differing})
        if st.button(literal(capitalised(label)), width="stretch"):
            _open_in_planner(cell.plan)


def _show_panel(panel: Panel, name: str) -> None:
    st.markdown(f"**{literal(panel.chart.title)}**")
    figure = to_plotly(panel.chart)
    # A new key after each click clears the selection, so that the same point can be clicked again.
    key = f"{name} {st.session_state.get(_CLICKS, 0)}"

    def clicked() -> None:
        # An error band is a trace too, but has no name.
        series = [index for index, trace in enumerate(figure.data) if trace.name]
        for point in st.session_state[key].selection.points[:1]:
            if point["curve_number"] in series:
                cells = panel.cells_at(series.index(point["curve_number"]), point["point_index"])
                st.session_state["study point"] = cells
        st.session_state[_CLICKS] = st.session_state.get(_CLICKS, 0) + 1

    st.plotly_chart(
        figure,
        key=key,
        on_select=clicked if panel.sources else "ignore",
        selection_mode="points",
        config={"displayModeBar": False},
    )


def follow_click() -> None:
    """Act on a click on a chart's point."""
    cells: Sequence[Cell] = st.session_state.pop("study point", ())
    if len(cells) == 1:
        _open_in_planner(cells[0].plan)
    elif cells:
        _choose_among(cells)


def show_exhibit(shown: ExhibitResult) -> None:
    if shown.headline:
        callout("", shown.headline, shown.tone)
    caption(shown.exhibit.setting)
    if shown.exhibit.tabulate:  # its chart is the result, and its findings only comment on it
        _show_charts(shown)
        show_table(shown.exhibit.tabulate(shown.table))
        _show_findings(shown)
    else:
        _show_findings(shown)
        _show_charts(shown)


def _show_findings(shown: ExhibitResult) -> None:
    if shown.comparisons:
        show_table(shown.comparison_table())
        caption(COMPARISON_KEY)
    if len(findings := shown.finding_table()):
        show_table(findings)
    if shown.own_findings:
        st.markdown("\n".join(f"- {literal(each)}" for each in shown.own_findings))
    if shown.exhibit.note:
        st.markdown(f"**Notes.** {literal(shown.exhibit.note)}")


def _show_charts(shown: ExhibitResult) -> None:
    name, term = shown.exhibit.name, _WORST
    if shown.exhibit.shows_worst_term:
        terms = [_WORST, *shown.table["term"].unique()]
        term = st.selectbox("Term", terms, key=f"term of {name}", width=240)
    panels = shown.panels if term == _WORST else shown.panels_for(term)
    if any(panel.sources for panel in panels):
        mark = "bar" if panels[0].chart.series[0].style == "bars" else "point"
        caption(f"Click a {mark} to open its cell in the planner. {shown.exhibit.chart_key}")
    across = min(len(panels), 2)
    for index, panel in enumerate(panels[:MAX_CHARTS_ON_PAGE]):
        if index % across == 0:
            columns = st.columns(across, gap="medium")
        with columns[index % across]:
            _show_panel(panel, f"{name} {index}")
    if len(panels) > MAX_CHARTS_ON_PAGE:
        caption(
            f"These are the first {MAX_CHARTS_ON_PAGE} of {len(panels)} charts. Choose others with "
            "[[charts]] in the study file."
        )


def show_cells(shown: ExhibitResult) -> None:
    st.subheader("Every cell", anchor=False)
    caption(
        "Click a row to open it in the planner. Figures are for the term that its verdict names."
    )
    table = cell_table(shown.table)
    chosen = st.dataframe(
        table.reset_index(drop=True),
        hide_index=True,
        on_select="rerun",
        selection_mode="single-cell",
        key=f"cells of {shown.exhibit.name}",
    )
    for row, _ in chosen.selection.cells:
        _open_in_planner(table.index[row].plan)
