"""The size of the confidential table, of which each of a project's items gets its share."""

from collections.abc import Callable
from typing import Any

from dpplan.plan.refusals import ValueRefused
from dpplan.profiles.profile import ServerProfile
from dpplan.project import editing
from dpplan.project.plan import ProjectPlan
from dpplan.regression.plan import RegressionPlan
from dpplan.ui.budget.project import change_project
from dpplan.ui.shared.display import caption
from dpplan.ui.shared.draft import Draft, Field
from dpplan.ui.shared.inputs import number_box

ROWS_LABEL = "Rows of the confidential data"
_TYPED = "typed confidential rows"


def refusal_of_rows(rows: float | None) -> ValueRefused | None:
    try:
        RegressionPlan().with_changes({"n": rows})
    except ValueRefused as error:
        return error
    return None


def _sizes(project: ProjectPlan) -> set[tuple[int | None, int | None]]:
    plans = [item.plan for item in project.items if item.plan]
    return {(plan.n, plan.data.confidential_rows) for plan in plans if plan.data}


def shared_rows(project: ProjectPlan) -> int | None:
    """None unless every waiting item on a table takes its n from the same number."""
    (n, rows), *others = _sizes(project) or [(None, None)]
    return None if others or n else rows


def rows_box(
    name: str,
    server: ServerProfile | None,
    shown: float | None,
    edit: Callable[[Any], object],
    blank: str = "As many as the file",
) -> None:
    if server is not None and server.n is not None:
        caption(f"The confidential data have {server.n:,} rows, as the server states.")
        return
    number_box(
        ROWS_LABEL,
        Field(name, shown, edit, refusal_of_rows(shown)),
        blank=blank,
        step=100_000,
        help="Of the whole table, before any filter. Each model gets the share of them that it "
        "uses of your file. More rows need less ε.",
    )


def edit_confidential_rows(draft: Draft[ProjectPlan]) -> None:
    project = draft.last_valid
    if not (sizes := _sizes(project)):
        return

    def edit(rows: float | None) -> None:
        is_refused = refusal_of_rows(rows) is not None
        if not is_refused:
            own = any(n for n, _ in _sizes(draft.last_valid))
            words = "These rows replaced each item's own n." * own
            change_project(editing.with_confidential_rows, rows and int(rows), undo=words)
        draft.remember(_TYPED, rows if is_refused else None)

    is_mixed = len(sizes) > 1 or any(n for n, _ in sizes)
    blank = {"blank": "Each item has its own n"} if is_mixed else {}
    rows_box(
        "project rows", project.server, draft.note(_TYPED, shared_rows(project)), edit, **blank
    )
