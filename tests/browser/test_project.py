import re

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from dpplan.plan import Plan
from tests.browser.driving import choose, enter, settle, shows


def press(page, name):
    settle(page)
    page.get_by_role("button", name=name).first.click()


def expect_row(page, *cells):
    row = page.get_by_test_id("stTable").first.get_by_role("row").filter(has_text=cells[0]).first
    expect(row.get_by_role("cell")).to_contain_text(list(cells))


def saved(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.path()


def open_file(page, path):
    page.get_by_text("Open or start a project").click()
    page.get_by_test_id("stSidebar").locator("input[type=file]").set_input_files(path)


def rehearse(page):
    press(page, "Rehearse")
    expect(page.get_by_role("dialog")).to_contain_text("not a way to publish confidential data")
    press(page, "Spend it")
    expect(page.get_by_role("heading", name="Ledger")).to_be_visible()
    settle(page)


def test_the_example_panel_protects_a_person_until_a_statistic_joins_it(page, url):
    page.goto(url)
    choose(page, "Data", "Example panel")
    shows(page, "for trained")
    press(page, "Add to project")
    page.get_by_role("link", name="Open the project (1 item)").click()
    shows(page, "at ε = 10, for adding or removing all the rows with one value of")
    enter(page, "Partition", "birthplace")
    enter(page, "Subgroup", "abroad")
    shows(page, "Subgroups save nothing")
    page.get_by_text("Nobody has rows in two subgroups").click()
    shows(page, "rests on your word")
    press(page, "Add the current statistic")
    shows(page, "only for one row, at ε = 15")


def test_a_project_is_built_rehearsed_saved_and_loaded_again(page, url):
    page.goto(f"{url}/statistics")
    press(page, "Add to project")
    page.get_by_role("link", name="Open the project (1 item)").click()
    expect_row(page, "Mean", "Planned", "10")
    press(page, "Add the current regression")
    expect_row(page, "Regression", "Planned", "4.5 + 1 for bounds")
    enter(page, "Held back (%)", 20)
    expect_row(page, "Regression", "3.5 + 1 for bounds", "Too noisy")

    enter(page, "Lock at ε", 7.5)
    enter(page, "Name", "Mean ![pay](x)")
    expect_row(page, "Regression", "No budget")
    enter(page, "Lock at ε", 9)
    expect(page.get_by_text("That would overspend")).to_be_visible()
    settle(page)
    enter(page, "Lock at ε", 0.5)
    expect_row(page, "Regression", "6.5 + 1 for bounds", "Passes")

    press(page, "Rehearse")
    expect(page.get_by_role("dialog")).to_contain_text("spends ε = 8, and leaves 2 of 10")
    press(page, "Cancel")
    expect(page.get_by_role("dialog")).to_have_count(0)
    rehearse(page)
    expect(page.get_by_label("Total ε", exact=True)).to_be_disabled()

    page.reload()
    expect_row(page, "Regression", "Rehearsed")
    press(page, "Delete")
    press(page, "Delete, with no refund")
    expect_row(page, "Mean ![pay](x)", "Deleted", "0.5")
    settle(page)
    page.go_back()
    expect(page.get_by_role("heading", name="How accurate")).to_be_visible()
    page.go_forward()
    expect(page.get_by_role("heading", name="Ledger")).to_be_visible()
    settle(page)
    expect_row(page, "Mean ![pay](x)", "Deleted", "0.5")
    expect(page.get_by_text("Rehearsals have spent ε = 8.")).to_be_visible()
    answers = page.get_by_test_id("stTable").last.inner_text()
    assert "Intercept" in answers

    file = saved(page, "Save the project")
    assert Plan.load(file).spent == pytest.approx(8)
    assert "Rehearsed in batch 1" in "".join(
        sheet.extract_text() for sheet in PdfReader(saved(page, "Report (PDF)")).pages
    )
    page.reload()
    expect_row(page, "Regression", "Rehearsed")

    page = page.context.new_page()  # another tab has a workspace of its own
    page.goto(f"{url}/project")
    expect(page.get_by_text("Your project is empty")).to_be_visible()
    open_file(page, file)
    expect_row(page, "Mean ![pay](x)", "Deleted", "0.5")
    expect(page.get_by_test_id("stTable").last).to_have_text(answers, use_inner_text=True)

    press(page, "Rerun")
    enter(page, "ε for the rerun", 2.5)
    press(page, "Add the rerun")
    expect(page.get_by_text("ε = 10.5, over the total of 10")).to_be_visible()


def test_answers_from_an_upload_stay_out_of_the_link(page, url, tmp_path):
    table = tmp_path / "pay.csv"
    table.write_text("pay\n" + "100\n300\n" * 500)
    page.goto(f"{url}/statistics")
    choose(page, "Data", "Your own table")
    page.get_by_test_id("stSidebar").locator("input[type=file]").set_input_files(table)
    press(page, "Add to project")
    page.get_by_role("link", name="Open the project").click()
    expect(page).to_have_url(re.compile(r"/project\?plan="))  # the last page has this row too
    expect_row(page, "Mean of pay", "Passes")
    rehearse(page)
    expect(page).to_have_url(f"{url}/project")

    file = saved(page, "Save the project")
    assert Plan.load(file).ledger[0].answers[0].estimate == pytest.approx(200, abs=1)
    page = page.context.new_page()  # another tab has a workspace of its own
    page.goto(f"{url}/project")
    open_file(page, file)
    expect(page.get_by_text("This plan needs its table.")).to_be_visible()
    page.get_by_test_id("stMain").locator("input[type=file]").set_input_files(table)
    expect_row(page, "Mean of pay", "Rehearsed", "Passes")
