"""The question "Which server?"."""

from playwright.sync_api import expect

from dpplan import RegressionPlan
from dpplan.profiles.loading import built_in
from tests.browser.driving import (
    ROOT,
    arrive,
    box,
    button,
    choose,
    click,
    enter,
    go_to,
    settle,
    shows,
)
from tests.browser.plans import EPSILON, QUICK, address, alert, at, expect_answer, kept
from tests.browser.ten_models import URBAN, file_box

PROFILE = ROOT / "examples/server.toml"


def selects(page, label):
    return page.get_by_test_id("stSelectbox").filter(has=page.get_by_text(label, exact=True))


def question(page):
    return page.get_by_role("combobox", name="Which server?")


def plan_of(page, kind="regression"):
    return kept(page).slots[kind].plan


def open_profile(page, text):
    choose(page, "Which server?", "Another")
    file = {"name": "theirs.toml", "mimeType": "text/plain", "buffer": text.encode()}
    file_box(page, "The profile").locator("input[type=file]").set_input_files(file)


def test_a_server_fixes_its_settings_on_every_page_and_can_be_undone(page, url):
    arrive(page, address(url, QUICK))
    first = page.get_by_test_id("stSidebar").get_by_test_id("stWidgetLabel").first
    expect(first).to_have_text("Which server?")
    choose(page, "Which server?", URBAN)
    expect_answer(page, QUICK.with_changes({"server": "urban-v2"}))
    expect(selects(page, "Mechanism")).to_have_count(0)
    page.get_by_text("What this server fixes").click()
    expect(page.get_by_text("validation-server-v2-backend")).to_be_visible()
    page.get_by_text("Expert options").click()
    expect(box(page, "Seed")).to_be_visible()
    expect(selects(page, "Intervals")).to_have_count(0)
    expect(button(page, "Use bootstrap intervals")).to_have_count(0)

    page.reload()
    settle(page)
    go_to(page, "Budget a project", "Summary statistics")
    shows(page, "Not formally private")
    expect(question(page)).to_have_value(URBAN)
    expect(box(page, "Lower limit")).to_have_count(0)
    go_to(page, "Budget a project", "Project budget")
    expect(
        page.get_by_text("The server splits the rest evenly over its statistics")
    ).to_be_visible()
    settle(page)

    click(page, "Undo")
    expect(page.get_by_role("radiogroup")).to_contain_text("By weight")
    expect(page.get_by_role("radiogroup")).not_to_contain_text("statistics")
    assert plan_of(page) == QUICK


def test_a_model_that_the_server_does_not_take_gets_one_message(page, url):
    data = {"example": "cps", "formula": "regress marr educ"}
    plan = RegressionPlan.from_dict({"server": "paper", "data": data, "simulation": {"runs": 20}})
    arrive(page, address(url, plan, "data"))
    expect(button(page, "Set public limits")).to_have_count(0)
    enter(page, "Or write a formula, or paste a Stata line", "logit marr educ")
    expect(alert(page, "doesn't take")).to_be_visible()
    settle(page)
    expect(page.get_by_test_id("stAlert")).to_have_count(1)
    choose(page, "Which server?", "Not sure yet")
    shows(page, "Verdict for")
    assert plan_of(page).privacy.mechanism == "newton"


def test_an_uploaded_profile_fixes_n_and_limits_whatever_the_data(page, url):
    arrive(page, address(url, QUICK))
    open_profile(page, PROFILE.read_text().replace("epsilon = 20", "epsilon = -1"))
    expect(alert(page, "theirs.toml was not opened")).to_contain_text("budget.epsilon")
    assert plan_of(page) == QUICK
    text = PROFILE.read_text().replace('example = "cps"', 'file = "/their/own/file.dta"')
    open_profile(page, text.replace("Example Bureau's", "![x](http://example.invalid/x.png)"))
    shows(page, "2,000,000")
    expect(box(page, "Sample size n")).to_have_count(0)
    assert plan_of(page).server.data is None

    choose(page, "Data", "Example table (CPS)")
    expect(page.get_by_text("age: 16 to 55, fixed by the server")).to_be_visible()
    plan = plan_of(page)
    assert (plan.n, plan.data.confidential_rows, plan.privacy.limits) == (None, 2_000_000, {})
    expect_answer(page, plan)
    choose(page, "Data", "Simulated scenario")
    shows(page, "for x")
    assert (plan_of(page).n, plan_of(page).privacy.bounds) == (2_000_000, "public")

    go_to(page, "Plan a regression", "Solve for")
    expect(button(page, "Use this in the planner")).to_be_visible()
    choose(page, "Find", "Smallest n")
    shows(page, "size is fixed")
    expect(button(page, "Use this in the planner")).to_have_count(0)
    click(page, "Reset the plan")
    expect(box(page, EPSILON)).to_have_value("5")
    assert plan_of(page).server == plan.server


def test_a_links_profile_does_not_pass_for_the_built_in_one_of_its_name(page, url):
    altered = built_in("urban-v2").to_dict() | {"budget": {"epsilon": 900}}
    arrive(page, address(url, at(3).with_changes({"server": altered})))
    expect(question(page)).to_have_value(f"{URBAN} (own profile)")
