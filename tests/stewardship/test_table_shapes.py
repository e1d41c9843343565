"""Files as stewards have them: one-way, cross-tabs, extra dimensions and hierarchies."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import anes96

from dpplan import InputError, Plan
from dpplan.display.export import to_csv
from dpplan.stewardship.suppression.plan import SuppressionPlan
from tests.stewardship.tables import at, cells_of, feasible_interval, joined, suppress

CROSSTAB = """\
Region,Low,Medium,High,Total
North,2,1400,31,1433
South,17,25,0,42
East,19,28,40,87
Total,38,1453,71,1562
"""
PROTECTED = """\
Region,Low,Medium,High,Total
North,x,1400,x,1433
South,17,25,0,42
East,x,28,x,87
Total,38,1453,71,1562
"""


@pytest.fixture
def run(tmp_path):
    def on_file(text, name="t.csv", **options):
        if text is not None:
            (tmp_path / name).write_text(text, encoding="utf-8")
        values = {"file": name, "cost": "count", "sensitive_up_to": 2, **options}
        return SuppressionPlan.from_dict(values, folder=tmp_path).run()

    return on_file


def printed(result):
    return to_csv(result.publishable)


@pytest.mark.parametrize("header", ["row,value", "Region,Count", "row,col,value", "area,people"])
def test_a_one_way_table(run, header):
    between = ",n," if "col" in header else ","
    lines = [header, "A;2", "B;14", "C;9", "Total;25"]
    result = run("\n".join(lines).replace(";", between))
    assert printed(result).split() == [
        line.replace(";", between) for line in (header, "A;x", "B;14", "C;x", "Total;25")
    ]
    assert result.summary.loc[0, ["lower", "upper"]].tolist() == [1, 10]


def test_a_crosstab_comes_back_in_its_own_shape_and_order(run):
    result = run(CROSSTAB)
    assert printed(result) == PROTECTED
    assert list(result.summary.columns) == ["Region", "col", "status", "lower", "upper"]
    assert result.summary.loc[0].tolist() == ["North", "Low", "primary", 1, 20]


@pytest.mark.parametrize(
    "text",
    [
        f"Table 3. People by income\n\n{CROSSTAB}\nSource: a register",
        CROSSTAB.replace(",0,", ",-,"),
        CROSSTAB.replace(",0,", ",,"),
        CROSSTAB.replace(",", "\t").replace("1400", "1 400").replace("1562", "1 562"),
        CROSSTAB.replace(",1400", ',"1,400"').replace(",1433", ',"1,433"'),
        "".join(f"{at or ''},{line}\n" for at, line in enumerate(CROSSTAB.splitlines())),
    ],
)
def test_a_crosstab_as_it_is_printed(run, text):
    assert printed(run(text)) == PROTECTED


@pytest.mark.parametrize("total", ["All", "Sum", "Grand Total", "Insgesamt"])
def test_totals_under_other_names(run, total):
    assert printed(run(CROSSTAB.replace("Total", total))) == PROTECTED.replace("Total", total)


def test_a_crosstab_in_a_workbook(run, tmp_path):
    pd.read_csv(io.StringIO(CROSSTAB)).to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    assert printed(run(None, "t.xlsx")) == PROTECTED


def test_of_two_patterns_that_hide_as_many_the_one_with_the_totals_is_chosen():
    published = Plan.load(Path(__file__).parents[2] / "examples/crosstab.toml").run().publishable
    assert (published == "x").sum().sum() == 6 and "x" not in set(published["Total"])


@pytest.mark.parametrize("keeps_last_column", [False, True])
def test_totals_are_added_on_request(run, keeps_last_column):
    lines = CROSSTAB.splitlines()[:-1]
    text = "\n".join(line if keeps_last_column else line.rpartition(",")[0] for line in lines)
    result = run(text, add_totals=True)
    assert printed(result) == PROTECTED and "Totals that the file lacks" in " ".join(result.notes)


@pytest.mark.parametrize(
    "text",
    [
        "Area,count\nAda,2\nBee,15\nCox,3\nDay,40\nNorth,17\nSouth,43",
        "naics,count\n11,17\n21,43\n111,2\n112,15\n211,3\n212,40",
        "Region,Men,Women\nAda,2,14\nBee,15,25\nCox,3,9\nAll regions,20,49",
        "County,FIPS,Men,Women\nAda,1001,2,14\nBee,1003,15,25",
    ],
)
def test_no_total_is_added_unasked_since_the_labels_may_overlap(run, text):
    with pytest.raises(InputError, match=r"has no Total.*add_totals"):
        run(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("row,value\nA,2\nB,30\nNorth,32\nC,7", '"North" is the sum of'),
        ("County,Cases,Cumulative\nAda,12,12\nBee,2,14\nCox,9,23", '"Cumulative" seems'),
        ("Region,Men,Women\nNorth,2,14\nSouth,22,32\nAverage,12,23", '"Average" seems'),
        ("Area,2019,2020,Mean\nA,2,14,8\nB,15,25,20\nTotal,17,39,28", '"Mean" seems'),
        ("Area,Cases,Per 100000\nA,2,200\nB,14,350", '"Per 100000" seems'),
        (
            "Area,Stat,M,F,Total\nA,Count,2,14,16\nA,% within,12.5,87.5,100\nB,Count,9,11,20\n"
            "B,% within,45,55,100",
            '"% within" seems',
        ),
        (
            "Kreis,Art,M,F,Total\nA,Anzahl,2,14,16\nA,Anteil,12.5,87.5,100\nB,Anzahl,9,11,20\n"
            "B,Anteil,45,55,100",
            '"Anteil" has fractions',
        ),
        ("table,row,value\nRow shares,A,20\nRow shares,B,80", '"Row shares" seems'),
        ("Area,Farms,Shops\nA,<5,14\nB,<5,25\nC,2,28", r'"Farms" is not a number.*\(<5\)'),
        ("Area,Farms,Shops\nA,1-4,14\nB,1-4,25\nC,2,28", '"Farms" is not a number'),
        ("Area,Farms,Shops\nA,..,14\nB,n/a,25\nC,2,28", '"Farms" is not a number'),
        ("Area,Men,Women,Total\nA,2 (12.5),14 (87.5),16\nB,9 (45),11 (55),20", "not a number"),
        ("Area,Men,Women\nIsle (n=3),1,2\nMain (n=40),15,25", r'\(n=3\)" states a count'),
        ("Rank,Area,Men,Women\n1,C,25,10\n2,A,14,8\n3,B,2,4", '"Rank" would bracket'),
        ("row,col,freq,value\nA,x,1,5400\nA,y,12,8100\nB,x,9,70\nB,y,15,99", '"freq" is 2 or'),
        ("row,value,status\nA,12,s\nB,9000,u\nC,50,s", '"status" is marking a cell'),
    ],
)
def test_what_would_give_a_cell_away_is_refused_even_with_added_totals(run, text, cause):
    with pytest.raises(InputError, match=cause):
        run(text, add_totals=True)


def test_a_total_vouches_for_a_label_that_sounds_derived(run):
    text = CROSSTAB.replace("Medium", "Average")
    assert printed(run(text)) == PROTECTED.replace("Medium", "Average")


def test_a_last_column_n_that_is_the_sum_of_the_others_is_their_total(run):
    assert printed(run(CROSSTAB.replace("Total", "N", 1))) == PROTECTED.replace("Total", "N", 1)


def test_bands_beside_a_code_are_labels(run):
    text = "Code,Age,Men,Women,Total\nA,15-19,2,14,16\nB,20-24,15,25,40\nTotal,,17,39,56"
    assert printed(run(text)).split()[1:3] == ["A,15-19,x,x,16", "B,20-24,x,x,40"]


def test_a_line_with_no_figures_is_no_row_of_zeros(run):
    assert printed(run(CROSSTAB.replace("North", "Regions,,,,\nNorth"))) == PROTECTED


def test_an_amount_beside_the_counts_is_never_taken_for_their_label(run):
    text = "exports,size,n,turnover\nyes,a,1,5400\nyes,b,12,8100\nno,a,9,7000\nno,b,15,9900"
    assert list(run(text, add_totals=True).publishable.columns) == ["exports", "size", "n"]


def test_an_order_by_size_is_seen_though_other_comes_last(run):
    rows = {"Heart": (50, 40), "Cancer": (30, 30), "Flu": (2, 3), "TB": (1, 2), "Other": (20, 25)}
    lines = [f"{cause},{men},{women},{men + women}" for cause, (men, women) in rows.items()]
    result = run(
        "\n".join(["Cause,Men,Women,Total", *lines, "Total,103,100,203"]), sensitive_up_to=3
    )
    assert result.publishable["Cause"].tolist() == [*sorted(rows), "Total"]


@pytest.mark.parametrize("last", [[], ["Total,43,31,74"]])
def test_a_crosstab_in_order_of_size_is_sorted_by_label(run, last):
    lines = ["Region,Yes,No,Total", "W,30,20,50", "N,9,8,17", "E,3,2,5", "S,1,1,2", *last]
    result = run("\n".join(lines))
    assert result.publishable["Region"].tolist()[:4] == ["E", "N", "S", "W"]
    assert "now sorted by label" in " ".join(result.notes)


def test_a_crosstab_that_pandas_made(run):
    people = anes96.load_pandas().data.astype(int).replace({"vote": {0: "Clinton", 1: "Dole"}})
    table = pd.crosstab([people["vote"], people["educ"]], people["PID"], margins=True)
    published = run(table.to_csv(), time_limit=0.001).publishable
    assert list(published.columns) == ["vote", "educ", *"0123456", "All"]
    shown, true = published.to_numpy()[:, 2:], table.to_numpy()
    assert ((shown == true.astype(str)) | (shown == "x")).all()
    assert (shown[(true == 1) | (true == 2)] == "x").all() and (shown[true == 0] == "0").all()


def test_a_crosstab_with_two_columns_of_labels(run):
    text = """\
