"""A typed file keeps its own types, labels and missing values."""

import struct
from copy import deepcopy

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from dpplan.data.formula.design import build_design
from dpplan.data.formula.values import MISSING_KINDS, VALUE_LABELS
from dpplan.data.tables.corrections import corrected
from dpplan.data.tables.load import ENCODING, NOTES, read_table
from dpplan.data.tables.profile import profile
from dpplan.data.tables.source import TableSource
from dpplan.support.errors import InputError
from tests.tables.writers import FIXTURES, LABELLED, TYPED, written


def fixture(name):
    return read_table((FIXTURES / name).read_bytes(), name)


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize("ending", TYPED)
def test_north_america_is_a_level(ending):
    table = pd.DataFrame({"y": np.arange(9.0) ** 2, "region": ["NA", "EU", "AS"] * 3})
    design = build_design(read_table(*written(table, ending)), "y ~ region")
    assert (design.terms[1:], design.incomplete_rows) == (("region[EU]", "region[NA]"), 0)


@pytest.mark.parametrize("ending", LABELLED)
@pytest.mark.parametrize("spelling", ["{}", "{:02}", "{} years"])
def test_ages_that_all_have_labels_are_a_number(ending, spelling):
    labels = {age: spelling.format(age) for age in range(62)} | {0: "Less than 1"}
    table = pd.DataFrame({"age": np.arange(62.0), "y": np.arange(62.0) % 7})
    frame = read_table(*written(table, ending, {"age": labels}))
    assert build_design(frame, "y ~ age").terms == ("Intercept", "age")
    assert frame.age.tolist() == list(range(62))
    assert "labels: 0 = Less than 1." in frame.attrs[NOTES][0]


@pytest.mark.parametrize(
    "labels", [["0", "1", "2+"], ["1 male", "2 female", "3 other"], ["Wave 1", "Wave 2", "Wave 3"]]
)
def test_labels_with_other_numbers_in_them_stay_categories(labels):
    content = written(pd.DataFrame({"z": [1, 2, 3]}), "dta", {"z": dict(enumerate(labels, 1))})
    assert read_table(*content).z.cat.categories.tolist() == labels


# As Stata's `help dta` gives them: each type's plain missing value, and the step to the next kind.
STATA_MISSING = {
    "i1": (101, 1),
    "i2": (32_741, 1),
    "i4": (2_147_483_621, 1),
    "f4": (2.0**127, 2.0**115),
    "f8": (2.0**1023, 2.0**1011),
}


def stata_with(kinds, dtype="f8", ending="dta"):
    """Ten rows. The column w is 0, 1, 0, …, but for its last three rows, of these kinds."""
    dot, step = STATA_MISSING[dtype]
    w = np.array([0, 1, 0, 1, 0, 1, 0, 91, 92, 93], dtype)
    table = pd.DataFrame({"w": w, "x": np.arange(10.0), "y": np.arange(10.0) ** 2, "s": "a"})
    content, name = written(table, ending)
    for place, kind in enumerate(kinds, start=7):
        code = np.array(dot + step * ".abcdefghijklmnopqrstuvwxyz".index(kind[-1]), dtype)
        x = struct.pack("<d", place)
        content = content.replace(w[place].tobytes() + x, code.tobytes() + x)
    return content, name


def rows_kept(frame, condition):
    return len(build_design(frame, f"reg y x if {condition}").rows)


@pytest.mark.parametrize("dtype", STATA_MISSING)
@pytest.mark.parametrize(
    ("ending", "encoding"), [("dta", None), ("old.dta", None), ("dta", "latin-1")]
)
def test_statas_kinds_of_missing_value_reach_the_filter(dtype, ending, encoding):
    def read(*kinds):
        frame = read_table(*stata_with(kinds, dtype, ending), TableSource(encoding=encoding))
        assert frame.attrs[MISSING_KINDS] == {"w": tuple(sorted(set(kinds)))}
        assert frame.w.fillna(-1).tolist() == [0, 1, 0, 1, 0, 1, 0, -1, -1, -1]
        return frame

    conditions = ["w != .a", "w != .", "w < .", "w != .z"]
    assert [rows_kept(read(".a", ".a", ".a"), each) for each in conditions] == [7, 10, 7, 10]
    assert [rows_kept(read(".", ".", "."), each) for each in conditions] == [10, 7, 7, 10]
    mixed = read(".z", ".", ".a")
    assert rows_kept(mixed, "w < .") == 7
    with pytest.raises(InputError, match="several kinds of missing value"):
        rows_kept(mixed, "w != .a")


