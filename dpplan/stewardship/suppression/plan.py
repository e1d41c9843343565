"""The plan of kind "suppression"."""

from typing import Annotated, Literal

from dpplan.plan.base import Plan
from dpplan.plan.fields import Flag, between, whole
from dpplan.stewardship.valuation.plan import Valuing


class SuppressionPlan(Valuing, Plan):
    kind: Literal["suppression"] = "suppression"
    cost: Literal["valuation", "count"] = "valuation"
    sensitive_up_to: Annotated[int, whole(0, 10**9)] = 0  # counts from 1 to this are sensitive too
    protection: Annotated[float, between(1e-6, 1e15)] = 1.0  # for those counts
    add_totals: Flag = False
    hide_totals: Flag = True
    hide_zeros: Flag = False
    find_links: Flag = True
    time_limit: Annotated[float, between(0.001, 86_400)] = 20.0
