"""`encode` and `egen group()`, which number a column's levels.

The numbers depend on which levels the confidential data have, so they stay in doubt. The groups
don't, and the columns that were numbered stand in wherever only the groups count.
"""

from dpplan.data.steps.lines import split_condition
from dpplan.importing.changes import FORM_UNREAD, OPTIONS_UNREAD, add_step
from dpplan.importing.dataset import TracedColumn
from dpplan.importing.doubts import UnfollowedError
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import StataSession

_AS_FACTOR = (
    "Its codes are not worked out, so it is followed only after i., and as a cluster, a panel or "
    "an absorbed effect."
)
_AS_GROUPS = (
    "Its codes are not worked out, so it is followed only as a cluster or an absorbed effect, "
    "while the columns that it groups are unchanged."
)


def number_groups(session: StataSession, name: str, varlist: str, condition: str) -> None:
    data, sources = session.data, list(dict.fromkeys(session.columns(varlist)))
    if len(sources) == 1:
        add_step(session, f"clonevar {name} = {sources[0]}{condition and f' if {condition}'}")
        step, doubt = data.columns[name].step, session.doubt_here(_AS_FACTOR)
        data.columns[name] = TracedColumn(step, doubt, is_stand_in=True)
        return
    if condition or not sources:
        raise UnfollowedError(FORM_UNREAD)
    crosses = tuple((source, data.columns[source]) for source in sources)
    data.columns.pop(name, None)
    data.columns[name] = TracedColumn(None, session.doubt_here(_AS_GROUPS), crosses=crosses)


def encode(session: StataSession, command: DoCommand) -> None:
    source, condition = split_condition(command.main)
    name = command.option("g:enerate")
    if not name or not command.has_only("g:enerate l:abel"):
        raise UnfollowedError(OPTIONS_UNREAD)
    if command.option("l:abel") or name in session.value_labels:
        raise UnfollowedError("It takes its codes from a value label, which is not read.")
    columns = session.columns(source)
    if len(columns) != 1 or session.data.columns[columns[0]].is_number:
        raise UnfollowedError("It takes one column of text.")
    number_groups(session, name, source, condition)
