import pandas as pd
from playwright.sync_api import expect

from dpplan import Plan
from dpplan.stewardship.valuation.examples import simulated_views
from tests.browser.driving import arrive, downloaded, enter, shows


def upload(page, label, name, table):
    box = page.get_by_test_id("stFileUploader").filter(has_text=label).locator("input")
    content = table.to_csv(index=False).encode()
    box.set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})


def type_in_first_row(page, x, text):
    """The grid is a canvas: a click selects a cell, and a later one opens its editor."""
    editor = page.locator("input.gdg-input")
    for _ in range(30):
        page.get_by_test_id("stDataFrame").click(position={"x": x, "y": 52})
        page.wait_for_timeout(500)
        if editor.count():
            break
    editor.fill(text)
    page.wait_for_timeout(300)
    editor.press("Enter")


def test_valuing_tables_and_sending_them_to_the_project(page, url):
    arrive(page, f"{url}/table_value")
    shows(page, "It gets ε = 0.639 of 1")
    assert pd.read_csv(downloaded(page, "Tables and ε"))["share"].round(3).tolist() == [
        0.361,
        0.639,
    ]

    enter(page, "ε for all the tables", 2)
    page.get_by_text("Type the tables in").click()
    shows(page, "One row a table")
    page.reload()
    shows(page, "It gets ε = 1.28 of 2")
    assert len(Plan.load(downloaded(page, "Plan, for dpplan run")).tables) == 2

    type_in_first_row(page, 175, "437")  # under cells
    expect(page.get_by_test_id("stTable").get_by_text("437")).to_be_visible()
    page.get_by_text("Estimate from page views").click()
    shows(page, "The page views are simulated")
    expect(page.get_by_test_id("stTable").get_by_text("437")).to_be_visible()
    upload(page, "Your page views", "views.csv", simulated_views(5).assign(visitors=10))
    shows(page, "exceeds its 10 visitors")
    upload(page, "Your page views", "views.csv", simulated_views(30))
    shows(page, "in 30 markets")

    page.get_by_role("button", name="Send to the project budget").click()
    page.get_by_role("link", name="Open the project budget").click()
    expect(page.get_by_role("radio", name="By weight")).to_be_checked()
    shows(page, "Age by industry")
