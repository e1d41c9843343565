"""From a do-file to a request."""

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from dpplan.data.tables.load import read_table
from tests.browser import ten_models
from tests.browser.driving import (
    HELD_MS,
    arrive,
    box,
    button,
    choose,
    click,
    downloaded,
    enter,
    go_to,
    open_and_click,
    settle,
    shows,
    type_in,
)
from tests.browser.plans import alert, kept, saved_plan
from tests.browser.ten_models import DO_FILE_BOX, ROWS, TABLE_BOX, URBAN, file_box

THREE_MODELS = """\
gen earnings = re78 / 1000
keep if age >= 25
eststo plain: regress earnings educ age
eststo instrumented: ivregress 2sls earnings (educ = nodegree) age
egen typical = median(re75), by(age)
eststo relative: regress earnings typical
display "![x](http://example.invalid/x.png)"
"""
STEPS = "Steps that prepare the table"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return ten_models.stata_file(tmp_path_factory.mktemp("do-file"))


def upload(page, label, file):
    file_box(page, label).locator("input[type=file]").set_input_files(file)
    settle(page)


def text_file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def rows_of(page):
    return page.get_by_test_id("stTable").first.locator("tbody tr")


def project_in(page):
    return kept(page).slots["project"].plan


def import_three_models(page, url, table):
    arrive(page, f"{url}/do_file")
    upload(page, TABLE_BOX, table)
    shows(page, "15,992 rows")
    upload(page, DO_FILE_BOX, text_file("three.do", THREE_MODELS))
    choose(page, "Which server?", URBAN)
    shows(page, "What this server fixes")
    type_in(page, ROWS, 100_000)
    button(page, "Plan its models").dblclick(delay=HELD_MS)
    expect(rows_of(page)).to_have_count(3)
    settle(page)


def test_ten_models_become_a_pdf_request_in_ten_clicks(page, url, table):
    ten_models.open_the_planner(page, url)
    hand = ten_models.Hand(page)
    pdf = ten_models.request_from_the_planner(hand, table, URBAN)
    assert hand.clicks <= 10
    text = " ".join(" ".join(sheet.extract_text() for sheet in PdfReader(pdf).pages).split())
    assert f"A request for this server: {URBAN}" in text
    assert text.count("Line of the do-file") == 10

    frame = read_table(table.read_bytes(), table.name).query("age >= 18")
    slope = frame.educ.cov(frame.re78 / 1000) / frame.educ.astype(float).var()
    assert f"short educ = {slope:.3f}" in text
    assert f"n {round(ten_models.CONFIDENTIAL_ROWS * len(frame) / 15_992):,}" in text
    assert "esttab" in text.partition("passed over")[2]

    expect(rows_of(page)).to_have_count(10)
    script = downloaded(page, "R script for Urban's server").read_text()
    assert all(item.name in script for item in project_in(page).items)


def test_what_is_not_planned_is_in_plain_sight_and_can_only_be_removed(page, url, table):
    import_three_models(page, url, table)
    unplanned = page.locator(".st-key-not-planned")
    expect(unplanned).to_contain_text("doesn't take two-stage least squares")
    expect(unplanned).to_contain_text("line 5", ignore_case=True)
    batch = page.get_by_test_id("stMultiSelect").filter(has_text="Items in the batch")
    expect(batch).to_contain_text("plain")
    expect(batch).not_to_contain_text("relative")
    page.get_by_text("it leaves out 2 items").click()
    shows(page, "Left out")
    page.get_by_text("Passed over in three.do").click()
    shows(page, "egen typical")
    shows(page, "![x](http")

    choose(page, "Item to edit", "relative")
    expect(box(page, "Lock at ε")).to_have_count(0)
    button(page, "Remove").dblclick(delay=HELD_MS)
    expect(rows_of(page)).to_have_count(2)

    choose(page, "Item to edit", "plain")
    key = page.get_by_test_id("stMultiSelect").filter(has_text="Key coefficient")
    settle(page)
    open_and_click(key.get_by_role("combobox"), page.get_by_role("option", name="age"))
    expect(rows_of(page).first).to_contain_text("educ and age")
    enter(page, ROWS, 3)
    expect(alert(page, f"{ROWS} must be")).to_be_visible()
    enter(page, ROWS, 200_000)
    expect(alert(page, f"{ROWS} must be")).to_have_count(0)
    plan = saved_plan(page, "Save the project").items[0].plan
    assert (plan.focus, plan.data.confidential_rows) == (("educ", "age"), 200_000)


