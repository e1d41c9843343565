"""A tab keeps its work through Back, reloads and restarts, and a link is read once."""

import re
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from dpplan import RegressionPlan
from dpplan.data.tables.load import fingerprint
from dpplan.plan.link import to_link
from tests.browser.driving import (
    ROOT,
    arrive,
    box,
    button,
    choose,
    click,
    enter,
    free_port,
    go_to,
    running_server,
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
    saved_plan,
)

REGRESSION, PROJECT = "Plan a regression", "Budget a project"


def heading(page, words):
    expect(page.get_by_role("heading", name=words).first).to_be_visible()
    settle(page)


def pin_at(page, epsilon):
    enter(page, EPSILON, epsilon)
    expect_answer(page, at(epsilon))
    click(page, "Pin to compare")
    expect(button(page, "Pinned")).to_be_visible()


def upload(page, path, place="stMain"):
    page.get_by_test_id(place).locator("input[type=file]").first.set_input_files(path)


@pytest.fixture
def table(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    pd.DataFrame({"x": x, "y": x + noise}).to_csv(tmp_path / "own.csv", index=False)
    return tmp_path / "own.csv"


def plan_on(table):
    data = {"file": table.name, "fingerprint": fingerprint(table.read_bytes()), "formula": "y ~ x"}
    return RegressionPlan.from_dict({"n": 50_000, "data": data, "simulation": {"runs": 20}})


def test_edits_add_no_history_so_back_leaves_the_page_and_keeps_every_pin(page, url):
    arrive(page, address(url, QUICK, "report"))
    entries = page.evaluate("history.length")
    go_to(page, REGRESSION, "Planner")
    heading(page, "Will the private answer")
    for epsilon in (1, 2, 3):
        pin_at(page, epsilon)
    assert page.evaluate("history.length") == entries + 1
    page.go_back()
    heading(page, "Report and share")
    expect_link(page, at(3), [at(1), at(2), at(3)])

    # An entry that is loaded afresh still holds the address that it was left with.
    enter(page, EPSILON, 4)
    expect_answer(page, at(4))
    expect_link(page, at(4), [at(1), at(2), at(3)])  # the tab keeps an edit as it writes this
    page.go_forward()
    heading(page, "Will the private answer")
    enter(page, EPSILON, 6)
    expect_answer(page, at(6))
    expect_link(page, at(6), [at(1), at(2), at(3)])
    page.goto("about:blank")
    page.evaluate("history.go(-2)")
    heading(page, "Report and share")
    expect_answer(page, at(6))
    expect_link(page, at(6), [at(1), at(2), at(3)])


def test_a_reload_on_any_page_keeps_the_plans_the_pins_and_a_bad_value(page, url):
    arrive(page, address(url, QUICK))
    pin_at(page, 3)
    enter(page, EPSILON, 0)
    expect(
        alert(page, "Privacy budget ε must be a number from 1e-06 to 1,000,000.")
    ).to_be_visible()
    go_to(page, PROJECT, "Summary statistics")
    heading(page, "How accurate")
    enter(page, "Sample size n", 4321)
    expect(alert(page, "4,321").first).to_be_visible()
    for group, title in (("Learn", "Workshop"), (PROJECT, "Summary statistics")):
        go_to(page, group, title)
        settle(page)
        page.reload()
        heading(page, re.compile("Lesson|How accurate"))
    expect(alert(page, "4,321").first).to_be_visible()
    go_to(page, REGRESSION, "Planner")
    expect_answer(page, at(3))
    expect(box(page, EPSILON)).to_have_value("0")
    expect(alert(page, "still uses its last valid value, 3.")).to_be_visible()
    expect_link(page, at(3), [at(3)])


def test_a_new_link_replaces_only_what_it_holds_and_can_be_undone(page, url):
    arrive(page, address(url, QUICK))
    pin_at(page, 3)
    enter(page, EPSILON, 4)
    expect_answer(page, at(4))
    expect_link(page, at(4), [at(3)])
    arrive(page, address(url, at(9)))
    expect_answer(page, at(9))
    expect_link(page, at(9), [at(3)])
    click(page, "Undo")
    expect_answer(page, at(4))


def test_a_ledger_on_an_upload_survives_reloads_and_no_row_is_kept(page, url, tmp_path):
    file = tmp_path / "pay.csv"
    file.write_text("pay,who\n" + "".join(f"{100 + i % 200},person-{i}\n" for i in range(1000)))
    arrive(page, f"{url}/statistics")
    choose(page, "Data", "Your own table")
    heading(page, "How accurate")
    upload(page, file, "stSidebar")
    click(page, "Add to project")
    page.get_by_role("link", name="Open the project").click()
    heading(page, "Rehearse a release")
    click(page, "Rehearse")
    button(page, "Spend it").dblclick()
    heading(page, "Ledger")
    [entry] = kept(page).slots["project"].plan.ledger
    assert "plan=" not in link_of(page)
    assert "person-" not in kept(page).text

    page.reload()
    expect(alert(page, "Upload pay.csv")).to_be_visible()
    go_to(page, REGRESSION, "Compare plans")
    heading(page, "Compare plans")
    page.reload()
    heading(page, "Compare plans")
    go_to(page, PROJECT, "Project budget")
    heading(page, "Ledger")
    upload(page, file)
    expect(page.get_by_text("Rehearsals have spent ε = 10.")).to_be_visible()

    other = {"name": "other.toml", "mimeType": "text/plain", "buffer": b'kind = "project"'}
    page.get_by_text("Open or start a project").click()
    upload(page, other, "stSidebar")
    expect(page.get_by_text("Your project is empty")).to_be_visible()
    click(page, "Undo")
    heading(page, "Ledger")
    assert saved_plan(page, "Save the project").ledger == (entry,)


def test_a_plan_that_waits_for_its_file_survives_a_wrong_file_and_a_reload(page, url, table):
    plan, wrong = plan_on(table), table.with_name("wrong.csv")
    wrong.write_text("a,b\n1,2\n3,5\n4,4\n")
    arrive(page, address(url, QUICK, "report"))
    upload(page, {"name": "plan.toml", "mimeType": "text/plain", "buffer": plan.to_toml().encode()})
    expect(alert(page, "Upload own.csv")).to_be_visible()
    page.reload()
    expect(alert(page, "Upload own.csv")).to_be_visible()
    go_to(page, REGRESSION, "Use your own data")
    heading(page, "1. The table")
    upload(page, wrong)
    expect(button(page, "Plan on wrong.csv")).to_be_visible()
    expect_link(page, plan)
    upload(page, table)
    heading(page, "5. The verdict")
    expect_link(page, plan)


def test_the_same_data_saved_again_gets_a_plain_next_step(page, url, table):
    plan = plan_on(table)
    table.write_bytes(table.read_bytes().replace(b"\n", b"\r\n"))
    arrive(page, f"{address(url, plan)}&pin={to_link(at(1, plan))}")
    upload(page, table)
    expect(alert(page, "This own.csv has been edited or saved again")).to_be_visible()
    click(page, "Go on with this file")
    expect(page.get_by_test_id("stMetric")).to_have_count(3)
    expect_link(page, plan_on(table), [at(1, plan_on(table))])


def test_a_pin_is_offered_the_edited_file_that_the_plan_already_uses(page, url, table):
    plan = plan_on(table)
    table.write_bytes(table.read_bytes().replace(b"\n", b"\r\n"))
    arrive(page, f"{address(url, plan, 'data')}&pin={to_link(at(1, plan))}")
    upload(page, table)
    heading(page, "5. The verdict")
    go_to(page, REGRESSION, "Compare plans")
    click(page, "Go on with this file")
    expect_link(page, plan_on(table), [at(1, plan_on(table))])


def test_the_work_and_the_buttons_survive_a_restart(page):
    port, app = free_port(), page.get_by_test_id("stApp")
    with running_server(port=port) as server:
        arrive(page, address(server.url, QUICK))
        pin_at(page, 3)
        go_to(page, REGRESSION, "Report and share")
        heading(page, "Report and share")
        enter(page, EPSILON, 4)
        expect_answer(page, at(4))
        settle(page)
    expect(app).not_to_have_attribute("data-test-connection-state", "CONNECTED")
    with running_server(port=port):
        expect(app).to_have_attribute("data-test-connection-state", "CONNECTED")
        assert saved_plan(page, "Plan (TOML)") == at(4)
        enter(page, EPSILON, 6)
        expect_answer(page, at(6))
        expect_link(page, at(6), [at(3)])


def test_an_address_made_by_the_first_release_opens_with_its_pins(page, url):
    made = urlsplit((ROOT / "tests/report/format_1/compare.address").read_text().strip())
    arrive(page, f"{url}{made.path}?{made.query}")
    expect(page.get_by_role("row", name="ε for the regression")).to_have_text(
        re.compile(r"regression\s*1\s*≠ 2\s*≠ 3")
    )
    assert [pin.privacy.epsilon for pin in kept(page).pins] == [1, 2]


def test_a_browser_that_keeps_nothing_says_so_and_still_has_its_link(page, url):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    arrive(page, address(url, QUICK))
    expect(alert(page, "This browser can't keep your work")).to_be_visible()
    enter(page, EPSILON, 4)
    expect_link(page, at(4))
    page.reload()
    expect_answer(page, at(4))
