"""The rules that a plan's `bounds` can name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from dpplan.privacy.bounds.quantiles import QuantileRule

BoundsName = Literal["dp-range", "dp-adaptive", "public", "local", "group"]


@dataclass(frozen=True)
class BoundsRule:
    """Bounds come from one of three places: private quantiles, public limits or a plain range."""

    label: str = ""
    words: str = ""  # to follow "clipped to"
    quantiles: Callable[[int, float], QuantileRule] | None = None  # given n and one variable's ε
    is_public: bool = False
    range_of_samples: int = 0  # how many confidential samples the range is read off

    @property
    def clips(self) -> bool:
        """Whether a value can lie outside the bounds."""
        return self.quantiles is not None or self.is_public


NO_BOUNDS = BoundsRule()
BOUNDS_RULES: dict[str, BoundsRule] = {
    "dp-range": BoundsRule(
        "Private range (the paper's)",
        "privately estimated 0.1% and 99.9% quantiles (Gillenwater et al. 2021)",
        quantiles=QuantileRule.dp_range,
    ),
    "dp-adaptive": BoundsRule(
        "Private, adaptive",
        "bounds set from privately estimated ranks (Gillenwater et al. 2021)",
        quantiles=QuantileRule.dp_adaptive,
    ),
    "public": BoundsRule("Public limits", "public limits", is_public=True),
    "local": BoundsRule(
        "Sample's range (not private)",
        "the sample's own range, which is not private",
        range_of_samples=1,
    ),
    "group": BoundsRule(
        "Range of 100 samples (not private)",
        "the range of 100 samples, which is not private",
        range_of_samples=100,
    ),
}
BOUNDS_LABELS = {name: rule.label for name, rule in BOUNDS_RULES.items()}
