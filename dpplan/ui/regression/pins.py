"""The plans that a visitor has pinned for comparison."""

from dataclasses import replace

from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.solving.comparison import MOST_PLANS, plan_letter
from dpplan.support.errors import InputError
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.runner import runner_for, tied_to_upload
from dpplan.ui.shared.display import caption
from dpplan.ui.shared.draft import adopt
from dpplan.ui.shared.inputs import button
from dpplan.ui.shared.tab import current_tab, undoable
from dpplan.ui.shared.uploads import find_upload


def pinned_plans() -> tuple[RegressionPlan, ...]:
    return current_tab().workspace.pins


def _set_pins(*pins: RegressionPlan) -> None:
    tab = current_tab()
    tab.workspace = replace(tab.workspace, pins=pins)


def plan_to_pin() -> RegressionPlan:
    """The solver's question belongs to the visitor, not to a pin."""
    return RegressionDraft().last_valid.with_changes({"solve": None})


def _pin() -> None:
    pins, plan = pinned_plans(), plan_to_pin()
    if plan in pins:
        return
    if len(pins) >= MOST_PLANS:
        raise InputError(f"You can pin {MOST_PLANS} plans. Unpin one on the Compare page first.")
    _set_pins(*pins, plan)


def pin_button() -> None:
    # Never disabled: a value that is typed and not yet sent may make this another plan.
    is_pinned = plan_to_pin() in pinned_plans()
    button("Pinned" if is_pinned else "Pin to compare", _pin, icon=":material/push_pin:", key="pin")


def _unpin(plan: RegressionPlan, name: str) -> None:
    with undoable(f"{name} was unpinned."):
        _set_pins(*(each for each in pinned_plans() if each != plan))


def unpin_button(index: int, plan: RegressionPlan, place: str = "") -> None:
    name = plan_letter(index)
    key = f"unpin {hash(plan)} {place}"  # so that a second click can't reach the next pin
    button(f"Unpin {name}", _unpin, plan, name, key=key, type="secondary" if place else "tertiary")


def edit_pin(plan: RegressionPlan) -> None:
    question = RegressionDraft().last_valid.solve
    asked = question and question.model_dump(exclude={"term"})
    adopt(plan.with_changes({"solve": asked}), "The pinned plan replaced the one on the left.")


def result_of_pin(index: int, plan: RegressionPlan) -> Result:
    """A pin that can't be run is named, with a way to be rid of it."""

    def offer_to_unpin(why: str) -> None:
        caption(f"{plan_letter(index)}, which you pinned, {why}.")
        unpin_button(index, plan, why)

    if plan.data and plan.uses_own_table and find_upload(plan.data) is None:
        offer_to_unpin("was made with a file that is no longer here")
    try:
        return runner_for(tied_to_upload(plan)).result()
    except InputError:
        offer_to_unpin("can't be run")
        raise