Sex,Age,Yes,No,Total
Men,Young,2,14,16
,Old,17,25,42
Men Total,,19,39,58
Women,Young,21,16,37
,Old,13,29,42
Women Total,,34,45,79
Grand Total,,53,84,137
"""
    table = run(text).publishable
    assert table["Sex"].tolist() == ["Men"] * 3 + ["Women"] * 3 + ["Grand Total"]
    assert table["Yes"].tolist() == ["x", "x", "19", "21", "13", "34", "53"]
    assert table["No"].tolist() == ["x", "x", "39", "16", "29", "45", "84"]


def test_printed_subtotals_are_audited(run):
    text = "Area,value\nA,2\nB,30\nNorth,32\nC,5\nD,9\nSouth,14\nTotal,46"
    shown = dict(run(text).publishable.to_numpy())
    assert [area for area in shown if shown[area] == "x"] == ["A", "B"]


@pytest.mark.parametrize("name", ["parent", "Parent of row", "row_parent"])
def test_counties_in_states_that_have_no_rows_of_their_own(run, name):
    text = f"row,{name},value\nc,South,5\nA,North,2\nd,South,9\nB,North,30"
    assert run(text).publishable.to_numpy().tolist() == [
        ["A", "North", "x"],
        ["B", "North", "x"],
        ["North", "", "32"],
        ["c", "South", "5"],
        ["d", "South", "9"],
        ["South", "", "14"],
        ["Total", "", "46"],
    ]


YEARS = {2020: [[2, 14], [17, 25]], 2021: [[21, 14], [13, 29]]}


@pytest.mark.parametrize("cost", ["count", "valuation"])
def test_an_extra_column_separates_tables(run, cost):
    cells = joined(*(cells_of(inner, year=year) for year, inner in YEARS.items()))
    result = run(cells.to_csv(index=False), cost=cost)
    published = result.publishable
    assert list(published.columns) == ["year", "row", "col", "value"]
    assert published.query("value == 'x'")["year"].tolist() == ["2020"] * 4
    assert 'no total over "year"' in " ".join(result.notes)


@pytest.mark.parametrize("total", ["Total", "All", "Both years"])
def test_an_extra_column_with_a_total_is_a_dimension(total):
    inners = {**YEARS, total: np.sum([*YEARS.values()], axis=0)}
    cells = joined(*(cells_of(inner, year=str(year)) for year, inner in inners.items()))
    published = suppress(cells, sensitive_up_to=2, find_links=False).publishable
    published = published.rename(columns={"year": "table"})
    sums = [
        sum(at(published, row, col, str(year)) * 1 for year in YEARS)
        - at(published, row, col, total)
        for row, col in cells_of(YEARS[2020])[["row", "col"]].to_numpy()
    ]
    assert feasible_interval(published, at(published, "r0", "c0", "2020"), sums)[1] >= 3


def test_dimensions_may_be_named_like_characteristics_or_the_audits_columns():
    cells = cells_of(YEARS[2020], ["Primary", "Secondary"])
    cells = cells.rename(columns={"row": "status", "col": "age"})
    result = suppress(cells, sensitive_up_to=2, cost="valuation")
    assert list(result.publishable.columns) == ["status", "age", "value"]
    assert list(result.summary.columns) == ["status_label", "age", "status", "lower", "upper"]


def test_no_column_that_would_give_a_hidden_cell_away_is_published():
    cells = cells_of(YEARS[2020]).rename(columns={"row": "area", "col": "kind"})
    cells.insert(0, "last_year", cells["value"] + 100)
    result = suppress(cells.assign(percent=cells["value"] / 0.58), sensitive_up_to=2)
    assert list(result.publishable.columns) == ["area", "kind", "value"]
    assert 'publish: "last_year" and "percent"' in " ".join(result.notes)


def test_labels_come_back_as_they_were_typed(run):
    labels = ["01.10", "01.1", "NA", "N/A", "007"]
    result = run(cells_of(np.arange(2, 12).reshape(5, 2), labels).to_csv(index=False))
    assert set(result.publishable["row"]) == {*labels, "Total"}


def linked(label, empty=""):
    first = cells_of([[2, 14], [17, 25]], table="A")
    cells = joined(first, cells_of([[2, 40], [50, 60]], "pq", "uv", table="B"))
    return cells.assign(
        link=np.where(cells["value"] == 2, label, empty),
        protection=np.where(at(cells, "r0", "c0"), "150%", ""),
    )


@pytest.mark.parametrize(("label", "empty"), [("NA", ""), ("NULL", ""), ("a", "NA")])
def test_na_is_a_links_label_and_a_percentage_is_of_the_cell(run, label, empty):
    result = run(linked(label, empty).to_csv(index=False), sensitive_up_to=0, find_links=False)
    assert result.intervals["Sensitive cell"].tolist() == ['r0 / c0 in "A"', 'p / u in "B"']
    assert set(result.intervals["Must stay possible"]) == {"1 to 5"}


def test_percentages_and_units_in_one_column():
    cells = cells_of([[30, 140], [170, 250]])
    cells["protection"] = cells["value"].map({30: "10%", 250: "10"})
    assert suppress(cells).intervals["Must stay possible"].tolist() == ["27 to 33", "240 to 260"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CROSSTAB.replace("25,0", "26,0"), "parts of South / Total sum to 43, but it is 42"),
        (CROSSTAB.replace(",25,", ",25*,"), r'"Medium" is not a number.*\(25\*\)'),
        (CROSSTAB.replace(",25,", ",..,"), r'"Medium" is not a number.*\(\.\.\)'),
        ("Region,Some,Other\nA,2,\nB,5,6", '"Other" is not a number.*gap'),
        ("Region,People,% of all\nA,2,20\nB,8,80", "percentages or rates"),
        (
            "Age,Yes,No\nMen,,\nYoung,2,5\nWomen,,\nYoung,4,9\nTotal,6,14",
            "a heading with no figures",
        ),
        ("region,count\nNorth,12\n,2", '"region" is empty'),
        ("row,parent,value\nA,N,2\nB,N,3\nN,A,5", "go round in a circle"),
        ("row,col,parent,value\nA,x,N,2\nA,y,S,3", '"A" has two parents'),
        ("row,age_parent,value\nA,N,2\nB,N,3", '"age", which is not a dimension'),
        ("row,col,sex,value\nA,x,Total,2\nB,x,,3", '"sex" is empty'),
        ("row,parent,value\nA,Nort,2\nB,Nort,30\nNorth,,32\nC,,7", '"Nort" has no row'),
        (CROSSTAB.replace("\n", ",checked\n"), '"checked" holds words'),
        ("row,value\n,2\n,3", '"row" is empty'),
        ("row,value\nA,2", "has one cell"),
        ("name,sex\nAnn,f\nBob,m", 'no column "value"'),
    ],
)
def test_refusals_name_the_cause(run, text, cause):
    with pytest.raises(InputError, match=cause):
        run(text)


def test_a_file_past_the_limits_is_refused_before_it_is_laid_out():
    labels = np.arange(1500).astype(str)
    with pytest.raises(InputError, match="2,250,000 combinations"):
        suppress(pd.DataFrame({"row": labels, "col": labels, "value": 5}), sensitive_up_to=1)
    many = pd.DataFrame({"table": np.arange(2001), "row": "A", "value": 5})
    with pytest.raises(InputError, match="more than 2,000 tables"):
        suppress(many, sensitive_up_to=1)
