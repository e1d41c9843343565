"""Parquet files."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as parquet

from dpplan.data.tables import limits
from dpplan.data.tables.cells import Cells
from dpplan.data.tables.names import check_names, clean_name
from dpplan.data.tables.stored import Stored, StoredColumn, stored_column

_BYTES_A_VALUE = 14
_SAMPLE_ROWS = 1000


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _as_cells(texts: pa.ChunkedArray) -> Cells:
    if not pa.types.is_dictionary(texts.type):
        texts = pc.dictionary_encode(texts.cast(pa.large_string()))
    whole = texts.combine_chunks()
    distinct = pa.concat_arrays([whole.dictionary, pa.array([""], whole.dictionary.type)])
    codes = pc.fill_null(whole.indices, len(distinct) - 1).to_numpy()
    return Cells(codes, distinct.cast(pa.large_string()))


def _column(file: parquet.ParquetFile, name: str, is_text: bool) -> StoredColumn:
    table = file.read([name], use_threads=False).select([name])
    if is_text:
        return StoredColumn(name, _as_cells(table.column(0)))
    frame = table.to_pandas(use_threads=False)
    return stored_column(name, frame.iloc[:, 0] if frame.shape[1] else frame.index.to_series())


def read_parquet(content: bytes, stated: str | None, selection: limits.Selection) -> Stored:
    file = parquet.ParquetFile(pa.BufferReader(content), pre_buffer=False)
    about, schema = file.metadata, file.schema_arrow
    limits.check_shape(0, about.num_columns)
    # pandas saves a table's index last, and under such a name if it has none.
    fields = [each for each in schema if not each.name.startswith("__index_level_")]
    texts = {each.name for each in fields if _is_text(each.type)}
    spelt = [clean_name(each.name) for each in fields]
    check_names(dict(enumerate(spelt)))
    stored: Counter[str] = Counter()
    values: Counter[str] = Counter()
    spelt_out = set()
    for group in map(about.row_group, range(about.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            path = chunk.path_in_schema
            name = path if schema.get_all_field_indices(path) else path.split(".")[0]
            stored[name] += chunk.total_uncompressed_size
            values[name] += chunk.num_values
            if name in texts and not chunk.has_dictionary_page:
                spelt_out.add(name)
    sizes = {name: 3 * stored[name] + _BYTES_A_VALUE * values[name] for name in stored}
    # Text stays a dictionary where the file has one. Other text and bytes can grow without bound.
    growing = [f.name for f in fields if f.name in spelt_out or pa.types.is_binary(f.type)]
    if growing and about.num_rows:
        sample = next(file.iter_batches(_SAMPLE_ROWS, columns=growing, use_threads=False))
        for name in growing:
            sizes[name] += sample.column(name).nbytes * about.num_rows // len(sample)
    places = selection.places(spelt, about.num_rows, sum(sizes.values()))
    names = [fields[place].name for place in places]
    limits.check_bytes(sum(stored[name] for name in names), unpacked=True)
    limits.check_memory(sum(sizes.get(n, 0) for n in names) + 2 * _BYTES_A_VALUE * about.num_rows)
    file = parquet.ParquetFile(
        pa.BufferReader(content),
        metadata=about,
        read_dictionary=sorted(texts - spelt_out),
        pre_buffer=False,
    )
    return Stored([_column(file, name, name in texts) for name in names if about.num_rows])
