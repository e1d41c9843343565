"""What the lines after a model ask for: combinations of its coefficients, tests and margins."""

from dataclasses import dataclass

from dpplan.data.formula.syntax import Node
from dpplan.support.types import Floats

MAX_FOLLOW_UPS = 150


@dataclass(frozen=True, eq=False)
class Combination:
    """weights·β + constant, with a weight for each of the design's terms."""

    name: str
    weights: Floats
    constant: float


@dataclass(frozen=True, eq=False)
class JointTest:
    """Tests weights·β = values. No row of `weights` follows from the others."""

    name: str
    weights: Floats
    values: Floats


@dataclass(frozen=True)
class Margin:
    """The average effect of one column on the fitted mean. See `Design.either_side`."""

    name: str
    column: str
    # For a change of level: the column's factor or dummies, each with its code at the new level.
    # All are 0 at the base. Empty for a derivative.
    codes: tuple[tuple[Node, int], ...] = ()


FollowUp = Combination | JointTest | Margin
