"""How the columns of [1, X, Z, y] group into variables."""

from dataclasses import dataclass

from dpplan.support.errors import InputError

INTERCEPT = "Intercept"
MAX_TERMS = 120  # with the intercept and the instruments
TOO_MANY_INTERACTIONS = f"The model has more than {MAX_TERMS} terms. Use fewer interactions."


@dataclass(frozen=True)
class Variable:
    """A factor with all its dummies, or one numeric column. The intercept is not listed.

    At most one dummy of a factor is 1 in any row. Any other column that holds only 0 and 1, the
    outcome or a product of dummies too, is a two-level factor of its own.
    """

    name: str
    columns: tuple[int, ...]
    numeric: bool


def check_term_count(count: int) -> None:
    if count > MAX_TERMS + 1:  # the intercept may be written, or one term be collinear
        raise InputError(f"The model has more than {MAX_TERMS} terms. Use fewer.")
