"""The three kinds of plan from files, through the command and through links."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest

from dpplan import InputError, Plan, cli
from dpplan.plan.link import from_link, to_link
from dpplan.stewardship.valuation.examples import simulated_views, talk_tables
from dpplan.stewardship.variance.example import simulated_counts

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(capsys, plan, *options):
    status = cli.main(["run", str(plan), *options])
    return status, *capsys.readouterr()


def table_from(capsys, plan):
    status, output, _ = run(capsys, plan, "--csv")
    assert status == 0
    return pd.read_csv(io.StringIO(output), dtype={"area": str})


def plan_with(folder, text, name, content):
    (folder / name).write_text(content, encoding="utf-8")
    (folder / "plan.toml").write_text(text)
    return folder / "plan.toml"


def as_typed(table):
    """With a title, capitals, semicolons, decimal commas and empty rows."""
    lines = table.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",").splitlines()
    return "\r\n".join(["Draft for review", "", *lines[:9], "", *lines[9:], ""])


def test_the_valuation_example(capsys):
    table = table_from(capsys, EXAMPLES / "table-value.toml")
    assert table["valuation"].round(3).tolist() == [0.361, 0.639]


def test_the_suppression_example(capsys):
    assert (EXAMPLES / "fatalities.csv").read_text() == talk_tables().to_csv(
        index=False, lineterminator="\n"
    )
    plan = EXAMPLES / "cell-suppression.toml"
    published = table_from(capsys, plan)
    assert list(published.columns) == ["table", "row", "col", "value"]
    _, output, notes = run(capsys, plan, "--audit")
    assert run(capsys, plan, "--csv", "--audit")[1] == output and "is confidential" in notes
    audit = pd.read_csv(io.StringIO(output))
    assert list(audit.columns) == ["table", "row", "col", "status", "lower", "upper"]
    assert audit["status"].value_counts().tolist() == [30, 6, 4]
    both = published.merge(audit)
    assert len(both) == 40 and ((both["value"] == "x") == (both["status"] != "published")).all()


@pytest.mark.parametrize("options", [[], ["--csv"]])
def test_only_the_audit_shows_anything_about_a_hidden_cell(tmp_path, capsys, options):
    cells = "row,value,protection\nA,7351,900\nB,4263,\nC,50000,\nTotal,61614,"
    text = 'kind = "suppression"\nfile = "t.csv"\ncost = "count"'
    plan = plan_with(tmp_path, text, "t.csv", cells)
    status, output, notes = run(capsys, plan, *options)
    assert status == 0 and "passed its audit" in notes
    assert set(re.findall(r"\d+", (output + notes).replace(",", ""))) <= {"50000", "61614", "0"}
    assert "4,263" in run(capsys, plan, "--audit")[2]


def test_other_plans_have_no_audit(capsys):
    status, output, error = run(capsys, EXAMPLES / "table-value.toml", "--audit")
    assert (status, output) == (2, "") and "this is a valuation plan" in error


@pytest.mark.parametrize("name", ["table-value", "cell-suppression", "count-noise"])
def test_a_plan_survives_its_file_and_its_link(name):
    plan = Plan.load(EXAMPLES / f"{name}.toml")
    assert Plan.from_toml(plan.to_toml()).to_dict() == plan.to_dict()
    assert from_link(to_link(plan)).to_dict() == plan.to_dict()


def test_the_variance_example_is_the_pages():
    plan = Plan.load(EXAMPLES / "count-noise.toml").with_changes({"title": None})
    assert plan.to_dict() == Plan.from_dict({"kind": "variance"}).to_dict()


def test_area_codes_keep_their_zeros_in_a_file_as_typed(tmp_path, capsys):
    areas = simulated_counts(60)
    text = 'kind = "variance"\nfile = "areas.csv"\nmean = "published ~ survey"'
    table = table_from(capsys, plan_with(tmp_path, text, "areas.csv", as_typed(areas)))
    assert table["area"].tolist() == areas["area"].tolist()
    clean = Plan.from_toml(text).run(data=areas).summary
    assert table["estimate"].tolist() == pytest.approx(clean["estimate"].tolist())


@pytest.mark.parametrize(
    ("text", "table", "given"),
    [
        ('kind = "suppression"\nfile = "t.csv"', talk_tables(), "data"),
        ('kind = "valuation"\nfile = "t.csv"', talk_tables(), "data"),
        ('kind = "valuation"\n[views]\nfile = "t.csv"', simulated_views(10), "views"),
    ],
)
def test_a_file_as_typed_gives_the_clean_result(tmp_path, text, table, given):
    typed = Plan.load(plan_with(tmp_path, text, "t.csv", as_typed(table))).run()
    pd.testing.assert_frame_equal(typed.summary, Plan.from_toml(text).run(**{given: table}).summary)
    with pytest.raises(InputError, match="came by link or upload"):
        Plan.from_toml(text).run()


@pytest.mark.parametrize("kind", ["valuation", "suppression"])
def test_labels_as_people_type_them(kind):
    cells, plan = talk_tables(), Plan.from_dict({"kind": kind})
    cells.loc[[3, 7, 11, 15], "col"] = ["TOTAL.", "Ｔｏｔａｌ", "Totals", "Grand total"]
    cells.loc[1, ["table", "row"]] = ["age by  year", "Under 20."]
    pd.testing.assert_frame_equal(plan.run(data=cells).summary, plan.run().summary)


def test_a_refusal_is_one_message_and_status_2(tmp_path, capsys):
    cells = talk_tables().replace({"value": {404: 405}}).to_csv(index=False)
    plan = plan_with(tmp_path, 'kind = "suppression"\nfile = "t.csv"', "t.csv", cells)
    status, output, error = run(capsys, plan, "--csv")
    assert (status, output) == (2, "") and "don't add up" in error and "Traceback" not in error
