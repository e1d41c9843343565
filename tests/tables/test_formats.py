import gzip
import io
import struct
from importlib.resources import files

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata

from dpplan.data.formula.design import build_design
from dpplan.data.tables import limits
from dpplan.data.tables.examples import EXAMPLES
from dpplan.data.tables.load import NOTES, fingerprint, load_table, read_table, sheet_names
from dpplan.data.tables.source import TableSource
from dpplan.support.errors import InputError
from tests.tables.writers import FIXTURES, TYPED, WRITERS, written

TABLE = pd.DataFrame(
    {
        "pay": [1.234, 2.5, np.nan, 8.0, 3.0, 4.5, 7.25],
        "age": [31.0, 45, 28, 60, 19, 33, 50],
        "area": ["06", "36", "06", "06", "36", None, "36"],
    }
)

# The tests' libraries write neither of these. They are TABLE, saved by xlwt and by ReadStat.
COMMITTED = ["xls", "sas7bdat"]


def saved(ending, folder):
    name = f"table.{ending}"
    content = (FIXTURES / name).read_bytes() if ending in COMMITTED else written(TABLE, ending)[0]
    (folder / name).write_bytes(content)
    return folder / name


@pytest.mark.parametrize("ending", [*WRITERS, *COMMITTED])
def test_every_format_gives_the_same_model(ending, tmp_path):
    frame = load_table(TableSource(file=saved(ending, tmp_path).name), tmp_path)
    design, expected = (build_design(each, "pay ~ age + area") for each in (frame, TABLE))
    assert (design.terms, design.incomplete_rows) == (("Intercept", "age", "area[36]"), 2)
    assert design.rows == pytest.approx(expected.rows, rel=1e-10)


@pytest.mark.parametrize("ending", [*TYPED, *COMMITTED, "xlsx", "ods", "csv.gz", "csv.zip"])
def test_a_file_cut_short_is_refused(ending, tmp_path):
    path = saved(ending, tmp_path)
    content = path.read_bytes()
    with pytest.raises(InputError, match=r"damaged|no rows"):
        read_table(content[: len(content) // 2], path.name)


@pytest.mark.parametrize("ending", ["dta", "sav", "parquet", "xlsx"])
def test_the_contents_tell_the_format_when_the_name_is_wrong(ending, tmp_path):
    assert read_table(saved(ending, tmp_path).read_bytes(), "table.csv").shape == TABLE.shape


def test_a_data_frame_saved_by_r_itself():
    path = files("rdata") / "tests" / "data" / "test_dataframe.rds"
    frame = read_table(path.read_bytes(), path.name)
    assert frame.to_dict("list") == {"class": ["a", "b", "b"], "value": [1, 2, 3]}


def test_r_factors_keep_their_order_and_their_gaps(tmp_path):
    size = pd.Categorical(["small", None, "large"], ["small", "large"])
    rdata.write_rds(tmp_path / "t.rds", pd.DataFrame({"size": size}))
    assert load_table(TableSource(file="t.rds"), tmp_path)["size"].array.equals(size)


def stata_with_labels():
    frame = pd.DataFrame({"sex": [2, 1, 2, 9], "kind": [1, 2, 3, 3], "age": [30, 99, 41, 12345.0]})
    labels = {
        "sex": {1: "male", 2: "female", 9: "Refused"},
        "kind": {1: "a", 2: "other", 3: "other"},
        "age": {99: "Refused"},
    }
    file = io.BytesIO()
    frame.to_stata(file, write_index=False, value_labels=labels)
    dot_a = struct.pack("<Q", 0x7FE0010000000000)  # how Stata stores .a in a double
    return file.getvalue().replace(struct.pack("<d", 12345.0), dot_a)


def test_stata_labels_and_missing_values():
    frame = read_table(stata_with_labels(), "t.dta")
    assert frame.sex.cat.categories.tolist() == ["male", "female", "Refused"]
    assert frame.kind.tolist() == ["a", "other (2)", "other (3)", "other (3)"]
    assert frame.age.fillna(0).tolist() == [30, 99, 41, 0]
    assert "99 = Refused" in frame.attrs[NOTES][0]


@pytest.mark.parametrize("missing", [["Refused"], [9, 99]])
def test_missing_codes_by_label_or_number(missing):
    options = TableSource(missing=missing, types={"kind": "number"})
    frame = read_table(stata_with_labels(), "t.dta", options)
    assert frame.isna().sum().to_dict() == {"sex": 1, "kind": 0, "age": 2}
    assert frame.kind.tolist() == [1, 2, 3, 3]


def test_spss_labels_and_user_missing_values(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"sex": [1.0, 2, 9]}),
        tmp_path / "t.sav",
        variable_value_labels={"sex": {1: "male", 2: "female", 9: "no answer"}},
        missing_ranges={"sex": [9]},
    )
    sex = load_table(TableSource(file="t.sav"), tmp_path).sex
    assert (sex.cat.categories.tolist(), sex.isna().sum()) == (["male", "female"], 1)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def test_a_workbook_as_people_lay_it_out():
    rows = [
        [None, "Pay survey"],
        [],
        [None, " pay ", "area", "member"],
        [None, 1.234, "06", True],
        [],
        [None, "2,5", "36", False],
        [None, "#DIV/0!", "06 ", True],
        [None, 3.734, "Total"],
    ]
    frame = read_table(workbook(Cover=[["About"], ["this file"]], Data=rows), "t.xlsx")
    assert frame.fillna(0).to_dict("list") == {
        "pay": [1.234, 2.5, 0],
        "area": ["06", "36", "06"],
        "member": [1, 0, 1],
    }


