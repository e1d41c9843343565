"""`label` lines. They are not read, but they can make the table's value labels untrue."""

from contextlib import suppress

from dpplan.data.formula.stata.options import in_full
from dpplan.importing.changes import add_step, rename_columns
from dpplan.importing.doubts import UnfollowedError
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import StataSession


def _keep_codes_alone(session: StataSession, name: str) -> None:
    order, labelled = list(session.data.columns), session.temporary_name()
    rename_columns(session, [(name, labelled)])
    add_step(session, f"generate {name} = {labelled}")
    session.data.reorder(order)


def relabel(session: StataSession, command: DoCommand) -> None:
    """A column whose values were changed and then labelled anew goes by its codes."""
    data, (action, *words) = session.data, command.main.split() or [""]
    action, names = in_full(action, "de:fine val:ues drop copy") or "", list(data.columns)
    if action in ("define", "copy"):
        session.value_labels.update(words[:2] if action == "copy" else words[:1])
    if data.doubt or not action or (action in ("define", "copy") and not command.options):
        return
    if action == "values":
        with suppress(UnfollowedError):
            names = session.columns(" ".join(words[:-1] or words))
    for name in dict.fromkeys(names):
        if data.columns[name].labels == "moved" and not data.columns[name].doubt:
            _keep_codes_alone(session, name)
