"""The visitor's regression, whose other settings follow its model and its table."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dpplan.data.formula.design import Design
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import listing
from dpplan.regression.mechanisms.base import MECHANISMS
from dpplan.regression.mechanisms.registry import label_of
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.presets import changes_for_table
from dpplan.support.errors import InputError
from dpplan.ui.regression.runner import table_runner
from dpplan.ui.shared.draft import Changes, Draft
from dpplan.ui.shared.tab import current_tab
from dpplan.ui.shared.uploads import find_upload, hosted_file
from dpplan.workspace.terms import Terms, TermSetting, changes_for, references_among, settings_in

SCENARIO, OWN_TABLE, HOSTED_TABLE = "scenario", "own table", "hosted table"
SET_ASIDE, NEW_MECHANISM = "set aside", "new mechanism"
_TYPED_MODEL = "typed model"
_MECHANISMS = "mechanism that waits, and its stand-in"


def source_of(data: Mapping[str, Any] | None) -> str:
    if data is None:
        return SCENARIO
    if (hosted := hosted_file()) and data.get("fingerprint") == hosted.fingerprint:
        return HOSTED_TABLE
    return str(data.get("example", OWN_TABLE))


def design_of(data: Mapping[str, Any]) -> Design:
    runner = table_runner(data)
    return runner.simulator.design(runner.plan)


def _fitting(data: Mapping[str, Any], waiting: Mapping[str, str] = {}) -> Terms | None:
    """The terms under the reference levels that fit, of its own and of those `waiting`.

    None if there is no such model, or its file is not here.
    """
    source = TableSource(file=data.get("file"), fingerprint=data.get("fingerprint"))
    if "example" not in data and find_upload(source) is None:
        return None
    wanted = {**waiting, **data.get("references", {})}
    with suppress(InputError):
        return Terms.of_design(design_of({**data, "references": wanted}), wanted)
    with suppress(InputError):
        levels = design_of({**data, "references": {}}).levels
        kept = {name: level for name, level in wanted.items() if level in levels.get(name, ())}
        return Terms.of_design(design_of({**data, "references": kept}), kept)
    return None


def _terms_of(plan: RegressionPlan, waiting: Mapping[str, str] = {}) -> Terms | None:
    if plan.scenario is not None:
        return Terms.of_scenario(plan.scenario)
    return _fitting(plan.to_dict()["data"], waiting)


class RegressionDraft(Draft[RegressionPlan]):
    def __init__(self) -> None:
        super().__init__(RegressionPlan())

    @property
    def source(self) -> str:
        return source_of(self.get("data"))

    @property
    def table(self) -> dict[str, Any]:
        """The [data] section, without any refused value. Empty for the scenario."""
        data: dict[str, Any] = self.last_valid.to_dict().get("data", {})
        return data

    @property
    def typed_model(self) -> dict[str, str]:
        """A formula, filter or steps that can't be fitted. The plan keeps the last that could."""
        return dict(self.note(f"{_TYPED_MODEL} of {self.source}", {}))

    def state_model(self, **typed: str) -> None:
        self.remember(f"{_TYPED_MODEL} of {self.source}", self.typed_model | typed)
        self._follow_model(self.last_valid)

    def change(self, changes: Changes) -> None:
        old = self.last_valid
        super().change(changes)
        if (old.scenario, old.data) != (self.last_valid.scenario, self.last_valid.data):
            self._follow_model(old)

    def plan_aside(self, source: str) -> dict[str, Any] | None:
        """The settings that the visitor had when they left this source."""
        aside: dict[str, Any] | None = self.note(f"plan on {source}")
        return aside

    def switch_source(self, fresh: Changes, resume: bool = True) -> None:
        """A look at the scenario or an example loses nothing: each source keeps its settings."""
        self.remember(f"plan on {self.source}", {k: self.get(k) for k in changes_for_table({})})
        source = source_of(fresh.get("data"))
        aside = self.plan_aside(source) if resume else None
        for name in ("plan on", *(() if resume else (f"{_TYPED_MODEL} of", f"{SET_ASIDE} of"))):
            self.remember(f"{name} {source}", None)
        super().change({**fresh, **(aside or {})})
        self._follow_estimator()

    def _follow_estimator(self) -> None:
        """A mechanism that can't fit the model waits aside, until there is one that it can."""
        if self.last_valid.server is not None:  # the verdict says if it doesn't take the model
            return
        plan, now = self.last_valid, self.last_valid.privacy.mechanism
        waiting, stand_in = self.note(_MECHANISMS, (None, None))
        waiting = waiting if stand_in == now and waiting in MECHANISMS else None
        if waiting and plan.estimator in MECHANISMS[waiting].can_fit:
            new, words = waiting, f"The mechanism is {label_of(waiting)} again."
            self.remember(_MECHANISMS, None)
        elif plan.estimator not in plan.privacy.can_fit:
            new = plan.default_mechanism
            words = (
                f"The mechanism is now {label_of(new)}, since {plan.privacy.label} can't fit "
                f"{plan.estimator.label}."
            )
            self.remember(_MECHANISMS, [waiting or now, new])
        else:
            return
        super().change({"privacy.mechanism": new})
        current_tab().news[NEW_MECHANISM] = words

    def _follow_model(self, old: RegressionPlan) -> None:
        data = self.table
        if (typed := self.typed_model) and (_fitting(data | typed) or not _fitting(data)):
            self.remember(f"{_TYPED_MODEL} of {self.source}", None)
            super().change({("data", key): text for key, text in typed.items()})
        self._follow_estimator()
        note = f"{SET_ASIDE} of {self.source}"
        waiting = [TermSetting(*each) for each in self.note(note, ())]
        if (terms := _terms_of(self.last_valid, references_among(waiting))) is None:
            return
        earlier = _terms_of(old) if old.effects else None
        own = list(settings_in(self.values, earlier.meanings if earlier else {}))
        replaced = references_among(own).keys()
        waiting = [s for s in waiting if not (references_among([s]).keys() & replaced)]
        super().change(changes_for(terms.that_fit(waiting + own)))
        if self.get("solve.term") is None and old.solve and old.solve.asks_one_terms_effect:
            super().change({"solve": None})  # without its term it has no answer, and no report
        self.remember(note, [list(s) for s in waiting + own if not terms.has_room_for(s)] or None)
        takes_bounds = self.last_valid.privacy.takes_bounds
        in_use = [each for each in own if takes_bounds or each.what != "limits of"]
        if left := [each.words for each in in_use if not terms.has_room_for(each)]:
            current_tab().news[SET_ASIDE] = (
                f"Set aside until the model has room for {'them' if left[1:] else 'it'} again: "
                f"{listing(left, 8)}."
            )
