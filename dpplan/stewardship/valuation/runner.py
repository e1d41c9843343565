"""Values a plan's tables, and splits its ε between them."""

import pandas as pd

from dpplan.stewardship.columns import plain_name
from dpplan.stewardship.valuation.examples import talk_tables
from dpplan.stewardship.valuation.plan import ValuationPlan
from dpplan.stewardship.valuation.result import Valuation
from dpplan.stewardship.valuation.values import value_tables
from dpplan.stewardship.valuation.views import publications
from dpplan.support.progress import Progress, silent


def run_valuation(
    plan: ValuationPlan,
    *,
    data: pd.DataFrame | None = None,
    views: pd.DataFrame | None = None,
    progress: Progress = silent,
) -> Valuation:
    """`data` stands in for the file of cells, and `views` for the page views."""
    views, data = plan.page_views(views, plan.folder), plan.table(data, plan.folder)
    preferences = plan.preferences(views)
    if data is None and plan.tables:
        data = pd.DataFrame(
            {plain_name(name): share for name, share in each.characteristics.items()}
            | {"table": each.name, "cells": each.cells, "sensitivity": each.sensitivity}
            for each in plan.tables
        )
    elif data is None:
        data = talk_tables() if views is None else publications(views, preferences)
    return Valuation(*value_tables(data, preferences), preferences, plan.epsilon, plan.rule)
