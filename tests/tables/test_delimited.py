import gzip
import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplan.data.tables.load import ENCODING, NOTES, read_table
from dpplan.data.tables.source import TableSource
from dpplan.support.errors import InputError

CLEAN = pd.DataFrame(
    {
        "town": ["Québec", "São Paulo", "Zürich", "Québec", "Málaga"],
        "pay": [1234.5, -20.25, np.nan, 1_000_000.0, 0.5],
        "age": [31, 45, 28, 60, 19],
        "area": ["06037", "36061", "01001", "06037", "48201"],
    }
)
PLAIN = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = PLAIN.split("\n", 1)


def read(text, **options):
    content = text if isinstance(text, bytes) else text.encode()
    return read_table(content, "file.csv", TableSource(**options))


def with_pay(cells, separator=","):
    return CLEAN.assign(pay=cells).to_csv(index=False, sep=separator)


VARIANTS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "declared separator": "sep=;\n" + PLAIN.replace(",", ";"),
    "all quoted": CLEAN.to_csv(index=False, quoting=1),
    "windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": PLAIN.replace("\n", "\r"),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "excel's unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": PLAIN.replace("é", "e\u0301", 1),
    "no-break spaces": PLAIN.replace("São ", "São\u00a0"),
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "dashes for units": f"{HEADER}\n,-,-,\n{BODY}",
    "title": "Pay by town, 2020\nSource: a survey\n\n" + PLAIN,
    "padded title": "Pay by town,,,\nYear,2020,,\n,,,\n" + PLAIN,
    "header in two rows": "Place,Person,Person,Place\n" + PLAIN,
    "units": f"{HEADER}\n,dollars,years,\n{BODY}",
    "blank rows": PLAIN.replace("\n", "\n\n,,,\n  \n"),
    "footnotes": PLAIN + "\nSource: a survey\nRounded to cents, or dollars\nNote,,,\n",
    "totals": PLAIN + "Total,1001214.75,183,\n",
    "header again": PLAIN.replace("Zürich", f"{HEADER}\nZürich"),
    "stray spaces": PLAIN.replace(",", " , "),
    "space before quotes": CLEAN.to_csv(index=False, quoting=1).replace(",", ", "),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators below the header": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in PLAIN.splitlines()),
    "dollars": with_pay(["$1,234.50", "($20.25)", "n/a", "$1,000,000", "$.50"]),
    "euros": with_pay(["1.234,50 €", "−20,25 €", "-", "1.000.000 €", "0,50 €"], ";"),
    "spaced thousands": with_pay(["1 234,5", "20,25-", ".", "1\u00a0000\u00a0000", ",5"], ";"),
    "swiss and indian": with_pay(["1'234.5", "-20.25", "#N/A", "10,00,000", "50%"]),
    "exponents": with_pay(["1.2345E+03", "-2.025e1", ".a", "1e6", "+0.5"]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_table(variant):
    pd.testing.assert_frame_equal(read(VARIANTS[variant]), CLEAN)


def test_what_is_left_out_is_noted():
    assert read(PLAIN).attrs[NOTES] == ()
    notes = read("Pay\n" + VARIANTS["totals"]).attrs[NOTES]
    assert notes[0] == "The header is row 2."
    assert "Total" in notes[1]


@pytest.mark.parametrize("label", ["", "All towns", "Total (all states)"])
@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,"])
def test_a_row_of_sums_is_left_out_whatever_its_label(label, is_first, separator, decimal):
    towns = pd.DataFrame({"town": list("abcdefgh"), "pay": 1.25, "staff": [3, 1, 4, 1, 5, 9, 2, 6]})
    sums = pd.DataFrame([[label, towns.pay.sum(), towns.staff.sum()]], columns=towns.columns)
    saved = pd.concat([sums, towns] if is_first else [towns, sums])
    table = read(saved.to_csv(index=False, sep=separator, decimal=decimal))
    assert table.to_dict("list") == towns.to_dict("list")
    assert "summary of the others" in table.attrs[NOTES][0]


def test_a_row_that_sums_one_column_by_chance_is_kept():
    assert len(read("visits,age,sex\n" + "1,30,0\n" * 6 + "6,30,0\n")) == 7


def test_margins_of_a_table_of_cells_are_kept():
    assert len(read("row,col,value\na,x,1\na,Total,1\nTotal,x,1\nTotal,Total,1\n")) == 4


def test_an_accent_far_down_a_windows_file():
    content = ("town,age\n" + "Leeds,30\n" * 40_000 + "Málaga,19\n").encode("cp1252")
    assert read(content).town.iloc[-1] == "Málaga"


@pytest.mark.parametrize("word", ["Sí", "Não", "Ja, größer", "Écart", "5 €", "Île"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_a_few_accents_are_western_or_unicode(word, encoding):
    frame = read(("answer;n\n" + f"{word};1\nNo;2\n" * 200).encode(encoding))
    assert (frame.answer[0], frame.attrs[ENCODING]) == (word, encoding)


@pytest.mark.parametrize("text", ["a,b\n1,2\n", "rating,y\nPoor,1\nGood,2\nFair,7\n"])
def test_plain_letters_are_not_said_to_be_in_a_code_page(text):
    assert read(text).attrs[ENCODING] == "ascii"


def test_a_stated_encoding():
    assert read("town,age\nŁódź,3\n".encode("cp1250"), encoding="cp1250").town[0] == "Łódź"
    marked = VARIANTS["all quoted"].encode("utf-8-sig")
    pd.testing.assert_frame_equal(read(marked, encoding="utf-8"), CLEAN)


def test_row_names_from_r_and_pandas():
    pd.testing.assert_frame_equal(read(CLEAN.to_csv()).drop(columns="row"), CLEAN)
    from_r = '"y" "sex"\n"1" 2.5 "f"\n"2" 3.5 "m"\n"3" 1 "m"\n'
    assert read(from_r).to_dict("list") == {
        "row": [1, 2, 3],
        "y": [2.5, 3.5, 1],
        "sex": list("fmm"),
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hourly wage\n1.5\n2\n", {"hourly wage": [1.5, 2]}),
        ("a,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("state,2019,2020\nx,1,2\ny,3,4\n", {"state": ["x", "y"], "2019": [1, 3], "2020": [2, 4]}),
        ("Source,CPS\n\ny,x\n1,2\n3,4\n5,6\n", {"y": [1, 3, 5], "x": [2, 4, 6]}),
        ("# From CPS, March\ny,x\n1,2\n3,4\n5,6\n", {"y": [1, 3, 5], "x": [2, 4, 6]}),
        ('a,b\n1,"two\nlines"\n2,"x, y"\n', {"a": [1, 2], "b": ["two\nlines", "x, y"]}),
        ("a,b\nTRUE,None\nfalse,Some\n", {"a": [1, 0], "b": ["None", "Some"]}),
        ("a,b\n1,12345678901234567891\n", {"a": [1], "b": ["12345678901234567891"]}),
        ('a,b\n"1,234",1\n"12,000",2\n', {"a": [1234, 12000], "b": [1, 2]}),
        ("a;b\n1.234;1,5\n2.000;2\n", {"a": [1234, 2000], "b": [1.5, 2]}),
    ],
)
def test_small_tables(text, expected):
    assert read(text).to_dict("list") == expected


@pytest.mark.parametrize("separator", ";\t|")
def test_an_ambiguous_number_is_the_users_to_decide(separator):
    text = "a;b\n1.234;1\n2.500;2\n".replace(";", separator)
    with pytest.raises(InputError, match=r'"1.234" in "a" is either'):
        read(text)
    assert read(text, decimal=".").a.tolist() == [1.234, 2.5]
    assert read(text, decimal=",").a.tolist() == [1234, 2500]


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("mark", ".,")
def test_points_in_a_column_of_codes_settle_nothing(separator, mark):
    text = f"pay;code\n18{mark}457;10.1\n950;10.2\n92{mark}106;11.1\n".replace(";", separator)
    with pytest.raises(InputError, match=f'"18{mark}457" in "pay" is either'):
        read(text)


@pytest.mark.parametrize(("other", "pay"), [("1.452,74", 18_457), ("1,452.74", 18.457)])
def test_a_number_with_both_marks_settles_it(other, pay):
    assert read(f"pay\twage\n18.457\t{other}\n950\t3\n").pay.tolist() == [pay, 950]


def test_types_and_missing_codes():
    text = "area,grade,pay,country\n01,10,-99.0,NA\n02,2,refused,ZA\n03,9,9,ZA\n"
    frame = read(
        text,
        types={"area": "number", "grade": "category", "country": "category"},
        missing=[-99, "refused"],
        column_missing={"grade": [9]},
    )
    assert frame.area.tolist() == [1, 2, 3]
    assert frame.grade.cat.categories.tolist() == [2, 10]
    assert frame.pay.fillna(0).tolist() == [0, 0, 9]
    assert frame.country.tolist() == ["NA", "ZA", "ZA"]


def test_a_stated_header_row_and_separator():
    frame = read("a,b;c\n1;2\n3;4\n", header_row=2, separator=";")
    assert frame.to_dict("list") == {"1": [3], "2": [4]}


def test_compressed_files():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("data/pay.csv", PLAIN)
        archive.writestr("__MACOSX/data/._pay.csv", "x")
    pd.testing.assert_frame_equal(read_table(packed.getvalue(), "pay.zip"), CLEAN)
    pd.testing.assert_frame_equal(read_table(gzip.compress(PLAIN.encode()), "pay.csv.gz"), CLEAN)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        (HEADER, {}, "no rows under it"),
        ("a,b,a\n1,2,3\n4,5,6\n", {}, 'Columns 1 and 3 are both named "a"'),
        ("a,,c\n1,2,3\n4,5,6\n", {}, "Column 2 has values but no name"),
        ("a,,c\n1,x,3\n4,y,6\n", {}, "Column 2 has values but no name"),
        ("1,2.5\n3,4.5\n5,6\n", {}, "Row 1 holds numbers"),
        (BODY, {}, "Row 1 holds numbers"),
        (PLAIN.replace("1234.5", "1,234.5"), {}, "Row 2 has 5 cells where the others have 4"),
        ('a,b\n1.234,"1,5"\n2.345,"2,5"\n', {}, '"1.234" in "a" is either'),
        (PLAIN + "Leeds,12", {}, "Row 7 has 2 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', {}, "never closed"),
        (PLAIN, {"types": {"town": "number"}}, '"town" can\'t be a number: it holds "Québec"'),
        (PLAIN, {"types": {"pya": "number"}}, 'Did you mean "pay"'),
        (PLAIN, {"encoding": "klingon"}, "encoding"),
        (PLAIN, {"header_row": 50}, "Row 50 is empty"),
        (bytes(range(256)) * 20, {}, "not a table in a known format"),
    ],
    ids=lambda each: repr(each)[:25],
)
def test_refusals_name_the_cause(text, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text, **options)


@settings(max_examples=60)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from([("", "."), (",", "."), (" ", ","), (".", ","), ("", ",")]),
    st.sampled_from([",", ";", "\t"]),
)
def test_any_amount_in_any_style(cents, style, separator):
    marks = str.maketrans(dict(zip(",.", style, strict=True)))
    frame = pd.DataFrame({"pay": [f"{each / 100:,.2f}".translate(marks) for each in cents], "n": 1})
    assert read(frame.to_csv(index=False, sep=separator)).pay.tolist() == [c / 100 for c in cents]


@settings(max_examples=400)
@given(st.text('ab12.,;"\n\r -$é\t', max_size=40))
def test_any_text_gives_a_table_or_a_refusal_of_our_own(text):
    try:
        frame = read(text)
    except InputError as error:
        assert error.__cause__ is None
    else:
        assert len(frame) and frame.columns.is_unique and all(frame.columns)
