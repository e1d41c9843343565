"""A large file is read in the columns needed, or refused before the memory is spent."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest

from dpplan.data.tables import formats, limits, packages, workbook
from dpplan.data.tables.load import NOTES, read_table, sheet_names
from dpplan.data.tables.source import TableSource
from dpplan.support.errors import InputError
from tests.tables.writers import FIXTURES, TYPED, ods, written

TABLE = pd.DataFrame(
    {
        "id": np.arange(300.0),
        "town": ["Málaga", "Leeds", "Graz"] * 100,
        "x": np.arange(300.0) % 7,
        "y": np.arange(300.0) % 11 / 4,
        "z": 1.0,
    }
)


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(limits, "LARGE_CELLS", 100)


def needed(names):
    assert list(names) == list(TABLE)
    return {"y", "x", "absent"}


@pytest.mark.parametrize("ending", [*TYPED, "csv", "csv.gz"])
def test_only_a_large_file_is_read_in_part(ending, monkeypatch):
    content, options = written(TABLE, ending), TableSource(types={"town": "category"})
    assert read_table(*content, options, needed).shape == TABLE.shape
    monkeypatch.setattr(limits, "LARGE_CELLS", 100)
    monkeypatch.setattr(packages, "_SAMPLE_CELLS", 50)
    monkeypatch.setattr(packages, "_STATA_PIECE_BYTES", 2000)
    part = read_table(*content, options, needed)
    pd.testing.assert_frame_equal(part, TABLE[["x", "y"]], check_dtype=False)
    with pytest.raises(InputError, match='Did you mean "town"'):
        read_table(*content, TableSource(types={"tonw": "category"}), needed)


@pytest.mark.parametrize(
    "ending", [",Mean,3,1.25,\n", ",Leeds,,,\n", ",,897,371.5,\n", "Source: a survey,,,,\n", "\n\n"]
)
def test_a_part_has_the_rows_of_the_whole(ending, large):
    content = (TABLE.to_csv(index=False) + ending).encode()
    whole, part = read_table(content, "t.csv"), read_table(content, "t.csv", None, needed)
    pd.testing.assert_frame_equal(part, whole[["x", "y"]])
    assert part.attrs[NOTES] == whole.attrs[NOTES]


def test_blank_last_lines_leave_the_other_columns_unread(large):
    # A column with no name is refused, if it is read.
    content = (TABLE.rename(columns={"town": ""}).to_csv(index=False) + "\r\n\n").encode()
    pd.testing.assert_frame_equal(
        read_table(content, "t.csv", None, lambda names: {"y"}), TABLE[["y"]]
    )


@pytest.mark.parametrize("ending", [*TYPED, "csv", "csv.bz2", "csv.zip", "xlsx", "ods"])
def test_too_little_memory_is_said_before_reading(ending, monkeypatch):
    content = written(TABLE, ending)
    monkeypatch.setattr(limits, "free_memory", lambda: 5000)
    with pytest.raises(InputError, match="too large for the memory here: reading it takes about"):
        read_table(*content)


def test_values_that_never_repeat_need_more_memory(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 400_000)
    values = pd.Series(np.arange(10_000, 20_000), name="y")
    assert len(read_table(*written((10_000 + values % 7).to_frame(), "csv"))) == 10_000
    with pytest.raises(InputError, match="reading it takes about"):
        read_table(*written(values.to_frame(), "csv"))


@pytest.mark.parametrize(
    "error", [MemoryError(), pa.ArrowMemoryError("malloc failed"), OSError("std::bad_alloc")]
)
def test_running_out_of_memory_is_not_damage(error, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setitem(packages.READERS, "Parquet", fail)
    with pytest.raises(InputError, match="too large for the memory"):
        read_table(*written(TABLE, "parquet"))


def zipped(content, name="t.csv"):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": lambda c: bz2.compress(c, 1), "xz": lzma.compress}


@pytest.mark.parametrize("packing", [*PACKERS, "zip"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"y,x\n" + b"1,2\n" * 50_000, r"at least \d,\d+ rows"),
        ((b"1," * 49 + b"2\n") * 4000, r"at least [\d,]+ cells"),
        (b"y,x\n1," + b"a" * 200_000, "a row is over"),
    ],
    ids=["long", "wide", "one line"],
)
def test_packed_text_is_refused_part_way(packing, content, message, monkeypatch):
    monkeypatch.setattr(formats, "_PIECE_BYTES", 10_000)
    monkeypatch.setattr(limits, "MAX_ROWS", 5000)
    monkeypatch.setattr(limits, "MAX_CELLS", 50_000)
    with pytest.raises(InputError, match=message):
        read_table(PACKERS.get(packing, zipped)(content), f"t.csv.{packing}")


def test_an_r_file_packed_twice_is_measured_unpacked(monkeypatch):
    content = zipped(written(pd.DataFrame({"y": np.zeros(10_000)}), "rds")[0], "t.rds")
    assert len(read_table(content, "t.zip")) == 10_000
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 50_000)
    with pytest.raises(InputError, match="once unpacked"):
        read_table(content, "t.zip")


def test_very_wide_and_very_long_lines():
    with pytest.raises(InputError, match="20,000 columns"):
        read_table((b"a," * 19_999 + b"a\n") * 2, "t.csv")
    with pytest.raises(InputError, match="a row is over 4 MB"):
        read_table(b"y,x\n1,a\n2," + b"a" * 10**7 + b"\n3,b\n", "t.csv")
    assert len(read_table(b"y,x\n1,a\n2," + b"a" * 200_000 + b"\n", "t.csv").x[1]) == 200_000


def far_cell(rows, columns):
    gap = f'<table:table-row table:number-rows-repeated="{rows}"><table:table-cell/>'
    return (
        f"{gap}</table:table-row><table:table-row>"
        f'<table:table-cell table:number-columns-repeated="{columns}"/>'
        '<table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
    )


def test_a_stray_cell_in_an_open_document():
    content = ods(TABLE, far_cell(1_047_698, 90))
    for read in (read_table, sheet_names):
        with pytest.raises(InputError, match=r"95,368,000 cells.*stray value"):
            read(content, "t.ods")


def test_the_empty_rows_that_end_an_open_document_are_no_cells():
    rest = '<table:table-cell table:number-columns-repeated="1024"/>'
    rows = f'<table:table-row table:number-rows-repeated="1048000">{rest}</table:table-row>'
    assert read_table(ods(TABLE, rows), "t.ods").shape == TABLE.shape


@pytest.mark.parametrize("cell", ["XFD1048576", "CM1048000"])
def test_a_stray_cell_in_a_workbook(cell):
    book = openpyxl.Workbook()
    book.active["A1"], book.active[cell] = "a", 1
    book.save(file := io.BytesIO())
    with pytest.raises(InputError, match="stray value"):
        read_table(file.getvalue(), "t.xlsx")


def test_old_workbook_whose_sheets_together_outgrow_the_memory(monkeypatch):
    # Eight sheets, each with a value in its last cell, IV65536.
    monkeypatch.setattr(workbook, "free_memory", lambda: 200 * 10**6)
    with pytest.raises(InputError, match="more than the memory here can hold"):
        read_table((FIXTURES / "stray.xls").read_bytes(), "t.xls")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_long_repeated_label_is_read_whole_within_two_gigabytes(tmp_path):
    codes = pa.array(np.arange(2_000_000, dtype=np.int32) % 2)
    label = pa.DictionaryArray.from_arrays(codes, ["a" * 1500, "b" * 1500])
    path = tmp_path / "t.parquet"
    parquet.write_table(pa.table({"y": codes, "label": label}), path, store_schema=False)
    program = (
        "import os, resource, sys; from pathlib import Path;"
        "os.environ['OPENBLAS_NUM_THREADS'] = '1';"
        "resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2);"
        "from dpplan.data.tables.load import read_table;"
        "frame = read_table(Path(sys.argv[1]).read_bytes(), 't');"
        "print(*frame.shape, frame.label.iloc[-1])"
    )
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert done.stdout.split() == ["2000000", "2", "b" * 1500], done.stderr