def test_a_declared_code_is_the_plain_missing_value():
    content, source = stata_with([".a"]), TableSource(column_missing={"w": [93]})
    for frame in (read_table(*content, source), corrected(read_table(*content), source)):
        assert frame.attrs[MISSING_KINDS] == {"w": (".", ".a")}


def test_a_byte_over_100_is_a_number_up_to_stata_7():
    header = bytes([110, 2, 1, 0]) + struct.pack("<hi", 1, 3) + bytes(81 + 18)
    column = b"b" + b"w".ljust(33, b"\0") + bytes(4) + b"%8.0g".ljust(12, b"\0") + bytes(33 + 81)
    frame = read_table(header + column + bytes(5) + bytes([1, 102, 127]), "t.dta")
    assert (frame.w.fillna(0).tolist(), frame.attrs[MISSING_KINDS]) == ([1, 102, 0], {"w": (".",)})


def test_a_wide_surveys_labels_are_not_copied_for_each_column_taken():
    frame = read_table(*written(pd.DataFrame({"z": [1, np.nan]}), "dta", {"z": {1: "yes"}}))
    for each in (frame, corrected(frame, TableSource(missing=[9]))):
        assert all(deepcopy(each.attrs)[k] is each.attrs[k] for k in (VALUE_LABELS, MISSING_KINDS))


def test_havens_rds_reads_as_its_sav_does():
    from_r, from_spss = fixture("survey.rds"), fixture("survey.sav")
    assert cells(from_r) == cells(from_spss)
    assert cells(from_r) == {
        "sex": ["male", "female", None, "female"],
        "pay": [10.5, None, None, 20],
        "age": [30, 41, 99, 52],
        "region": ["NA", "EU", None, "Sí"],
    }
    assert from_r.attrs == from_spss.attrs
    assert from_r.attrs[VALUE_LABELS] == {"sex": {"male": 1, "female": 2}}


def test_a_workspace_with_functions_a_model_and_odd_columns():
    frame = fixture("workspace.RData")
    assert cells(frame.drop(columns="notes")) == {
        "id": [1, 2, 3],
        "region": ["NA", None, "Sí"],
        "ok": [1, None, 0],
        "z": [-1, 0, 1],
        "pair.1": [1, 2, 3],
        "pair.2": [4, 5, 6],
        "kind": ["b", None, "a"],
        "named": [1.5, 2.5, None],
    }
    assert [each.name for each in profile(frame) if each.kind == "unusable"] == ["notes"]


def with_bytes(ending, raw):
    """A file with `raw` in a text and in a value label."""
    filler = "@" * len(raw)
    table = pd.DataFrame({"text": [filler, "no"], "code": [1.0, 2]})
    content, name = written(table, ending, {"code": {1: filler, 2: "no"}})
    return content.replace(filler.encode(), raw), name


@pytest.mark.parametrize("ending", ["xpt", "old.dta"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_file_that_states_no_encoding(ending, encoding):
    frame = read_table(*with_bytes(ending, "Sí’s €".encode(encoding)))
    assert (frame.text[0], frame.attrs[ENCODING]) == ("Sí’s €", encoding)
    assert frame.code[0] == (1 if ending == "xpt" else "Sí’s €")


@pytest.mark.parametrize("ending", ["xpt", "old.dta", "dta", "sav"])
@pytest.mark.parametrize(
    ("text", "encoding"), [("Málaga", "latin-1"), ("Łódź", "cp1250"), ("Zürich", "mac-roman")]
)
def test_a_stated_encoding_by_any_of_pythons_names(ending, text, encoding):
    frame = read_table(*with_bytes(ending, text.encode(encoding)), TableSource(encoding=encoding))
    assert (frame.text[0], frame.code[0]) == (text, 1 if ending == "xpt" else text)


def test_text_that_belies_the_files_encoding_asks_for_one():
    with pytest.raises(InputError, match="Set its encoding"):
        read_table(*with_bytes("sav", "Málaga".encode("cp1252")))


def test_a_variables_description_in_a_code_page(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"x": [1.5]}), tmp_path / "t", column_labels=["Parent@s"])
    content = (tmp_path / "t").read_bytes().replace(b"Parent@s", b"Parent\x92s")
    assert read_table(content, "t.xpt").x.tolist() == [1.5]


