"""The model that the planner opens each example table with, at an n where it passes."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Starter:
    formula: str
    n: int
    limits: Mapping[str, tuple[float, float]]
    focus: tuple[str, ...] = ()


STARTERS = {
    "cps": Starter(
        "re78 ~ educ + age + marr + black",
        200_000,
        {"re78": (0, 26_000), "educ": (0, 18), "age": (16, 55)},
    ),
    "nsw-panel": Starter(
        "feols(re ~ trained + factor(year) | id, cluster = ~id)",
        1_500_000,
        {"re": (0, 300_000)},
        ("trained",),
    ),
    "card": Starter(
        "feols(lwage ~ exper + black + south + smsa | educ ~ nearc4)",
        2_000_000,
        {"lwage": (4, 8.5), "educ": (0, 18), "exper": (0, 25)},
        ("educ",),
    ),
}
