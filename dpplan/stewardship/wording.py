"""Pieces of messages, and of the results' plain-text form."""

import pandas as pd

from dpplan.display.formatting import number


def shown(table: pd.DataFrame, headings: dict[str, str]) -> pd.DataFrame:
    """Those of the columns that the table has, as text under their headings."""

    def as_text(column: "pd.Series[float]") -> "pd.Series[str]":
        spell = {"f": number, "i": "{:,}".format}.get(column.dtype.kind, str)
        return column.map(spell)

    present = [name for name in headings if name in table]
    return pd.DataFrame({headings[name]: as_text(table[name]) for name in present})


def paragraphs(*parts: str | pd.DataFrame) -> str:
    texts = (part if isinstance(part, str) else part.to_string(index=False) for part in parts)
    return "\n\n".join(filter(None, texts))