def test_a_cell_merged_downwards_counts_in_every_row():
    book = openpyxl.load_workbook(
        io.BytesIO(workbook(S=[["g", "y"], ["a", 1], [None, 2], ["b", 3]]))
    )
    book.active.merge_cells("A2:A3")
    book.save(file := io.BytesIO())
    assert read_table(file.getvalue(), "t.xlsx").g.tolist() == ["a", "a", "b"]


def test_several_tables_need_a_choice_of_sheet():
    content = workbook(Men=[["a", "b"], [1, 2]], Women=[["a", "b"], [3, 4]])
    assert sheet_names(content, "t.xlsx") == ["Men", "Women"]
    with pytest.raises(InputError, match=r'"Men" and "Women". Choose a sheet'):
        read_table(content, "t.xlsx")
    with pytest.raises(InputError, match='Did you mean "Women"'):
        read_table(content, "t.xlsx", TableSource(sheet="Woman"))
    assert read_table(content, "t.xlsx", TableSource(sheet="Women")).a[0] == 3


def test_a_stray_cell_far_away_is_refused_before_memory_is_spent():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["ZZ40000"] = "a", 1
    book.save(file)
    with pytest.raises(InputError, match="28,080,000 cells"):
        read_table(file.getvalue(), "t.xlsx")


@pytest.mark.parametrize("ending", ["dta", "sav", "parquet", "rds", "xlsx", "tsv"])
def test_too_many_rows(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    with pytest.raises(InputError, match="rows; the most is 5"):
        load_table(TableSource(file=saved(ending, tmp_path).name), tmp_path)


def test_sizes_packed_and_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    for content in (gzip.compress(b"a,b\n" + b"1,2\n" * 500), saved("xlsx", tmp_path).read_bytes()):
        with pytest.raises(InputError, match="once unpacked"):
            read_table(content, "table")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="The file is over"):
        load_table(TableSource(file="table.xlsx"), tmp_path)


def test_a_plan_without_a_folder_opens_nothing(tmp_path):
    with pytest.raises(InputError, match="is not opened"):
        load_table(TableSource(file=str(saved("tsv", tmp_path))), None)


def test_a_plans_file_must_be_there_and_be_the_same(tmp_path):
    path = saved("tsv", tmp_path)
    source = TableSource(file=path.name, fingerprint=fingerprint(path.read_bytes()))
    assert len(load_table(source, tmp_path)) == len(TABLE)
    path.write_text("a\n1\n")
    with pytest.raises(InputError, match="fingerprint"):
        load_table(source, tmp_path)
    path.unlink()
    with pytest.raises(InputError, match="Can't read"):
        load_table(source, tmp_path)


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - {"nsw-panel"}))
def test_the_examples_are_causaldatas_tables(name):
    table = "close_college" if name == "card" else f"{name}_mixtape"
    original = pd.read_stata(files("causaldata") / table / f"{table}.dta")
    pd.testing.assert_frame_equal(load_table(TableSource(example=name), None), original)