def test_an_item_opens_with_its_steps_which_can_be_edited(page, url, table):
    import_three_models(page, url, table)
    expect(rows_of(page).first).to_contain_text("plain")
    given = rows_of(page).first.get_by_role("cell").nth(2).inner_text()
    click(page, "Open it as the current regression")
    shows(page, "Term by term")
    assert float(box(page, "Privacy budget ε").input_value()) == float(given.replace("\u2060", ""))
    expect(button(page, "In the project")).to_be_visible()

    go_to(page, "Plan a regression", "Use your own data")
    shows(page, "Verdict for educ")
    steps = box(page, STEPS).input_value()
    assert "keep if age >= 25" in steps
    enter(page, STEPS, f"{steps}\ngen older = nosuch > 40")
    expect(alert(page, "nosuch")).to_be_visible()
    assert kept(page).slots["regression"].plan.data.steps == steps
    enter(page, STEPS, f"{steps}\nkeep if marr == 1\ngen older = age > 40")
    frame = read_table(table.read_bytes(), table.name)
    shows(page, f"uses {len(frame.query('age >= 25 and marr == 1')):,} rows")
    predictors = page.get_by_test_id("stMultiSelect").filter(has_text="Predictors").first
    open_and_click(predictors.get_by_role("combobox"), page.get_by_role("option", name="older"))
    shows(page, "The model has 4 terms")

    go_to(page, "Plan a regression", "Report and share")
    assert "older" in downloaded(page, "R script for Urban's server").read_text()


def test_a_second_import_can_be_undone_and_a_reload_keeps_the_project(page, url, table):
    import_three_models(page, url, table)
    first = project_in(page)
    page.go_back()
    shows(page, "Using three.do")
    upload(page, DO_FILE_BOX, text_file("notes.do", "summarize age"))
    click(page, "Plan its models")
    expect(alert(page, "has no estimation")).to_be_visible()
    upload(page, DO_FILE_BOX, text_file("one.do", "regress re78 educ"))
    click(page, "Plan its models")
    expect(rows_of(page)).to_have_count(1)
    settle(page)
    click(page, "Undo")
    expect(rows_of(page)).to_have_count(3)
    settle(page)
    page.reload()
    shows(page, "This plan needs its table")
    assert project_in(page) == first
    upload(page, "The plan's table", table)
    expect(rows_of(page)).to_have_count(3)


def test_the_regressions_table_is_reused_with_its_corrections(page, url):
    rows = "".join(f"{k % 17 + k % 5},{k % 5 if k % 9 else -99}\n" for k in range(600))
    arrive(page, f"{url}/data")
    upload(page, TABLE_BOX, text_file("own.csv", f"y,x\n{rows}"))
    click(page, "Declare missing")
    expect(button(page, "Declare missing")).to_have_count(0)
    page.get_by_role("link", name="Many models?").click()
    shows(page, "own.csv, which is already here")
    click(page, "Plan its models")
    expect(alert(page, "Choose the do-file first")).to_be_visible()
    page.get_by_text("Or paste its lines").click()
    type_in(page, "Stata lines", "regress y x")
    click(page, "Plan its models")
    expect(rows_of(page)).to_have_count(1)
    settle(page)
    assert project_in(page).items[0].plan.data.column_missing == {"x": ("-99",)}
