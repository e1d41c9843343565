"""How the columns of [1, X, y] group into variables."""

from dataclasses import dataclass

INTERCEPT = "Intercept"
MAX_TERMS = 80


@dataclass(frozen=True)
class Variable:
    """A factor with all its dummies, or one numeric column. The intercept is not listed.

    At most one dummy of a factor is 1 in any row. Any other column that holds only 0 and 1, the
    outcome or a product of dummies too, is a two-level factor of its own.
    """

    name: str
    columns: tuple[int, ...]
    numeric: bool
