"""Newton steps, as a visitor meets them."""

import re

from playwright.sync_api import expect

from dpplan.regression.mechanisms.newton import Newton
from tests.browser.driving import arrive, box, choose, click, enter, go_to, open_and_click
from tests.browser.plans import QUICK, address, alert, expect_answer
from tests.regression.plans import example_plan

FIDELITY = "Faithfulness of the synthetic file (%)"


def test_the_planner_asks_for_a_fidelity_and_shows_what_others_would_give(page, url):
    arrive(page, address(url, QUICK))
    expect(box(page, FIDELITY)).to_have_count(0)
    choose(page, "Mechanism", "Newton steps")
    expect(alert(page, Newton.status)).to_be_in_viewport()
    expect(page.get_by_label("x1, lower")).to_have_count(0)
    enter(page, FIDELITY, 25)
    plan = QUICK.with_changes({"privacy.mechanism": "newton", "privacy.fidelity": 0.25})
    expect_answer(page, plan)
    own_row = page.get_by_role("row", name="25% (this plan)")
    expect(own_row).to_contain_text(plan.run().verdict.label)
    page.reload()
    expect(box(page, FIDELITY)).to_have_value("25")
    choose(page, "Mechanism", "Laplace")
    expect_answer(page, QUICK)
    expect(own_row).to_have_count(0)


def test_a_logit_gets_newton_steps_and_one_click_leads_to_mos(page, url):
    arrive(page, address(url, example_plan().with_changes({"simulation.runs": 20}), "data"))
    enter(page, "Or write a formula, or paste a Stata line", "logit marr age")
    expect(alert(page, "Verdict for all predictors")).to_contain_text(Newton.status)
    expect(page.get_by_text("version 2 server runs")).to_be_visible()
    go_to(page, "Plan a regression", "What to change")
    click(page, "Plan for MOS")
    expect(alert(page, "With MOS at a total ε")).to_be_visible()
    menu = page.get_by_test_id("stSelectbox").filter(has_text="Mechanism").get_by_role("combobox")
    menu.click()
    expect(page.get_by_role("option")).to_have_text([re.compile("MOS"), "Newton steps"])
    open_and_click(menu, page.get_by_role("option", name="Newton steps"))
    expect(alert(page, Newton.status)).to_be_visible()
