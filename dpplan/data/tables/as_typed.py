"""A text file's or workbook's cells as a frame, and on request also as they were typed."""

import pandas as pd

from dpplan.data.tables.cells import Cells, as_column, as_text
from dpplan.data.tables.corrections import ByColumn
from dpplan.data.tables.source import TableSource

# With `keep_text`, frame.attrs[AS_TYPED] has each column's text, in which NA and 15% are intact.
AS_TYPED = "as typed"


def frame_of(columns: dict[str, Cells], options: TableSource, usual: str | None) -> pd.DataFrame:
    """Empties `columns`, so that a large file isn't held twice."""
    as_typed = list(columns) if options.keep_text else []
    texts = {name: as_text(name, columns[name], options, [""]) for name in as_typed}
    series = {name: as_column(name, columns.pop(name), options, usual) for name in list(columns)}
    frame = pd.DataFrame(series, copy=False)
    if texts:
        frame.attrs[AS_TYPED] = ByColumn(texts)
    return frame
