"""What a chart shows, apart from how it is drawn. All text is literal."""

from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

# Okabe and Ito's colour-blind-safe palette, in an order that reads on light and dark.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C8C8C")
GUIDE_COLOUR = "#808080"


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    percent: bool = False  # the values are shares, 0 to 1
    span: tuple[float, float] | None = None


@dataclass(frozen=True)
class Series:
    """NaN leaves a gap. `low` and `high` draw a band on a line, and error bars otherwise."""

    name: str
    x: ArrayLike  # numbers, or text for categories
    y: ArrayLike
    style: Literal["line", "points", "bars"] = "line"
    low: ArrayLike | None = None
    high: ArrayLike | None = None


@dataclass(frozen=True)
class Rule:
    """A labelled straight line, such as a tolerance, at `value` on the named axis."""

    axis: Literal["x", "y"]
    value: float
    label: str


@dataclass(frozen=True)
class Band:
    """A labelled, shaded stretch of the x axis."""

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]
    rules: tuple[Rule, ...] = ()
    bands: tuple[Band, ...] = ()


@dataclass(frozen=True)
class TileKind:
    name: str
    colour: str
    mark: str  # one character, so that colour is never the only sign


@dataclass(frozen=True)
class Tile:
    column: int
    row: int
    kind: TileKind
    note: str = ""


@dataclass(frozen=True)
class TileMap:
    """A grid of cells, each of a few kinds. Row 0 is at the bottom."""

    title: str
    x_label: str
    y_label: str
    columns: tuple[str, ...]
    rows: tuple[str, ...]
    tiles: tuple[Tile, ...]


Figure = Chart | TileMap
