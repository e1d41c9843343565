"""A hurried visitor's random walk, against a model of what they should have."""

import random
import re

import pytest
from playwright.sync_api import expect

from dpplan import Plan
from dpplan.plan.link import to_link
from dpplan.project import editing
from tests.browser.driving import HELD_MS, arrive, box, button, click, go_to, settle, type_in
from tests.browser.plans import EPSILON, QUICK, address, alert, expect_answer, kept, saved_plan

STEPS = 40
# Each page's menu, title, kind of plan and download.
PAGES = {
    "": ("Plan a regression", "Planner", "regression", None),
    "compare": ("Plan a regression", "Compare plans", "regression", None),
    "report": ("Plan a regression", "Report and share", "regression", "Plan (TOML)"),
    "statistics": ("Budget a project", "Summary statistics", "statistic", "Save the plan"),
    "project": ("Budget a project", "Project budget", "project", "Save the project"),
}
# Each kind's box, its key, what the box multiplies it by, good values and a bad one.
BOXES = {
    "regression": (EPSILON, "privacy.epsilon", 1, (2, 3, 7, 20, 40), 0),
    "statistic": (EPSILON, "privacy.epsilon", 1, (0.2, 0.3, 2), -1),
    "project": ("Held back (%)", "budget.reserve", 100, (5, 10, 20), 100),
}
TABLES = [{"name": f"Table {k}", "epsilon": 0.1, "table": {"cells": 4}} for k in range(12)]


class Walk:
    def __init__(self, page, url, seed):
        self.page, self.url, self.rng = page, url, random.Random(seed)
        project = editing.add(Plan.from_dict({"kind": "project"}), TABLES)
        self.plans = {
            "project": editing.record(project, {"Table 0": 0.1}, {"Table 0": []}),
            "statistic": Plan.from_dict({"kind": "statistic", "simulation": {"runs": 200}}),
            "regression": QUICK,
        }
        self.shown = {"regression": 12, "statistic": 0.1, "project": 0}
        self.pins, self.history, self.at = [], ["project", "statistics", "report"], 2
        for name, plan in zip(self.history, self.plans.values(), strict=True):
            arrive(page, address(url, plan, name))

    @property
    def here(self):
        return self.history[self.at]

    @property
    def kind(self):
        return PAGES[self.here][2]

    def type(self):
        """With no Enter: whatever comes next must take the edit along."""
        label, key, scale, good, bad = BOXES[self.kind]
        value = self.shown[self.kind] = self.rng.choice([*good, bad])
        type_in(self.page, label, value)
        if value != bad:
            self.plans[self.kind] = self.plans[self.kind].with_changes({key: value / scale})

    def edit(self):
        self.type()
        self.page.keyboard.press("Enter")

    def pin(self):
        self.type()
        button(self.page, re.compile("Pin( to compare|ned)$")).dblclick(delay=HELD_MS)
        if self.plans["regression"] not in self.pins and len(self.pins) < 4:
            self.pins.append(self.plans["regression"])

    def unpin(self):
        button(self.page, "Unpin Plan A").dblclick(delay=HELD_MS)
        del self.pins[0]

    def reset_and_undo(self):
        self.type()
        click(self.page, "Reset the plan")
        expect(box(self.page, EPSILON)).to_have_value("5")
        click(self.page, "Undo")

    def download(self):
        self.type()
        assert saved_plan(self.page, PAGES[self.here][3]) == self.plans[self.kind]

    def remove(self):
        self.type()
        button(self.page, "Remove").dblclick(delay=HELD_MS)
        project = self.plans["project"]
        self.plans["project"] = editing.remove(project, project.items[0].name)

    def rehearse(self):
        click(self.page, "Rehearse")
        button(self.page, "Spend it").dblclick(delay=HELD_MS)
        expect(button(self.page, "Remove")).to_have_count(0)
        earlier, later = self.plans["project"], kept(self.page).slots["project"].plan
        assert later.keeps_ledger_of(earlier)
        assert len(later.ledger) == len(earlier.all_items)
        self.plans["project"] = later

    def menu(self):
        self.type()
        name = self.rng.choice([name for name in PAGES if name != self.here])
        go_to(self.page, *PAGES[name][:2])
        self.history, self.at = [*self.history[: self.at + 1], name], self.at + 1

    def back(self):
        self.page.go_back()
        self.at -= 1

    def forward(self):
        self.page.go_forward()
        self.at += 1

    def reload(self):
        self.page.reload()

    def step(self):
        waiting = self.here == "project" and self.plans["project"].items
        possible = {
            self.edit: True,
            self.menu: 3,
            self.reload: True,
            self.back: self.at > 0,
            self.forward: self.at < len(self.history) - 1,
            self.pin: 4 * (self.here in ("", "compare")),
            self.unpin: self.here == "compare" and bool(self.pins),
            self.reset_and_undo: self.kind == "regression",
            self.download: bool(PAGES[self.here][3]),
            self.remove: bool(waiting) and len(waiting) > 1,
            self.rehearse: bool(waiting),
        }
        [action] = self.rng.choices(list(possible), list(possible.values()))
        print(self.here, action.__name__)  # shown on a failure
        action()

    def check(self):
        page, plan = self.page, self.plans[self.kind]
        label, *_, bad = BOXES[self.kind]
        pins = "".join(f"&pin={to_link(pin)}" for pin in self.pins) * (self.kind == "regression")
        expect(page).to_have_url(address(self.url, plan, self.here) + pins)
        expect(page).to_have_title(re.compile(PAGES[self.here][1]))
        settle(page)
        expect(box(page, label)).to_have_value(f"{self.shown[self.kind]:g}")
        expect(alert(page, "must be a number")).to_have_count(int(self.shown[self.kind] == bad))
        if self.here in ("", "report"):
            expect_answer(page, plan)
        if (download := PAGES[self.here][3]) is not None:
            assert saved_plan(page, download) == plan
        workspace = kept(page)
        assert {kind: slot.plan for kind, slot in workspace.slots.items()} == self.plans
        assert list(workspace.pins) == self.pins


@pytest.mark.parametrize("seed", [1])
def test_the_screen_the_download_and_the_link_agree_and_nothing_is_lost(page, url, seed):
    walk = Walk(page, url, seed)
    for _ in range(STEPS):
        walk.step()
        walk.check()
