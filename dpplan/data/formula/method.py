"""How a command fits its terms: the kind of model, and the kind of standard error."""

from dataclasses import dataclass
from typing import Literal

Family = Literal["linear", "logit", "probit", "poisson"]
Errors = Literal["classical", "robust", "clustered"]
# For n rows, k terms and G clusters, where robust errors have G = n, a variance is multiplied by:
#   none   1, as in ivregress;
#   units  G/(G − 1), as in Stata's logit;
#   terms  G/(G − 1)·(n − 1)/(n − k), as in regress.
# hc2 and hc3 divide each residual by √(1 − leverage) and by 1 − leverage instead.
Correction = Literal["none", "units", "terms", "hc2", "hc3"]


@dataclass(frozen=True)
class Method:
    family: Family = "linear"
    errors: Errors = "classical"
    correction: Correction = "terms"
    # Whether k counts absorbed levels that lie within a cluster. Only areg's does.
    counts_nested_levels: bool = False
    has_intercept: bool = True  # False too where effects are absorbed
    # Positions in a row [1, X, Z, y]. Z holds the instruments that are not among the predictors.
    endogenous: tuple[int, ...] = ()
    instruments: tuple[int, ...] = ()

    @property
    def first(self) -> int:
        """The position of the first term. A row holds its 1 whether or not the model does."""
        return 0 if self.has_intercept else 1
