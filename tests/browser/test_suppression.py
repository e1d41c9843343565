import pandas as pd
from playwright.sync_api import expect

from tests.browser.driving import downloaded, enter, shows
from tests.browser.test_stewards import upload
from tests.stewardship.tables import cells_of


def open_task(page, url):
    page.goto(f"{url}/table_value")
    page.get_by_text("Choose cells to hide").click()
    shows(page, "To protect 4 sensitive cells, hide 6 more")


def test_hiding_cells(page, url):
    open_task(page, url)
    shows(page, "against a reader who knows")
    published = pd.read_csv(downloaded(page, "Tables to publish"), dtype=str)
    audit = pd.read_csv(downloaded(page, "Audit (confidential)"), dtype=str)
    assert list(published.columns) == ["table", "row", "col", "value"]
    both = published.merge(audit)
    assert ((both["value"] == "x") == (both["status"] != "published")).all()

    cells = cells_of([[731, 5000], [6000, 7000]], ["**North**", "=South"])
    cells["protection"] = (cells["value"] == 731) * 100
    upload(page, "Your tables", "cells.csv", cells.assign(public=cells["value"] > 731))
    shows(page, "can't be protected. It must stay possible from 631 to 831")
    expect(page.get_by_role("button", name="Tables to publish")).to_have_count(0)

    upload(page, "Your tables", "cells.csv", cells)
    shows(page, "To protect 1 sensitive cell")
    shows(page, "**North** / c0")
    text = downloaded(page, "Tables to publish").read_text("utf-8-sig")
    assert "**North**,c0,x" in text and "\n'=South" in text
    page.get_by_text("Show as published").click()
    shows(page, "Publish these tables alone")
    expect(page.get_by_role("cell", name="731", exact=True)).to_have_count(0)
    expect(page.get_by_text("●")).to_have_count(0)

    page.reload()
    shows(page, "This plan needs its file")
    page.get_by_role("button", name="Use the example").click()
    shows(page, "To protect 4 sensitive cells")


def test_totals_are_added_only_when_the_steward_says_so(page, url):
    open_task(page, url)
    enter(page, "Also protect counts from 1 to", 2)
    upload(page, "Your tables", "t.csv", pd.DataFrame({"Area": [*"ABC"], "count": [2, 14, 9]}))
    shows(page, "has no Total")
    page.get_by_text("Add the missing totals").first.click()
    shows(page, "To protect 1 sensitive cell, hide 1 more")


def test_a_crosstab_comes_back_as_a_crosstab(page, url):
    open_task(page, url)
    rows = [["NA", 2, 14, 16], ["EU", 17, 25, 42], ["Total", 19, 39, 58]]
    upload(page, "Your tables", "t.csv", pd.DataFrame(rows, columns=["Area", "Yes", "No", "Total"]))
    shows(page, "No cell is marked as sensitive")
    enter(page, "Also protect counts from 1 to", 2)
    shows(page, "To protect 1 sensitive cell, hide 3 more")
    expect(page.get_by_text("is left out")).to_have_count(0)
    lines = downloaded(page, "Tables to publish").read_text("utf-8-sig").split()
    assert lines[0] == "Area,Yes,No,Total"
    assert [line.partition(",")[0] for line in lines[1:]] == ["NA", "EU", "Total"]
    assert lines[1].startswith("NA,x,") and "".join(lines).count("x") == 4
