"""A report's content, apart from its format. All text is literal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pandas as pd

from dpplan.display.charts.spec import Figure

Tone = Literal["good", "caution", "bad", "neutral"]


@dataclass(frozen=True)
class Heading:
    text: str
    new_page: bool = False


@dataclass(frozen=True)
class Paragraph:
    text: str
    small: bool = False


@dataclass(frozen=True)
class Callout:
    """A boxed statement, such as a verdict."""

    label: str
    text: str
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Facts:
    """Names with their values, one pair a line."""

    pairs: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Table:
    """Cells are shown as they are, so format numbers first. The index is left out."""

    cells: pd.DataFrame
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    figure: Figure
    caption: str = ""

    @cached_property
    def svg(self) -> str:
        from dpplan.display.charts.printed import to_svg  # matplotlib is slow to load

        return to_svg(self.figure)


@dataclass(frozen=True)
class Code:
    """With a `file` name, the text is also attached: copying it from a page would break lines."""

    text: str
    file: str = ""


Block = Heading | Paragraph | Callout | Facts | Table | Picture | Code


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    blocks: tuple[Block, ...]
