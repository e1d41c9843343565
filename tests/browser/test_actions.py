"""A click works on the plan as it is after any pending edit, once, and can be undone."""

import re

from playwright.sync_api import expect

from dpplan import Plan
from dpplan.plan.link import to_link
from dpplan.project import editing
from tests.browser.driving import (
    HELD_MS,
    arrive,
    box,
    button,
    choose,
    click,
    downloaded,
    enter,
    settle,
    type_in,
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
    saved_plan,
)


def test_a_pending_edit_and_a_pin_both_take_effect(page, url):
    arrive(page, address(url, QUICK))
    for count, epsilon in enumerate((7, 8, 9), 1):
        type_in(page, EPSILON, epsilon)
        click(page, re.compile("Pin"))
        expect_answer(page, at(epsilon))
        expect_link(page, at(epsilon), [at(7), at(8), at(9)][:count])


def test_a_pending_edit_and_a_stepper_both_take_effect(page, url):
    def plus(label):
        own = page.get_by_test_id("stNumberInput").filter(has=box(page, label))
        own.get_by_test_id("stNumberInputStepUp").click(delay=HELD_MS)

    arrive(page, address(url, QUICK))
    type_in(page, EPSILON, 7)
    plus(EPSILON)
    expect_answer(page, at(7.5))
    type_in(page, EPSILON, 3)
    plus("Sample size n")
    expect_answer(page, at(3).with_changes({"n": 15_000}))
    settle(page)
    expect(box(page, EPSILON)).to_have_value("3")


def test_a_pending_edit_reaches_each_download_and_the_next_page(page, url):
    arrive(page, address(url, QUICK, "report"))
    type_in(page, EPSILON, 7)
    assert saved_plan(page, "Plan (TOML)") == at(7)
    type_in(page, "Title of the report", "Seven")
    assert "Seven" in downloaded(page, "Report (HTML)").read_text()
    box(page, EPSILON).fill("8")
    page.keyboard.press("Enter")
    assert saved_plan(page, "Plan (TOML)").privacy.epsilon == 8

    arrive(page, address(url, QUICK))
    type_in(page, EPSILON, 9)
    page.get_by_role("link", name="Get a report").click()
    expect(page.get_by_role("heading", name="Report and share")).to_be_visible()
    expect_answer(page, at(9))


def test_a_pending_edit_and_a_remedy_both_take_effect_once(page, url):
    plan = QUICK.with_changes({"n": 30_000, "privacy.epsilon": 1, "simulation.runs": 100})
    arrive(page, address(url, plan, "advice"))
    remedy = page.locator("[class*=st-key-remedy]").filter(has_text="Calibrate the noise tightly")
    type_in(page, EPSILON, 2)
    remedy.get_by_role("button", name="Apply", exact=True).dblclick(delay=HELD_MS)
    tight = at(2, plan).with_changes({"privacy.calibration": "tight"})
    expect_answer(page, tight)
    settle(page)
    expect_link(page, tight)
    click(page, "Undo")
    expect_answer(page, at(2, plan))


def test_a_double_click_unpins_one_plan_and_undo_brings_it_back(page, url):
    pins = [at(1), at(2), at(3)]
    arrive(page, address(url, QUICK, "compare") + "".join(f"&pin={to_link(p)}" for p in pins))
    button(page, "Unpin Plan A").dblclick(delay=HELD_MS)
    expect(page.get_by_text("Plan A was unpinned.")).to_be_visible()
    settle(page)
    expect_link(page, QUICK, pins[1:])
    page.reload()
    click(page, "Undo")
    expect(button(page, "Unpin Plan C")).to_be_visible()
    expect_link(page, QUICK, pins)


def test_a_double_click_removes_sends_or_adds_once(page, url):
    def names():
        return [item.name for item in kept(page).slots["project"].plan.items]

    arrive(page, f"{url}/table_value")
    button(page, "Send to the project budget").dblclick(delay=HELD_MS)
    expect(page.get_by_role("link", name="Open the project")).to_be_visible()
    tables = names()
    assert len(tables) == 2
    click(page, "Send to the project budget")
    assert names() == tables
    page.get_by_role("link", name="Open the project").click()
    button(page, "Add the current statistic").dblclick(delay=HELD_MS)
    assert names() == [*tables, "Mean"]
    button(page, "Remove").dblclick(delay=HELD_MS)
    assert names() == [tables[1], "Mean"]
    click(page, "Undo")
    assert names() == [*tables, "Mean"]


def test_what_is_typed_for_an_item_counts_at_once_or_waits_in_its_box(page, url):
    def items():
        return kept(page).slots["project"].plan.items

    arrive(page, f"{url}/project")
    click(page, "Add the current statistic")
    enter(page, "Partition", "sex")
    expect(alert(page, "needs both a partition and a subgroup")).to_be_visible()
    type_in(page, "Name", "Pay")
    click(page, "Add the current statistic")
    assert [(item.name, item.partition) for item in items()] == [("Pay", ""), ("Mean", "")]
    choose(page, "Item to edit", "Mean")
    expect(box(page, "Name")).to_have_value("Mean")
    enter(page, "Weight", 2)
    assert items()[1].weight == 2
    page.reload()
    expect(box(page, "Partition")).to_have_value("sex")
    enter(page, "Subgroup", "women")
    assert (items()[0].partition, items()[0].subgroup) == ("sex", "women")

    enter(page, "Lock at ε", 15)
    expect(alert(page, "That would overspend")).to_be_visible()
    enter(page, "Total ε", 20)
    click(page, "Use what I typed")
    assert items()[0].epsilon == 15
    enter(page, "Weight", -1)
    expect(alert(page, "Weight must be a number")).to_be_visible()
    type_in(page, "Name", "Gone")
    click(page, "Remove")
    assert [item.name for item in items()] == ["Mean"]


def test_a_reset_can_be_undone_even_after_more_work(page, url):
    arrive(page, address(url, QUICK))
    click(page, "Reset the plan")
    expect(box(page, EPSILON)).to_have_value("5")
    enter(page, "Sample size n", 777)
    expect(alert(page, "777 records")).to_be_visible()
    click(page, "Undo")
    expect_answer(page, QUICK)
    expect(page.get_by_text("That also took back your later changes.")).to_be_visible()
    click(page, "Dismiss")
    expect(button(page, "Undo")).to_have_count(0)


def test_every_item_is_unlocked_in_one_click_that_can_be_undone(page, url):
    def locks():
        return [item.epsilon for item in kept(page).slots["project"].plan.items]

    tables = [{"name": f"Table {k}", "epsilon": k / 10, "table": {"cells": 4}} for k in (1, 2)]
    arrive(page, address(url, editing.add(Plan.from_dict({"kind": "project"}), tables), "project"))
    click(page, "Unlock every item")
    assert locks() == [None, None]
    expect(box(page, "Lock at ε")).to_have_value("")
    click(page, "Undo")
    assert locks() == [0.1, 0.2]
