"""From an upload to a verdict, on a server whose every opened file is recorded."""

import io
import json
import sys
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from dpplan.plan.link import from_link, to_link
from dpplan.regression.plan import RegressionPlan
from tests.browser.driving import (
    box,
    choose,
    enter,
    go_to,
    new_page,
    open_and_click,
    running_server,
    settle,
)
from tests.browser.plans import link_of

FORMULA = "Or write a formula, or paste a Stata line"
MARKER = "a-cell-of-the-upload"
# Markdown that would fetch an image, and HTML, as a category.
AWKWARD_LEVEL = "![x](/pixel.png) <b>west</b>"

WATCHED_SERVER = """
import json, os, sys
record = open(os.environ["OPENED_FILES"], "w", buffering=1)
def watch(event, arguments):
    if event == "open" and not isinstance(arguments[0], int):
        writes = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        record.write(json.dumps([os.fsdecode(arguments[0]), writes]) + "\\n")
sys.addaudithook(watch)
from dpplan.cli import main
sys.exit(main())
"""


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    (folder / "temporary").mkdir()
    environment = {
        "OPENED_FILES": str(folder / "opened"),
        "DPPLAN_CACHE_DIR": str(folder / "cache"),
        "TMPDIR": str(folder / "temporary"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
    }
    with (
        (folder / "log").open("w") as log,
        running_server(
            command=[sys.executable, "-c", WATCHED_SERVER], environment=environment, output=log
        ) as process,
    ):
        process.folder = folder
        process.opened = lambda: [*map(json.loads, (folder / "opened").read_text().splitlines())]
        yield process


@pytest.fixture(scope="module")
def people():
    rng, count = np.random.default_rng(2), 30_000
    age, region = rng.integers(18, 66, count), rng.integers(1, 4, count)
    pay = (400 + 12 * age + 50 * region + rng.normal(0, 150, count)).round(2)
    pay[:40], pay[-1] = np.nan, 4000
    return pd.DataFrame({"pay": pay, "age": age, "region": region, "note": MARKER})


def as_stata(frame):
    file = io.BytesIO()
    labels = {"region": {1: "east", 2: "south", 3: AWKWARD_LEVEL}}
    frame.to_stata(file, write_index=False, value_labels=labels)
    return file.getvalue()


def upload(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").first.set_input_files(file)


def pick(page, label, option):
    opener = page.get_by_test_id("stMultiSelect").filter(has_text=label).get_by_role("combobox")
    open_and_click(opener, page.get_by_role("option", name=option, exact=True))
    page.keyboard.press("Escape")
    settle(page)


def test_from_a_stata_file_to_a_verdict_that_leaves_no_trace(server, browser, page, people):
    requested, content = [], as_stata(people)
    assert len(content) > 2**20  # above which the web framework would use a temporary file
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{server.url}/data")
    expect(page.get_by_role("button", name="Try an example table")).to_be_visible()
    already_opened = len(server.opened())

    upload(page, "people.dta", content)
    expect(page.get_by_text("30,000 rows and 4 columns")).to_be_visible()
    settle(page)
    choose(page, "Outcome", "pay")
    settle(page)
    pick(page, "Predictors", "age")
    expect(box(page, FORMULA)).to_have_value("pay ~ age")
    enter(page, FORMULA, "reg pay age i.regoin")
    expect(page.get_by_text('Did you mean "region"?')).to_be_visible()
    enter(page, FORMULA, "reg pay age i.region if age>=25")
    young = people.age < 25
    left_out = f"{young.sum():,} by the filter and {people.pay[~young].isna().sum()} as incomplete"
    expect(page.get_by_text(left_out)).to_be_visible()
    settle(page)
    pick(page, "Which coefficient", "age")
    enter(page, "Confidential records, n", 1_000_000)
    settle(page)
    enter(page, "Upper limit", 40_000)
    expect(page.get_by_text("Verdict for age: Too noisy.")).to_be_visible()
    settle(page)
    enter(page, "Upper limit", 1700)
    # The file's one pay of 4,000 suggests that the confidential data have higher ones.
    expect(page.get_by_text("Verdict for age: Intervals invalid.")).to_be_visible()
    expect(page.get_by_text("values of pay beyond any in the file")).to_be_visible()
    settle(page)
    page.get_by_text("The file is the whole population").click()
    expect(page.get_by_text("Verdict for age: Passes.")).to_be_visible()
    expect(page.get_by_text("Bias against noise, for age")).to_be_visible()
    settle(page)
    used = people.pay[~young].dropna()
    expect(page.get_by_role("cell", name=f"{(used > 1700).mean():.2%}").first).to_be_visible()
    assert AWKWARD_LEVEL in page.get_by_test_id("stMain").inner_text().replace("\u2060", "")
    assert not any("pixel" in address for address in requested)

    # The link holds the plan, which gives the page's verdict when run from Python.
    link = link_of(page)
    plan = from_link(parse_qs(urlsplit(link).query)["plan"][0])
    sentence = plan.run(data=people).verdict.sentence
    expect(page.get_by_text(sentence)).to_be_visible()
    assert MARKER not in plan.to_toml()

    go_to(page, "Plan a regression", "Planner")
    expect(page.get_by_text("Will the private answer be usable?")).to_be_visible()
    expect(page.get_by_text("What if ε or n were different?")).to_be_visible()
    expect(page.get_by_text(sentence)).to_be_visible()
    go_to(page, "Plan a regression", "Use your own data")
    expect(page.get_by_text("Using people.dta.")).to_be_visible()
    expect(page.get_by_text("Verdict for age: Passes.")).to_be_visible()

    stranger = new_page(browser)
    stranger.goto(link)
    expect(stranger.get_by_text("The plan needs its table.")).to_be_visible()
    upload(stranger, "cut.dta", content[:500_000])
    expect(stranger.get_by_text("can't be read as Stata")).to_be_visible()
    upload(stranger, "renamed.dta", content)
    expect(stranger.get_by_text(sentence)).to_be_visible()
    stranger.context.close()

    assert [path for path, writes in server.opened()[already_opened:] if writes] == []
    assert not (server.folder / "cache").exists()
    assert not list((server.folder / "temporary").iterdir())
    log = (server.folder / "log").read_text()
    assert not any(text in log for text in (MARKER, "people.dta", "region"))


def test_a_new_outcome_sets_the_effect_aside_and_a_pin_on_a_lost_file_can_go(server, page, people):
    data = {"file": "first.dta", "formula": "pay ~ age"}
    plan = RegressionPlan.from_dict({"data": data, "effects": {"age": 20}, "n": 1_000_000})
    pin = plan.with_changes({"data.file": "lost.dta"})
    page.goto(f"{server.url}/data?plan={to_link(plan)}")
    expect(page.get_by_text("plan needs its table.")).to_be_visible()
    upload(page, "first.dta", as_stata(people[:2000]))
    expect(page.get_by_text("Left out:")).to_be_visible()
    settle(page)
    page.get_by_text("Take its log").click()
    expect(page.get_by_text("has room for it again: the effect of age")).to_be_visible()

    page = page.context.new_page()
    page.goto(f"{server.url}/compare?pin={to_link(pin)}")
    expect(page.get_by_text("a file that is no longer here")).to_be_visible()
    page.get_by_role("button", name="Unpin Plan A").click()
    expect(page.get_by_text("Worst focus term")).to_be_visible()


def test_a_plan_by_link_or_upload_opens_no_file_of_the_server(server, page, people, tmp_path):
    path = tmp_path / "servers-own.csv"
    people[:500].to_csv(path, index=False)
    plan = RegressionPlan.from_dict({"data": {"file": str(path), "formula": "pay ~ age"}})
    page.goto(f"{server.url}/data?plan={to_link(plan)}")
    expect(page.get_by_text("plan needs its table.")).to_be_visible()
    page = page.context.new_page()  # a fresh visitor, whose first plan is the uploaded one
    page.goto(f"{server.url}/report")
    expect(page.get_by_text("Open a saved plan")).to_be_visible()
    upload(page, "plan.toml", plan.to_toml().encode())
    expect(page.get_by_text("plan needs its table.")).to_be_visible()
    settle(page)
    opened = [name for name, _ in server.opened()]
    assert any(name.endswith("data.py") for name in opened)  # the record works
    assert not any(path.name in name for name in opened)


def test_a_pick_keeps_the_rest_of_a_pasted_command(server, page, people):
    page.goto(f"{server.url}/data")
    expect(page.get_by_role("button", name="Try an example table")).to_be_visible()
    upload(page, "people.dta", as_stata(people[:3000]))
    expect(page.get_by_text("3,000 rows and 4 columns")).to_be_visible()
    enter(page, FORMULA, "xtset region\nxtreg pay age, fe")
    expect(page.get_by_text("The model has 1 term,")).to_be_visible()
    page.get_by_text("Kind of model, errors").click()
    settle(page)
    choose(page, "Standard errors", "Robust")
    settle(page)
    call = 'feols(pay ~ age | region, vcov = "hetero", fixef.rm = "none")'
    expect(box(page, FORMULA)).to_have_value(call)
