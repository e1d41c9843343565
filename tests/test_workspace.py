"""The workspace without a browser. tests/browser/test_workspace.py drives it in one."""

from dataclasses import replace
from urllib.parse import parse_qs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpplan import InputError, Plan, RegressionPlan
from dpplan.plan.base import changed, differences
from dpplan.project import editing
from dpplan.project.example import EXAMPLE_PROJECT
from dpplan.project.plan import Answer
from dpplan.workspace.address import Link, query_for
from dpplan.workspace.slot import Slot
from dpplan.workspace.workspace import MOST_STEPS, Workspace

ALLOWED = {
    "n": (50, 10**9),
    "privacy.epsilon": (1e-6, 1e6),
    "privacy.confidence": (0.5, 0.999),
    "scenario.snr": (0, 1000),
    "solve.power": (0.1, 0.999),
}
EDITS = st.lists(
    st.tuples(st.sampled_from(list(ALLOWED)), st.sampled_from([-1, 0, 0.6, 0.9, 1, 70, 2e5, 1e12])),
    max_size=12,
)
NESTED = st.recursive(
    st.integers(0, 2), lambda inner: st.dictionaries(st.sampled_from(["a", "b", "a.b"]), inner)
)


def at(epsilon):
    return RegressionPlan().with_changes({"privacy.epsilon": epsilon})


def holding(plan, workspace=None):
    return (workspace or Workspace()).with_slot(Slot(plan))


@given(NESTED, NESTED)
def test_the_differences_of_two_settings_turn_one_into_the_other(old, new):
    assert changed({"x": old}, differences({"x": old}, {"x": new})) == {"x": new}


@given(EDITS)
def test_each_box_shows_its_last_edit_and_the_plan_holds_its_last_valid_one(edits):
    slot = Slot(RegressionPlan().asking("n"))
    valid = shown = slot.plan.to_dict()
    for key, value in edits:
        slot, (low, high) = slot.edited({key: value}), ALLOWED[key]
        shown = changed(shown, {key: value})
        valid = changed(valid, {key: value}) if low <= value <= high else valid
    slot = Workspace.from_text(Workspace().with_slot(slot).text).slots["regression"]
    assert (slot.values, slot.plan.to_dict(), slot.conflict) == (shown, valid, None)
    assert slot.refused.keys() == differences(valid, shown).keys()


def test_inputs_that_conflict_wait_until_they_agree():
    slot = Slot(Plan.from_dict({"kind": "statistic"})).edited({"distribution.mean": -5})
    assert "lognormal" in str(slot.conflict)
    assert slot.plan.distribution.mean == 50_000
    slot = slot.edited({"distribution.shape": "normal"})
    assert (slot.plan.distribution.mean, slot.typed, slot.conflict) == (-5, {}, None)


def test_undo_goes_back_step_by_step_and_touches_nothing_else():
    workspace = holding(at(0.5))
    for epsilon in range(11, 41):
        workspace = holding(at(epsilon), workspace).undoable(workspace, "Replaced.")
    workspace = Workspace.from_text(replace(workspace, pins=(at(99),)).text)
    for epsilon in range(39, 39 - MOST_STEPS, -1):
        workspace = workspace.undone()
        assert (workspace.slots["regression"].plan, workspace.pins) == (at(epsilon), (at(99),))
    assert workspace.steps == ()


def test_undo_is_offered_for_a_pinned_plan_but_not_for_the_default():
    default, pinned = holding(RegressionPlan()), replace(holding(at(1)), pins=(at(1),))
    assert holding(at(2), default).undoable(default, "Replaced.").steps == ()
    assert holding(at(2), pinned).undoable(pinned, "Replaced.").undone() == pinned


def rehearsed(project):
    name = project.items[0].name
    return editing.record(project, {name: 0.5}, {name: [Answer(term="x", estimate=1.0)]})


def test_undo_never_refunds_a_rehearsal():
    workspace, project = holding(EXAMPLE_PROJECT), EXAMPLE_PROJECT
    for _ in range(2):
        project = editing.remove(project, project.items[-1].name)
        workspace = workspace.with_project(Slot(project)).undoable(workspace, "Removed.")
        assert workspace.steps
        project = editing.add(rehearsed(project), EXAMPLE_PROJECT.items)
        workspace = workspace.with_project(Slot(project))
        assert workspace.undone().slots["project"].plan == project


def test_a_budget_typed_before_a_rehearsal_cannot_change_it_afterwards():
    name = EXAMPLE_PROJECT.items[1].name
    locked = editing.edit(EXAMPLE_PROJECT, name, {"epsilon": 3})
    slot = Slot(locked).edited({"budget.epsilon": 2})
    assert "overspend" in str(slot.conflict)
    slot = slot.holding(editing.remove(rehearsed(locked), name))
    assert slot.plan.budget == EXAMPLE_PROJECT.budget


def test_an_address_opens_whole_and_leaves_the_other_plans():
    link = Link.of(parse_qs(query_for(at(3), [at(1), at(2)])))
    opened = link.opened_in(holding(EXAMPLE_PROJECT))
    assert (opened.slots["regression"].plan, opened.pins) == (at(3), (at(1), at(2)))
    assert (opened.slots["project"].plan, opened.steps) == (EXAMPLE_PROJECT, ())


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 1, "parts": 3}', "{"])
def test_damaged_storage_gets_one_message(text):
    with pytest.raises(InputError, match="can't be opened: it is damaged"):
        Workspace.from_text(text)
