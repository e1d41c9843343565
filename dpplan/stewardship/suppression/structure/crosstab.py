"""A table as it is printed: labels at the left, and a column of figures under each heading."""

import numpy as np
import pandas as pd

from dpplan.stewardship.columns import Columns, plain_name
from dpplan.stewardship.suppression.structure.axes import adds_up, named_total
from dpplan.stewardship.suppression.structure.derived import GIVES_AWAY
from dpplan.stewardship.valuation.values import TOTAL, is_total
from dpplan.support.errors import InputError

_NOTHING = r"[-–—]*"  # how a printed table shows a zero
_FIGURE = r"[\W\d]*\d[\W\d]*"  # such as 12, <5 or 2 (12.5%)
_BAND = r"\d+ ?[-–] ?\d+"


def holds_labels(columns: Columns, name: str) -> bool:
    is_filled = ~columns.typed(name).str.fullmatch(_NOTHING).to_numpy()
    numeric = columns.looks_numeric(name)
    return bool(2 * (is_filled & ~numeric).sum() > is_filled.sum())


def _may_hold_figures(columns: Columns, name: str) -> bool:
    """Perhaps among marks such as <5. Different bands, such as 15-19 and 20-24, are labels."""
    text = columns.typed(name)
    bands = text[text.str.fullmatch(_BAND)]
    return bool(text.str.fullmatch(_FIGURE).any()) and 2 * bands.nunique() <= (text != "").sum()


def _holds_years(columns: Columns, name: str) -> bool:
    text = columns.typed(name)
    return bool((text.str.fullmatch(r"(?:19|20)\d\d|") | is_total(text)).all())


def has_total(headings: list[str]) -> bool:
    return len(headings) > 2 and named_total([str(name) for name in headings]) is not None


def is_sum_of_others(columns: Columns, headings: list[str], total: str) -> bool:
    if len(headings) < 3 or not all(columns.looks_numeric(name).all() for name in headings):
        return False
    return adds_up({name: columns.numbers(name, signed=True) for name in headings}, total)


def split(columns: Columns) -> tuple[list[str], list[str]]:
    """The columns of labels, and those of figures."""
    filled = [name for name in columns.frame.columns if (columns.typed(name) != "").any()]
    names = [name for name in filled if plain_name(name) != "table"]
    count = 1
    while count < len(names):
        # Figures taken for labels would be published. So numbers are labels only if the rows need
        # them, and if they are years or the totals will show that they are no figures.
        name = names[count]
        is_needed = columns.frame[filled[: filled.index(name)]].duplicated().any()
        is_code = _holds_years(columns, name) or has_total(names[count + 1 :])
        has_figures = _may_hold_figures(columns, name)
        has_words = holds_labels(columns, name)
        if not ((is_needed and (has_words or is_code)) or (has_words and not has_figures)):
            break
        count += 1
    return names[:count], names[count:]


def _stub(columns: Columns, names: list[str]) -> pd.DataFrame:
    """An outer label is printed once for its rows, and a row of totals needs no inner one."""
    stub = pd.DataFrame({name: columns.labels(name, blanks=True) for name in names})
    for place, name in enumerate(names[:-1]):
        is_sum = (stub[names[place + 1 :]] == "").all(axis=1) & (stub[name] != "")
        bare = stub[name].str.replace(r"(?i)^(?!grand )(.+) total$", r"\1", regex=True)
        stub[name] = stub[name].mask(is_sum, bare).replace("", None).ffill().fillna("")
        inner = stub[names[place + 1]]
        stub.loc[is_sum, names[place + 1 :]] = [*inner[is_total(inner)], TOTAL][0]
    for name in names:
        columns.refuse_rows(stub[name] == "", name, "empty", "Give every row a label.")
    return stub


def read(columns: Columns, tables: "pd.Series[str]") -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each line's labels; and the cells, as `line`, `col` and `value`."""
    names, headings = split(columns)
    stub = _stub(columns, names)
    is_checked = has_total(headings) or any(named_total([*stub[name].unique()]) for name in names)
    is_heading = np.all([columns.typed(name) == "" for name in headings], axis=0)
    is_passed_over = is_heading & is_checked  # the totals show that no figures are lost
    cells = []
    for name in headings:
        text = columns.typed(name)
        if holds_labels(columns, name) and not _may_hold_figures(columns, name):
            raise InputError(
                f'The column "{name}" holds words, among the figures of a cross-tab. If they are '
                "labels, move it to the left of the figures. Otherwise remove it."
            )
        if text.str.contains("%").any():
            raise InputError(f'The column "{name}" holds percentages or rates. {GIVES_AWAY}')
        is_nothing = text.str.fullmatch(_NOTHING).to_numpy()
        is_used = (text != "").groupby(tables).transform("any").to_numpy() & ~is_passed_over
        values = columns.numbers(name, blank=np.nan, zeros=is_nothing)
        remedy = "Give its figure, or 0: a table with a gap can't be audited."
        # An empty cell is 0 only where a total can show that it is.
        is_gap = np.isnan(values) | ((text == "").to_numpy() & (not is_checked))
        columns.refuse_rows(is_gap & is_used, name, "not a number", remedy)
        lines = np.flatnonzero(is_used)
        cells.append(pd.DataFrame({"line": lines, "col": str(name), "value": values[lines]}))
    columns.refuse_rows(
        is_heading & stub.duplicated().any(),
        names[0],
        "a heading with no figures",
        "Put such headings in a column of their own, to the left of their rows' labels.",
    )
    return stub, pd.concat(cells).sort_values("line", kind="stable").reset_index(drop=True)
