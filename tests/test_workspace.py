"""The workspace without a browser. tests/browser/test_workspace.py drives it in one."""

from dataclasses import replace
from urllib.parse import parse_qs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpplan import InputError, Plan, RegressionPlan
from dpplan.plan.base import changed, differences
from dpplan.profiles.loading import built_in, profile_of
from dpplan.project import editing
from dpplan.project.example import EXAMPLE_PROJECT
from dpplan.project.plan import Answer, ProjectPlan
from dpplan.regression.presets import changes_for_example, changes_for_scenario
from dpplan.workspace.address import Link, query_for
from dpplan.workspace.servers import kept_to, with_server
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


URBAN = built_in("urban-v2")
SPENT = editing.record(EXAMPLE_PROJECT, {"Sample counts": 1}, {"Sample counts": []})
OURS = profile_of(
    {
        "name": "Ours",
        "n": 70_000,
        "privacy": {"mechanism": "gaussian", "bounds": "dp-range"},
        "data": {"file": "ours.csv", "fingerprint": "sha256:1", "missing": [-9], "decimal": ","},
    }
)


def workspace_of(*plans, pins=()):
    return Workspace({plan.kind: Slot(plan) for plan in plans}, tuple(pins))


def test_plans_that_shared_a_server_move_together_but_a_ledger_stays():
    statistic = Plan.from_dict({"kind": "statistic"})
    workspace = workspace_of(statistic, SPENT, pins=[RegressionPlan()])
    later, stayed = with_server(workspace, Slot(RegressionPlan()), URBAN)
    servers = {kind: slot.plan.server for kind, slot in later.slots.items()}
    assert servers == {"statistic": URBAN, "project": None, "regression": URBAN}
    assert later.pins == workspace.pins
    assert len(stayed) == 1 and "rehearsal" in stayed[0]

    apart = workspace_of(statistic.with_changes({"server": "paper"}))
    later, _ = with_server(apart, Slot(RegressionPlan()), URBAN)
    assert later.slots["statistic"] == apart.slots["statistic"]


def test_a_refused_value_goes_with_its_box_when_a_server_fixes_its_key():
    slot = Slot(RegressionPlan()).edited({"n": 3, "scenario.snr": -1})
    moved = with_server(Workspace(), slot, OURS)[0].slots["regression"]
    assert (moved.plan.n, list(moved.refused), moved.conflict) == (
        70_000,
        [("scenario", "snr")],
        None,
    )


def test_what_a_server_fixes_holds_through_changes_of_table():
    slot = Slot(RegressionPlan.from_dict({"server": OURS}))
    slot = slot.edited(changes_for_example("cps"))
    plan = slot.plan
    assert (plan.n, plan.data.confidential_rows, plan.privacy.bounds) == (None, 70_000, "dp-range")
    assert slot.edited(changes_for_scenario()) == Slot(RegressionPlan.from_dict({"server": OURS}))


def test_a_kept_workspace_is_moved_onto_the_hosted_server_once():
    urban = RegressionPlan.from_dict({"server": "urban-v2"})
    stored = Workspace.from_text(workspace_of(urban, EXAMPLE_PROJECT, pins=[urban]).text)
    later, sentences = kept_to(OURS, stored, Workspace())
    project = later.slots["project"].plan
    plans = [later.slots["regression"].plan, *later.pins, project, project.items[0].plan]
    assert {plan.server for plan in plans} == {OURS}
    assert "the regression, the project and the pinned plans" in sentences[-1]
    assert kept_to(OURS, Workspace.from_text(later.text), Workspace()) == (later, [])


def test_a_plan_that_cannot_be_moved_leaves_the_visitors_own():
    own, _ = kept_to(OURS, workspace_of(EXAMPLE_PROJECT), Workspace())
    later, sentences = kept_to(OURS, Link(SPENT, (), {}).opened_in(own), own)
    assert later == replace(own, turned_away=(SPENT,))
    assert "is not open" in sentences[1]
    assert kept_to(OURS, Link(SPENT, (), {}).opened_in(later), later)[0] == later


def test_work_that_a_changed_profile_turns_away_is_kept_through_reloads_and_undo():
    later, _ = kept_to(OURS, workspace_of(SPENT), Workspace())
    assert (later.slots, later.turned_away) == ({}, (SPENT,))
    assert Workspace.from_text(later.text) == later
    assert replace(later, turned_away=()).undoable(later, "Discarded").undone() == later


@pytest.mark.parametrize("named", [{"file": "ours.csv"}, {"file": "x", "fingerprint": "sha256:1"}])
def test_a_plan_on_the_hosted_file_reads_it_as_its_operator_says(named):
    data = named | {"formula": "y ~ x", "decimal": ".", "header_row": 3, "missing": [99]}
    plan = RegressionPlan.from_dict({"data": data})
    later, _ = kept_to(
        OURS, workspace_of(editing.add(ProjectPlan(), [editing.item_for(plan)])), Workspace()
    )
    read = later.slots["project"].plan.items[0].plan.data
    assert read.reading() == OURS.data.model_copy(update={"missing": ("99", "-9")})
