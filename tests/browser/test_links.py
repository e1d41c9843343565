from urllib.parse import urlsplit

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from dpplan import Plan, RegressionPlan
from dpplan.data.tables.load import fingerprint
from dpplan.plan.link import to_link
from tests.browser.driving import enter, go_to, new_page, settle
from tests.browser.plans import QUICK, address, alert, expect_answer, link_of, plan_in


def test_an_edited_plan_survives_a_page_switch_a_refresh_and_another_browser(browser, page, url):
    edited = QUICK.with_changes({"privacy.epsilon": 17.5})
    page.goto(address(url, QUICK))
    expect_answer(page, QUICK)
    enter(page, "Privacy budget ε", 17.5)
    expect_answer(page, edited)
    go_to(page, "Plan a regression", "Report and share")
    shared = page.get_by_test_id("stCode").filter(has_text="?plan=").inner_text().strip()
    assert plan_in(shared) == plan_in(link_of(page)) == edited
    page.reload()
    expect(page.get_by_role("heading", name="Report and share")).to_be_visible()
    expect_answer(page, edited)
    other = new_page(browser)
    other.goto(shared)
    expect_answer(other, edited)
    other.context.close()


def test_the_shared_link_carries_pinned_plans(page, url):
    pin = to_link(QUICK.with_changes({"n": 7777}))
    page.goto(f"{address(url, QUICK, 'report')}&pin={pin}")
    page.goto(page.get_by_test_id("stCode").filter(has_text="?plan=").inner_text().strip())
    expect(page.get_by_text("7,777", exact=True)).to_be_visible()


def test_a_damaged_link_says_so_and_shows_no_numbers_until_it_is_dropped(page, url):
    page.goto(address(url, QUICK)[:-9])
    expect(alert(page, "This link is damaged")).to_be_visible()
    settle(page)
    expect(page.get_by_test_id("stAlert")).to_have_count(1)
    page.get_by_role("button", name="Go on without the link").click()
    expect(alert(page, "100,000 records")).to_be_visible()


def test_a_link_on_an_own_file_asks_for_that_very_file(page, url, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    right, wrong = tmp_path / "own.csv", tmp_path / "other.csv"
    pd.DataFrame({"x": x, "y": x + noise}).to_csv(right, index=False)
    pd.DataFrame({"x": x, "y": noise}).to_csv(wrong, index=False)
    data = {"file": "own.csv", "fingerprint": fingerprint(right.read_bytes()), "formula": "y ~ x"}
    settings = {"n": 50_000, "data": data, "simulation": {"runs": 20}}
    plan = RegressionPlan.from_dict(settings, folder=tmp_path)
    page.goto(address(url, plan))
    expect(alert(page, "Upload own.csv")).to_be_visible()
    page.locator("input[type=file]").set_input_files(wrong)
    expect(alert(page, "other.csv is not the file")).to_be_visible()
    expect(page.get_by_test_id("stMetric")).to_have_count(0)
    page.locator("input[type=file]").set_input_files(right)
    expect_answer(page, plan)


def test_a_saved_plan_opens_on_its_own_page_and_a_bad_one_changes_nothing(page, url):
    def open_saved(text):
        file = {"name": "plan.toml", "mimeType": "text/plain", "buffer": text.encode()}
        page.locator("input[type=file]").set_input_files(file)

    page.goto(address(url, QUICK, "report"))
    expect_answer(page, QUICK)
    open_saved("[privacy]\nepsilon = -1")
    expect(alert(page, "plan.toml was not opened. privacy.epsilon = -1")).to_be_visible()
    expect_answer(page, QUICK)
    saved = QUICK.with_changes({"n": 6543})
    open_saved(saved.to_toml())
    expect_answer(page, saved)
    assert urlsplit(page.url).path == "/"
    go_to(page, "Plan a regression", "Report and share")
    statistic = Plan.from_toml("kind = 'statistic'\nn = 4321")
    open_saved(statistic.to_toml())
    page.wait_for_url("**/statistics?plan=*")
    expect(alert(page, "4,321").first).to_be_visible()
