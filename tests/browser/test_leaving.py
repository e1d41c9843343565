"""What a shared server keeps of a visitor, seen through weak references inside it."""

import json
import sys
import time

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from dpplan import RegressionPlan
from dpplan.plan import Plan
from tests.browser.driving import PATIENCE_MS, arrive, click, new_page, running_server, settle
from tests.browser.plans import QUICK, address, alert

# It reports how many objects of each kind are alive, and takes its period of grace from a file.
# It collects no garbage of its own accord, as a quiet server wouldn't.
WATCHED_SERVER = """
import gc, json, os, sys, threading, time, weakref
from pathlib import Path
os.environ["DPPLAN_SHARED"] = "1"
from dpplan import cli
from dpplan.regression.simulation import simulator
from dpplan.sampling import rows_engine
from dpplan.server import hosting
from dpplan.ui.shared import uploads
from dpplan.workshop import course
from streamlit import runtime

folder, made = Path(os.environ["WATCH"]), {}
course.experiments = list

def watch(module, name, kind, part=lambda value: value):
    make, made[kind] = getattr(module, name), []
    def watched(*arguments):
        value = make(*arguments)
        made[kind].append(weakref.ref(part(value)))
        return value
    setattr(module, name, watched)

def report():
    while True:
        hosting.GRACE_SECONDS = float((folder / "grace").read_text() or hosting.GRACE_SECONDS)
        alive = {kind: sum(each() is not None for each in own) for kind, own in made.items()}
        if runtime.exists():
            alive["files"] = runtime.get_instance().uploaded_file_mgr._file_count
        (folder / "next").write_text(json.dumps(alive))
        (folder / "next").replace(folder / "alive")
        time.sleep(0.05)

watch(uploads, "Upload", "uploads")
watch(uploads, "read_table", "tables")
watch(simulator, "TablePopulation", "populations")
watch(simulator, "Result", "answers", lambda result: result.draws)
watch(rows_engine, "_draw_rows", "samples", lambda drawn: drawn[0])
threading.Thread(target=report, daemon=True).start()
gc.disable()
sys.exit(cli.main())
"""
OWN = RegressionPlan.from_dict(
    {"n": 50_000, "data": {"file": "own.csv", "formula": "y ~ x"}, "simulation": {"runs": 20}}
)
OF_AN_UPLOAD = ("files", "uploads", "tables", "populations", "answers")


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaving")
    (folder / "grace").write_text("600")
    with running_server(
        "--public-name=localhost",
        "--allow-uploads",
        command=[sys.executable, "-c", WATCHED_SERVER],
        environment={"WATCH": str(folder)},
    ) as process:
        process.folder = folder
        yield process


def until(server, condition):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not condition(alive := json.loads((server.folder / "alive").read_text())):
        assert time.monotonic() < deadline, alive
        time.sleep(0.05)


def set_grace(server, seconds):
    (server.folder / "grace").write_text(str(seconds))


def upload(page, server, seed):
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(500, 2)), columns=["y", "x"])
    content = table.to_csv(index=False).encode()
    page.goto(address(server.url, OWN, "compare"))  # which draws no curves
    file = {"name": "own.csv", "mimeType": "text/csv", "buffer": content}
    page.locator("input[type=file]").last.set_input_files(file)
    expect(page.get_by_test_id("stTable").first).to_be_visible()
    settle(page)


def test_an_upload_outlasts_a_dropped_connection_and_goes_when_its_tab_closes(browser, server):
    set_grace(server, 600)
    first, second = new_page(browser), new_page(browser)
    first.add_init_script(
        "window.sockets = []; window.WebSocket = class extends WebSocket {"
        "constructor(...words) { super(...words); sockets.push(this) } }"
    )
    upload(first, server, seed=0)
    first.evaluate("sockets[0].close()")
    first.wait_for_function("sockets.length > 1 && sockets.at(-1).readyState === WebSocket.OPEN")
    settle(first)
    expect(first.get_by_test_id("stTable").first).to_be_visible()
    upload(second, server, seed=1)
    until(server, lambda alive: alive["uploads"] == alive["tables"] == 2)

    # The one who ran a page last leaves first, and no later run displaces anything of theirs.
    set_grace(server, 0.5)
    second.context.close()
    until(server, lambda alive: alive["uploads"] == alive["tables"] == 1)
    first.context.close()
    until(server, lambda alive: not any(alive[kind] for kind in OF_AN_UPLOAD))


def test_a_download_on_its_way_outlasts_another_visitor_leaving(browser, page, server):
    set_grace(server, 0.5)
    other = new_page(browser)
    upload(other, server, seed=2)
    arrive(page, address(server.url, QUICK, "report"))
    # A slow browser: it has the file's address, and hasn't asked for the file yet.
    page.evaluate(
        "() => { HTMLAnchorElement.prototype.click = function () { window.link = this } }"
    )
    click(page, "Plan (TOML)")
    page.wait_for_function("window.link")
    other.context.close()
    until(server, lambda alive: not alive["uploads"])
    with page.expect_download() as download:
        page.evaluate("HTMLElement.prototype.click.call(link)")
    assert Plan.from_toml(download.value.path().read_bytes()) == QUICK


def test_leaving_a_heavy_plan_frees_its_rows_without_waiting_for_the_session_to_end(page, server):
    set_grace(server, 600)
    heavy = {"n": 2_000_000, "simulation": {"engine": "rows", "runs": 500}}
    page.goto(address(server.url, RegressionPlan.from_dict(heavy)))
    until(server, lambda alive: alive["samples"])
    page.goto("about:blank")
    quiet = []  # between two runs there is none either, so it must stay that way
    until(server, lambda alive: quiet.append(alive["samples"]) or quiet[-40:] == [0] * 40)


def test_a_plan_too_large_for_the_server_is_told_what_to_change(page, server):
    large = {"n": 5_000_000, "simulation": {"engine": "rows", "runs": 280}}
    page.goto(address(server.url, RegressionPlan.from_dict(large)))
    expect(alert(page, "too large for a shared server")).to_contain_text("or lower n to")
    settle(page)
