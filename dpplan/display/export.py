"""Tables as CSV that a spreadsheet shows and never runs."""

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


def _as_text(cell: object) -> object:
    # OWASP, "CSV Injection": a leading quote makes a spreadsheet keep the cell as text.
    if isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))
    ):
        return f"'{cell}"
    return cell


def to_csv(table: pd.DataFrame) -> str:
    """The table without its index. Numbers keep their full precision."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        safe[name] = table[name].astype(object).map(_as_text)
    return safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n")
