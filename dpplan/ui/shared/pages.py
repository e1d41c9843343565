"""Which page shows which kind of plan."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import streamlit as st

from dpplan.plan.base import Plan

WORKSHOP = "workshop"

_PAGE_OF_KIND = {
    "regression": "planner",
    "statistic": "statistics",
    "project": "project",
    "study": "study",
    "valuation": "table_value",
    "suppression": "table_value",
    "variance": "count_noise",
}


def kinds_of(page: str) -> list[str]:
    """A page with no kind of its own is one more view of the regression."""
    return [kind for kind, own in _PAGE_OF_KIND.items() if own == page] or ["regression"]


def go_to_plan(plan: Plan, query: Mapping[str, Sequence[str]] | None = None) -> NoReturn:
    st.switch_page(f"pages/{_PAGE_OF_KIND[plan.kind]}.py", query_params=query)
