"""From a Stata file and a do-file to a PDF request. benchmarks/do_file.py times the same flow."""

from pathlib import Path

from playwright.sync_api import expect

from dpplan.data.tables.load import load_table
from dpplan.data.tables.source import TableSource
from tests.browser.driving import arrive, box, button, settle

DO_FILE = Path(__file__).with_name("ten_models.do")
CONFIDENTIAL_ROWS = 1_000_000
URBAN = "Urban Institute, version 2"
ROWS = "Rows of the confidential data"
TABLE_BOX, DO_FILE_BOX = "CSV, Excel, Stata", "The Stata file that fits"
_PROJECT_MS = 600_000


def stata_file(folder):
    """The CPS example's 15,992 rows."""
    path = Path(folder) / "synthetic.dta"
    load_table(TableSource(example="cps"), None).to_stata(path, write_index=False)
    return path


def file_box(page, label):
    return page.get_by_test_id("stFileUploader").filter(has_text=label)


class Hand:
    """Counts its clicks. A file takes two: one on the page, and one in the system's dialog."""

    def __init__(self, page):
        self.page, self.clicks = page, 0

    def click(self, target):
        self.clicks += 1
        target.click()

    def choose_file(self, label, path):
        with self.page.expect_file_chooser() as dialog:
            self.click(file_box(self.page, label).locator("button").first)
        self.clicks += 1
        dialog.value.set_files(path)
        expect(file_box(self.page, label)).to_contain_text(Path(path).name)
        settle(self.page)


def open_the_planner(page, url):
    arrive(page, url)
    expect(page.get_by_role("link", name="Import a do-file")).to_be_visible()


def request_from_the_planner(hand, table, server=None):
    """Returns the PDF's path. `server` is its name in the list."""
    page = hand.page
    hand.click(page.get_by_test_id("stMain").get_by_role("link", name="Import a do-file"))
    expect(button(page, "Plan its models")).to_be_visible()
    hand.choose_file(TABLE_BOX, table)
    expect(page.get_by_text("15,992 rows")).to_be_visible()
    hand.choose_file(DO_FILE_BOX, DO_FILE)
    if server is not None:
        hand.click(page.get_by_role("combobox", name="Which server?"))
        hand.click(page.get_by_role("option", name=server))
        expect(page.get_by_text("What this server fixes")).to_be_visible()
    hand.click(box(page, ROWS))
    page.keyboard.type(str(CONFIDENTIAL_ROWS))
    hand.click(button(page, "Plan its models"))
    expect(button(page, "Request (PDF)")).to_be_visible(timeout=_PROJECT_MS)
    with page.expect_download() as download:
        hand.click(button(page, "Request (PDF)"))
    return download.value.path()
