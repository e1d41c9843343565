"""Finds the cells to hide: read the tables, link them, protect the sensitive cells."""

import numpy as np
import pandas as pd

from dpplan.data.tables.load import NOTES
from dpplan.stewardship.columns import Columns
from dpplan.stewardship.suppression.costs import read_costs
from dpplan.stewardship.suppression.grids import grids_of
from dpplan.stewardship.suppression.links.finding import Links, read_links
from dpplan.stewardship.suppression.plan import SuppressionPlan
from dpplan.stewardship.suppression.protection import (
    IF_CHANCE,
    Protection,
    per_variable,
    problem_of,
    read_protection,
)
from dpplan.stewardship.suppression.result import Suppression
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.first import Unprotectable
from dpplan.stewardship.suppression.solving.pattern import cheapest_pattern
from dpplan.stewardship.suppression.solving.problem import Problem
from dpplan.stewardship.suppression.structure import marks
from dpplan.stewardship.suppression.structure.layout import MAX_CELLS, Layout, in_full, read_layout
from dpplan.stewardship.suppression.structure.sheet import read_sheet
from dpplan.stewardship.valuation.examples import talk_tables
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, silent


def _refusal(
    plan: SuppressionPlan,
    layout: Layout,
    links: Links,
    marked: Protection,
    problem: Problem,
    error: Unprotectable,
) -> InputError:
    cell = int(np.argmax((links.variables == error.cell) & marked.sensitive))
    value, up, down = layout.values[cell], problem.up[error.cell], problem.down[error.cell]
    known = f"between {in_full(value - error.fall)} and {in_full(value + error.rise)}"
    if np.isinf(error.rise):
        known = f"at {in_full(value - error.fall)} or more"
    remedies = [
        "let totals be hidden (hide_totals)" * (not plan.hide_totals),
        "let zeros be hidden (hide_zeros)" * (not plan.hide_zeros),
        "mark fewer cells as public" * bool(marked.public[: len(layout.sheet.values)].any()),
        "merge its row or column with another",
    ]
    linked = f" The tables are audited together: {links.described}. {IF_CHANCE}"
    linked *= bool(plan.find_links and links.found)
    return InputError(
        f"The cell {layout.names[cell]} can't be protected. It must stay possible from "
        f"{in_full(value - down)} to {in_full(value + up)}, but the cells that must be published "
        f"put it {known}, whatever else is hidden. You could "
        f"{', or '.join(filter(None, remedies))}.{linked}"
    )


def run_suppression(
    plan: SuppressionPlan,
    *,
    data: pd.DataFrame | None = None,
    views: pd.DataFrame | None = None,
    progress: Progress = silent,
) -> Suppression:
    """`data` stands in for the file of cells, and `views` for the page views."""
    clock = Clock(plan.time_limit, progress)
    data = plan.table(data, plan.folder)
    data = talk_tables() if data is None else data
    sheet = read_sheet(Columns(data, "the cells", MAX_CELLS))
    if sheet.rest is not None:
        marks.refuse_misnamed(sheet.rest)
    layout = read_layout(sheet, add_totals=plan.add_totals)
    marked = read_protection(plan, layout)
    costs = read_costs(
        layout, plan.cost, lambda: plan.preferences(plan.page_views(views, plan.folder))
    )
    zeros = plan.hide_zeros or bool((layout.values[marked.sensitive] == 0).any())
    links = read_links(layout, clock, search=plan.find_links, zeros=zeros)
    problem, movable = problem_of(plan, layout, links, marked)
    # A shared cell is lost to the users of each table, but it is one count.
    prices = per_variable(links, costs.cells, np.maximum if costs.measure == "count" else np.add)
    try:
        pattern = cheapest_pattern(problem, grids_of(layout, links), prices, movable, clock)
    except Unprotectable as error:
        raise _refusal(plan, layout, links, marked, problem, error) from None
    return Suppression(plan, layout, links, pattern, costs, prices.sum(), data.attrs.get(NOTES, ()))
