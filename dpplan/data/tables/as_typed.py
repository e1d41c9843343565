"""A text file's or workbook's cells as a frame, and on request also as they were typed."""

import pandas as pd

from dpplan.data.tables.cells import Cells, as_text, typed
from dpplan.data.tables.corrections import ByColumn
from dpplan.data.tables.source import TableSource

# With `keep_text`, frame.attrs[AS_TYPED] has each column's text, in which NA and 15% are intact.
AS_TYPED = "as typed"


def frame_of(columns: dict[str, Cells], options: TableSource, usual: str | None) -> pd.DataFrame:
    """Empties `columns`, so that a large file isn't held twice."""
    names = list(columns)
    texts = {
        name: as_text(name, columns[name], options, [""]) for name in names * options.keep_text
    }
    series = {name: typed(name, columns.pop(name), options, usual) for name in names}
    frame = pd.DataFrame(series, copy=False)
    if texts:
        frame.attrs[AS_TYPED] = ByColumn(texts)
    return frame
