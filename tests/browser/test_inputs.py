"""Bad values stay in their boxes, and looking at a page changes nothing."""

import re

import pandas as pd
from playwright.sync_api import expect

from dpplan.plan.link import to_link
from tests.browser.driving import (
    arrive,
    box,
    button,
    choose,
    click,
    enter,
    go_to,
    new_page,
    settle,
)
from tests.browser.plans import (
    EPSILON,
    QUICK,
    address,
    alert,
    at,
    expect_answer,
    expect_link,
    kept,
    link_of,
    plan_in,
)
from tests.regression.plans import plan_of

REGRESSION = "Plan a regression"


def test_a_bad_percentage_stays_in_view_in_its_own_words_and_blocks_nothing(page, url):
    arrive(page, address(url, QUICK))
    page.get_by_text("Expert options").click()
    enter(page, "Confidence level (%)", 100)
    expect(alert(page, "Confidence level (%) must be a number from 50 to 99.9.")).to_be_visible()
    enter(page, "Sample size n", "2e5")
    larger = QUICK.with_changes({"n": 200_000})
    expect_answer(page, larger)
    settle(page)
    expect(box(page, "Confidence level (%)")).to_have_value("100")
    expect_link(page, larger)

    go_to(page, "Budget a project", "Project budget")
    enter(page, "Held back (%)", 100)
    expect(alert(page, "Held back (%) must be a number from 0 to 99.")).to_be_visible()
    expect(box(page, "Held back (%)")).to_have_value("100")


def test_either_limit_may_be_typed_first(page, url):
    arrive(page, address(url, QUICK))
    enter(page, "x1, lower", 5)
    expect(alert(page, "The lower limit must be below the upper one.")).to_be_visible()
    expect_link(page, QUICK)
    enter(page, "x1, upper", 6)
    expect(alert(page, "The lower limit must be below")).to_have_count(0)
    expect_link(page, QUICK.with_changes({"privacy.limits": {"x1": [5, 6]}}))


def test_the_solvers_questions_stay_apart_and_its_answer_meets_its_target(page, url):
    plan = plan_of(runs=200)
    answer = page.get_by_test_id("stMain").get_by_test_id("stAlert").filter(has_text="The smallest")
    arrive(page, address(url, plan, "solve"))
    first = answer.inner_text()
    assert "passing verdict" in first
    expect_link(page, plan)

    choose(page, "Find", "Smallest detectable effect")
    expect(answer).to_contain_text("smallest effect that gives 80% power")
    choose(page, "Find", "Smallest ε")
    expect(answer).to_have_text(first, use_inner_text=True)

    choose(page, "Find", "Smallest detectable effect")
    expect(page.get_by_text("The verdict won't pass there")).to_be_visible()
    enter(page, "Power (%)", 100)
    expect(alert(page, "Power (%) must be a number from 10 to 99.9.")).to_be_visible()
    click(page, "Use this in the planner")
    expect(alert(page, "Target met. This plan gives 80% power for")).to_be_visible()
    expect(alert(page, "Power (%)")).to_have_count(0)
    used = plan_in(link_of(page))
    assert (used.focus, list(used.effects)) == ((), [used.solve.term])


def test_settings_return_with_their_term_and_one_click_puts_x2_back(page, url):
    plan = plan_of(runs=200, correlation=0.5).with_changes(
        {"focus": ["x1", "x2"], "effects": {"x2": 0.3}}
    )
    arrive(page, address(url, plan))
    page.get_by_text("Violations of the textbook case").click()
    page.get_by_text("Omit x2 from the model").click()
    expect(alert(page, "the effect of x2 and the focus on x2")).to_be_visible()
    click(page, "Put x2 back")
    expect_answer(page, plan)
    expect_link(page, plan)


def test_four_pins_leave_room_for_the_plan_on_the_left(page, url):
    pins = "".join(f"&pin={to_link(at(epsilon))}" for epsilon in (1, 2, 3, 4))
    arrive(page, address(url, QUICK, "compare") + pins)
    enter(page, EPSILON, 9)
    expect(page.get_by_role("row", name="ε for the regression")).to_contain_text("≠ 9")
    expect(page.get_by_text("Plan E is the plan on the left, and is not pinned.")).to_be_visible()
    click(page, "Pin to compare")
    expect(alert(page, "You can pin 4 plans.")).to_be_visible()


def test_looking_at_every_page_changes_nothing(page, url):
    arrive(page, address(url, QUICK))
    before = kept(page).text
    for name in (
        *("data", "solve", "advice", "compare", "report", "do_file", "statistics", "project"),
        *("workshop", "study", "table_value", "count_noise"),
    ):
        arrive(page, f"{url}/{name}")
        assert kept(page).text == before, name


def test_a_studys_downloads_hold_the_published_figures_under_their_own_names(page, url):
    arrive(page, f"{url}/study")
    with page.expect_download() as download:
        click(page, "Published and ours (CSV)")
    assert {"published", "ours"} <= set(pd.read_csv(download.value.path()))
    with page.expect_download() as other:
        click(page, "Every figure (CSV)")
    name = download.value.suggested_filename.removesuffix("-published.csv")
    assert other.value.suggested_filename == f"{name}-figures.csv"


def test_every_column_of_a_table_can_be_reached_on_a_phone(browser, url):
    phone = new_page(browser, viewport={"width": 375, "height": 667})
    arrive(phone, address(url, QUICK))
    last = phone.get_by_test_id("stTable").first.get_by_role("columnheader").last
    expect(button(phone, re.compile("Pin"))).to_be_visible()
    assert last.evaluate("cell => cell.getBoundingClientRect().right") <= 375
    phone.context.close()


OVERPRINTED = """labels => labels.flatMap((label, at) => labels.slice(0, at).filter(other => {
    const [a, b] = [label.getBoundingClientRect(), other.getBoundingClientRect()];
    return Math.min(a.right, b.right) > Math.max(a.left, b.left)
        && Math.min(a.bottom, b.bottom) > Math.max(a.top, b.top);
}).map(other => [label.textContent, other.textContent]))"""


def test_no_chart_label_overprints_another_on_a_phone(browser, url):
    phone = new_page(browser, viewport={"width": 375, "height": 667})
    close = to_link(QUICK.with_changes({"tolerances.ci_ratio": 1.26}))
    for link, label in (
        (address(url, plan_of(runs=200).asking("n"), "solve"), re.compile("^to ")),
        (f"{address(url, QUICK, 'compare')}&pin={close}", "tolerances 1.25 and 1.26"),
    ):
        arrive(phone, link)
        labels = phone.locator(".shape-label-text")
        expect(labels.filter(has_text=label)).to_be_visible()
        assert labels.evaluate_all(OVERPRINTED) == []
    phone.context.close()
