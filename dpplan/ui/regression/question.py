"""The inputs that put a question to the solver."""

from typing import Any

import streamlit as st

from dpplan.regression.plan import Goal
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.shared.inputs import number_box, percent_box, select

_UNKNOWNS = {"epsilon": "Smallest ε", "n": "Smallest n", "effect": "Smallest detectable effect"}
_TARGETS = {
    "verdict": "A passing verdict",
    "power": "Power",
    "ess_share": "ESS as a share of n",
    "ci_ratio": "CI ratio",
}
_FOCUS = "All the focus terms"
_OTHER_QUESTION = "other question"


def ask_question(draft: RegressionDraft, terms: list[str], default_term: str) -> None:
    goal = Goal.model_construct(**draft.get("solve", {}))
    for_effect = goal.unknown == "effect"

    def pick_unknown(unknown: str) -> dict[str, Any]:
        """An effect needs another target than ε and n do, so it has a question of its own."""
        asked = draft.get("solve", {})
        if (unknown == "effect") != for_effect:
            own = {"target": "power", "term": goal.term or default_term}
            other = draft.note(_OTHER_QUESTION, {} if for_effect else own)
            draft.remember(_OTHER_QUESTION, asked)
            asked = other if other.get("term") in (None, *terms) else {} if for_effect else own
        return {"solve": asked | {"unknown": unknown}}

    find, target, term, level = st.columns([3, 3, 3, 2])
    with find:
        select("Find", _UNKNOWNS, draft.field("unknown", goal.unknown, pick_unknown))
    with target:
        names = ("verdict", "power") if for_effect else _TARGETS
        targets = {name: _TARGETS[name] for name in names}
        select("Target", targets, draft.bind("solve.target", goal.target))
    with term:
        options = list(dict.fromkeys([*terms, *filter(None, [goal.term])]))
        blank = "" if for_effect and goal.term else _FOCUS
        select("For", options, draft.bind("solve.term"), blank)
    with level:
        if goal.target == "power" or for_effect:
            percent_box("Power", draft.bind("solve.power", goal.power))
        elif goal.target == "ess_share":
            percent_box("ESS share", draft.bind("solve.ess_share", goal.ess_share))
        elif goal.target == "ci_ratio":
            number_box("At most", draft.bind("solve.ci_ratio", goal.ci_ratio), step=0.05)
