"""The planner, solver, advice and comparison, as a visitor uses them."""

import re

from playwright.sync_api import expect

from dpplan import Plan
from dpplan.plan.link import to_link
from tests.browser.driving import choose, enter, go_to, settle
from tests.regression.plans import plan_of

GROUP = "Plan a regression"


def says(label, words):
    return re.compile(rf"{label}\. \w+ \S+ ± .* without privacy; .*{words}")


def verdict(page):
    return page.get_by_test_id("stMain").get_by_test_id("stAlert").first


def figures(page):
    return page.get_by_test_id("stMetricValue")


def test_the_planner_opens_on_a_result_and_follows_its_inputs(page, url):
    page.goto(url)
    expect(verdict(page)).to_contain_text(says("Passes", "at a total ε of 6, your 100,000 records"))
    expect(figures(page).nth(2)).to_be_in_viewport()
    enter(page, "Privacy budget ε", 1)
    expected = plan_of(epsilon=1).run()
    expect(verdict(page)).to_contain_text(says("Too noisy", "at a total ε of 2"))
    expect(figures(page).nth(1)).to_have_text(f"{expected.summary['ci_ratio'][1:].max():.2f}")
    choose(page, "Tolerances", "Lenient quartile")
    enter(page, "Privacy budget ε", 3)
    expect(verdict(page)).to_contain_text(says("Passes", "at a total ε of 4"))
    expect(page.get_by_test_id("stPlotlyChart")).to_have_count(4)
    settle(page)


def test_the_cliff_is_explained_and_one_click_leaves_it(page, url):
    page.goto(url)
    enter(page, "Sample size n", 60_000)
    expect(verdict(page)).to_contain_text("Intervals invalid.")
    expect(page.get_by_text("a bound escapes far outside the data")).to_be_visible()
    expect(figures(page).first).to_have_text("Invalid")
    page.get_by_role("button", name="Use public limits").click()
    expect(figures(page).first).to_have_text(re.compile(r"\d\d,\d00"))
    expect(page.get_by_label("x1, lower")).to_be_visible()


def test_a_bad_input_is_named_and_the_rest_are_kept(page, url):
    page.goto(url)
    choose(page, "Data", "Example table")
    expect(verdict(page)).to_contain_text(says("Passes", "at a total ε of 5, your 200,000 records"))
    enter(page, "Privacy budget ε", 0)
    expect(verdict(page)).to_contain_text("still uses its last valid value, 5.")
    enter(page, "Privacy budget ε", 4)
    expect(verdict(page)).to_contain_text("at a total ε of 4, your 200,000 records")


def test_changing_an_input_abandons_long_work(page, url):
    page.goto(f"{url}/?plan={to_link(plan_of(engine='rows', runs=1000, n=10**6))}")
    expect(page.get_by_test_id("stProgress")).to_contain_text("Simulating")
    enter(page, "Sample size n", 100)
    expect(verdict(page)).to_contain_text("100 records")


def test_mos_is_marked_and_shows_its_false_positives(page, url):
    page.goto(f"{url}/?plan={to_link(plan_of(mechanism='mos', runs=100))}")
    expect(page.get_by_text("Not formally private: MOS")).to_be_visible()
    expect(page.get_by_text("released p-value would call it significant in")).to_be_visible()


def test_solving_gives_a_value_that_the_planner_passes(page, url):
    page.goto(f"{url}/solve?plan={to_link(plan_of(runs=200))}")
    expect(verdict(page)).to_contain_text(re.compile(r"smallest ε .* is about 4\.\d"))
    expect(page.get_by_text("Where the plan passes")).to_be_visible()
    choose(page, "Find", "Smallest n")
    expect(verdict(page)).to_contain_text(re.compile(r"smallest n .* is about \d\d,\d00"))
    expect(page.get_by_text("More is not always better")).to_be_visible()
    page.get_by_role("button", name="Use this in the planner").click()
    expect(verdict(page)).to_contain_text(re.compile(r"Passes\. .* your \d\d,\d00 records"))


def test_advice_applies_in_one_click(page, url):
    page.goto(f"{url}/advice?plan={to_link(plan_of(n=50_000, runs=200))}")
    expect(verdict(page)).to_contain_text("Intervals invalid.")
    expect(page.locator(".st-key-remedy-1")).to_contain_text("No server is known to run Newton")
    best = page.locator(".st-key-remedy-2")
    expect(best).to_contain_text("Use adaptive bounds and tight calibration")
    best.get_by_role("button", name="Apply", exact=True).click()
    expect(verdict(page)).to_contain_text(says("Passes", "at a total ε of 6, your 50,000 records"))


def test_pinned_plans_are_compared_and_survive_a_refresh(page, url):
    page.goto(url)
    page.get_by_role("button", name="Pin to compare").click()
    expect(page.get_by_role("button", name="Pinned")).to_be_visible()
    enter(page, "Privacy budget ε", 2)
    expect(verdict(page)).to_contain_text("Too noisy")
    go_to(page, GROUP, "Compare plans")
    for _ in range(2):
        expect(page.get_by_role("row", name="Verdict")).to_have_text(
            re.compile("Passes.*Too noisy")
        )
        expect(page.get_by_role("row", name="ε for the regression")).to_contain_text("≠ 2")
        settle(page)
        page.reload()


def test_pins_survive_a_refresh_of_the_planner(page, url):
    page.goto(url)
    page.get_by_role("button", name="Pin to compare").click()
    expect(page).to_have_url(re.compile("pin="))
    page.reload()
    expect(page.get_by_role("button", name="Pinned")).to_be_visible()


def test_a_link_of_another_kind_opens_its_own_page(page, url):
    page.goto(f"{url}/?plan={to_link(Plan.from_dict({'kind': 'suppression'}))}")
    expect(page).to_have_url(re.compile("/table_value"))
    expect(page.get_by_role("radio", name="Choose cells to hide")).to_be_checked()