@pytest.mark.parametrize(
    ("write", "shown_as", "day"),
    # 2 January 2020: seconds from 14 October 1582, and days from 1960.
    [(pyreadstat.write_sav, "DATE11", 13_797_302_400), (pyreadstat.write_xport, "DATE9.", 21_916)],
)
def test_a_date_out_of_range_is_only_a_gap(write, shown_as, day, tmp_path):
    table = pd.DataFrame({"day": [day, 1e15, np.nan], "y": [1.0, 2, 3]})
    write(table, tmp_path / "t", variable_format={"day": shown_as})
    frame = read_table((tmp_path / "t").read_bytes(), "t")
    assert cells(frame) == {"day": [pd.Timestamp("2020-01-02"), None, None], "y": [1, 2, 3]}


def test_an_spss_file_that_does_not_count_its_rows():
    content, name = written(pd.DataFrame({"y": [1.0, 2, 3]}), "sav")
    content = content[:80] + struct.pack("<i", -1) + content[84:]
    assert read_table(content, name).y.tolist() == [1, 2, 3]


def test_parquets_own_kinds_of_column():
    table = pd.DataFrame(
        {
            "size": pd.Categorical(["small", None, "large"], ["small", "large"]),
            "a.b": pd.array([1, None, 3], "Int64"),
            "a": [True, False, True],
            "items": [[1], [], [2, 3]],
        },
        pd.Index(["x", "y", "z"], name="id"),
    )
    frame = read_table(*written(table, "parquet"))
    assert frame["size"].cat.categories.tolist() == ["small", "large"]
    assert cells(frame[["id", "a.b", "a"]]) == cells(table.reset_index()[["id", "a.b", "a"]])
    assert [len(each) for each in frame["items"]] == [1, 0, 2]


SOURCE = TableSource(
    types={"grade": "category", "zip": "number", "unread": "number"},
    missing=["refused"],
    column_missing={"age": [98, 99], "pay": ["999.99"], "sex": [9]},
)


def test_corrections_to_a_table_in_memory():
    frame = pd.DataFrame(
        {
            "age": [30, 98, 99],
            "pay": np.array([999.99, 1.5, 2], np.float32),
            "grade": [10, 2, 2],
            "zip": ["06037", "refused", "7"],
            "region": ["NA", "refused", None],
            "sex": pd.Categorical(["male", "unknown", "female"]),
        },
        index=[7, 7, 3],
    )
    frame.attrs[VALUE_LABELS] = {"sex": {"male": 1, "female": 2, "unknown": 9}}
    before, after = frame.copy(), corrected(frame, SOURCE)
    assert cells(after) == {
        "age": [30, None, None],
        "pay": [None, 1.5, 2],
        "grade": ["10", "2", "2"],
        "zip": [6037, None, 7],
        "region": ["NA", None, None],
        "sex": ["male", None, "female"],
    }
    assert after.attrs[VALUE_LABELS]["sex"] == {"male": 1, "female": 2}
    pd.testing.assert_frame_equal(frame, before)
    assert frame.attrs == before.attrs


@pytest.mark.parametrize("ending", ["csv", "dta", "parquet"])
def test_correcting_a_table_that_was_read_with_the_corrections_changes_nothing(ending):
    table = pd.DataFrame(
        {"age": [30, 98, 41], "pay": [999.99, 1.5, 2], "grade": [10, 2, 2], "sex": [1, 9, 2]}
    ).assign(zip=["06037", "refused", "7"], unread=1)
    labels = {"sex": {1: "male", 2: "female", 9: "unknown"}}
    frame = read_table(*written(table, ending, labels), SOURCE)
    again = corrected(frame, SOURCE)
    pd.testing.assert_frame_equal(again, frame)
    assert again.attrs == frame.attrs
