"""Plans for the tests of links, reports and hosting, and what a page should say of them."""

import re
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

import dpplan
from dpplan.plan.link import from_link, to_link
from dpplan.workspace.workspace import Workspace
from tests.browser.driving import downloaded, settle

QUICK = dpplan.RegressionPlan.from_dict(
    {"n": 5000, "privacy": {"bounds": "public", "epsilon": 12}, "simulation": {"runs": 20}}
)


def address(url, plan, page=""):
    return f"{url}/{page}?plan={to_link(plan)}"


def plan_in(url):
    return from_link(parse_qs(urlsplit(url).query)["plan"][0])


def link_of(page):
    """The address, which is written a moment apart from what the page shows."""
    settle(page)
    return page.url


def expect_link(page, plan, pins=()):
    query = f"?plan={to_link(plan)}" + "".join(f"&pin={to_link(pin)}" for pin in pins)
    expect(page).to_have_url(re.compile(f"{re.escape(query)}$"))


def saved_plan(page, button):
    return dpplan.Plan.from_toml(downloaded(page, button).read_bytes())


def kept(page):
    """The workspace that the tab's storage holds."""
    settle(page)
    return Workspace.from_text(page.evaluate("sessionStorage.getItem('dpplan workspace')"))


def alert(page, words):
    return page.get_by_test_id("stAlert").filter(has_text=words)


def expect_answer(page, plan):
    """The page gives the numbers that Python does."""
    expect(alert(page, dpplan.simulate(plan).verdict.sentence)).to_be_visible()


EPSILON = "Privacy budget ε"


def at(epsilon, plan=QUICK):
    return plan.with_changes({"privacy.epsilon": epsilon})
