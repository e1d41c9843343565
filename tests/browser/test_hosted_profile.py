"""An operator's dashboard, shared and with uploads off."""

import pytest
from playwright.sync_api import expect

from dpplan import Plan, RegressionPlan
from dpplan.project import editing
from dpplan.server.hosted import HostedServer
from tests.browser.driving import (
    ROOT,
    arrive,
    button,
    choose,
    click,
    downloaded,
    go_to,
    running_server,
    settle,
    shows,
)
from tests.browser.plans import QUICK, address, alert, kept, link_of, plan_in, saved_plan
from tests.browser.ten_models import DO_FILE_BOX, file_box, stata_file

MOVED = "Moved onto this server"


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators-own")
    (folder / "tables").mkdir()
    stata_file(folder / "tables")
    text = (ROOT / "examples/server.toml").read_text()
    path = folder / "server.toml"
    path.write_text(text.replace('example = "cps"', 'file = "tables/synthetic.dta"'))
    return path


@pytest.fixture(scope="module")
def hosted(profile):
    return HostedServer.load(str(profile))


@pytest.fixture(scope="module")
def site(browser, profile):
    with running_server("--public-name", "localhost", "--profile", str(profile)) as server:
        yield server.url


def test_an_applicant_plans_on_the_servers_file_with_no_upload(page, site, hosted):
    arrive(page, site)
    plan = plan_in(link_of(page))
    assert (plan.server, plan.data.file) == (hosted.profile, "synthetic.dta")
    expect(alert(page, plan.run(data=hosted.table).verdict.sentence)).to_be_visible()
    expect(page.get_by_text("Which server?")).to_have_count(0)
    choose(page, "Data", "Simulated scenario")
    shows(page, "for x")
    choose(page, "Data", "The server's synthetic file")
    shows(page, "resampled from a table of 15,992 rows")

    go_to(page, "Plan a regression", "Use your own data")
    shows(page, "The server fixes all of these limits")
    expect(page.get_by_text("Uploads are off").locator("visible=true")).to_have_count(0)
    go_to(page, "Plan a regression", "Report and share")
    for name in ("Plan (TOML)", "Request (TOML)", "Python script", "Report (HTML)"):
        text = downloaded(page, name).read_text()
        assert "synthetic.dta" in text
        assert "operators-own" not in text and "tables/" not in text
    go_to(page, "Budget a project", "Summary statistics")
    assert saved_plan(page, "Save the plan").data.fingerprint == plan.data.fingerprint

    go_to(page, "Budget a project", "Import a do-file")
    shows(page, "2,000,000 rows, as the server states")
    expect(page.locator("input[type=file]")).to_have_count(1)
    lines = b"use /etc/hostname\nregress re78 educ age\nlogit marr educ\n"
    do_file = {"name": "mine.do", "mimeType": "text/plain", "buffer": lines}
    file_box(page, DO_FILE_BOX).locator("input[type=file]").set_input_files(do_file)
    settle(page)
    click(page, "Plan its models")
    expect(page.locator(".st-key-not-planned")).to_contain_text("doesn't take")
    expect(button(page, "Request (PDF)")).to_be_visible()
    page.reload()
    expect(button(page, "Request (PDF)")).to_be_visible()
    settle(page)
    expect(alert(page, MOVED)).to_have_count(0)


def test_a_link_or_a_pin_for_another_server_is_moved_onto_this_one(page, site, hosted):
    urban = QUICK.with_changes({"server": "urban-v2"})
    richer = QUICK.with_changes({"server": hosted.profile.to_dict() | {"budget": {}}})
    pin = address("", richer).partition("=")[2]
    arrive(page, f"{address(site, urban, 'compare')}&pin={pin}")
    expect(alert(page, MOVED)).to_contain_text("the regression and the pinned plans")
    workspace = kept(page)
    for plan in (workspace.slots["regression"].plan, *workspace.pins):
        assert (plan.server, plan.privacy.mechanism) == (hosted.profile, "laplace")

    go_to(page, "Plan a regression", "Report and share")
    statistic = Plan.from_dict({"kind": "statistic", "server": "urban-v2"}).to_toml().encode()
    file = {"name": "mean.toml", "mimeType": "text/plain", "buffer": statistic}
    file_box(page, "A plan file").locator("input[type=file]").set_input_files(file)
    shows(page, "How accurate is a private statistic?")
    expect(alert(page, MOVED)).to_contain_text("the statistic")
    assert saved_plan(page, "Save the plan").server == hosted.profile


def test_a_project_that_cannot_be_moved_is_not_opened_and_not_lost(page, site, hosted):
    project = editing.add(
        Plan.from_dict({"kind": "project"}), [{"name": "T", "table": {"cells": 4}}]
    )
    rehearsed = editing.record(project, {"T": 1}, {"T": []})
    arrive(page, address(site, rehearsed, "project"))
    expect(alert(page, "is not open")).to_contain_text("can't change its server")
    shows(page, "Your project is empty")
    assert saved_plan(page, "Save the project").server == hosted.profile
    assert kept(page).turned_away == (rehearsed,)
    page.reload()
    shows(page, "Not open on this server")
    assert saved_plan(page, "Save that project") == rehearsed
    click(page, "Discard")
    expect(button(page, "Save that project")).to_have_count(0)
    click(page, "Undo")
    expect(button(page, "Save that project")).to_be_visible()


def test_no_link_makes_the_server_read_a_file(page, site, hosted, profile):
    other = profile.with_name("confidential.csv")
    other.write_text("re78,educ\n" + "1,2\n2,5\n4,3\n" * 100)
    server = hosted.profile.to_dict() | {"data": {"file": str(other)}}
    data = {"file": str(other), "formula": "re78 ~ educ"}
    arrive(page, address(site, RegressionPlan.from_dict({"server": server, "data": data})))
    expect(alert(page, "This plan needs its table")).to_be_visible()
    expect(page.get_by_test_id("stMetric")).to_have_count(0)
    click(page, "Go on with the server's synthetic file")
    shows(page, "resampled from a table of 15,992 rows")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("workshop", "Make your prediction"),
        ("study", "Benchmark"),
        ("table_value", "Send to the project budget"),
        ("count_noise", "noise"),
    ],
)
def test_the_other_pages_keep_working(page, site, name, words):
    arrive(page, f"{site}/{name}")
    shows(page, words)
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
