"""The planner on a server whose queue is always long."""

import sys

from playwright.sync_api import expect

from tests.browser.driving import running_server, settle
from tests.browser.plans import QUICK, address, alert, expect_answer

# Work with all its runs waits for a file: the plan's own for "answer", and the rest for "curves".
BUSY_SERVER = """
import os, sys, time
from pathlib import Path
from dpplan import cli
from dpplan.regression.simulation.simulator import Simulator
from dpplan.server.jobs import JobQueue

def held_back(self, plan, *rest, draw=Simulator._draw):
    gate = "answer" if (plan.n, plan.privacy.epsilon) == (5000, 12) else "curves"
    while plan.simulation.runs == 500 and not Path(os.environ["GATES"], gate).exists():
        time.sleep(0.05)
    return draw(self, plan, *rest)

Simulator._draw, JobQueue.step_back_if_far = held_back, lambda self, job: True
sys.exit(cli.main())
"""
PLAN = QUICK.with_changes({"simulation.runs": 500})


def test_a_first_look_gives_way_to_the_verdict_and_rough_curves_to_whole_ones(page, tmp_path):
    folders = {"GATES": str(tmp_path), "DPPLAN_CACHE_DIR": str(tmp_path)}
    with running_server(command=[sys.executable, "-c", BUSY_SERVER], environment=folders) as server:
        page.goto(address(server.url, PLAN))
        expect(alert(page, "A first look, from 100 runs.")).to_contain_text("5,000 records")
        expect(page.get_by_test_id("stAlert")).to_have_count(1)

        (tmp_path / "answer").touch()
        expect_answer(page, PLAN)
        expect(alert(page, "A first look")).to_have_count(0)
        curves, rough = (
            page.locator(f"[class*=st-key-{each}]") for each in ("curve-over", "rough")
        )
        expect(rough).to_have_count(2)
        expect(page.get_by_text("The grey stretches may move")).to_be_visible()

        (tmp_path / "curves").touch()
        expect(curves).to_have_count(2)
        settle(page)
        expect(rough).to_have_count(0)
        expect(page.get_by_text("A first look")).to_have_count(0)
