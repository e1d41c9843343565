"""Follows one command of a do-file, or passes it over and marks what it may have changed."""

import re
from collections.abc import Callable
from dataclasses import replace

from dpplan.data.formula.dialect import single_spaced
from dpplan.importing import known_commands as known
from dpplan.importing.blocks import PROGRAM, Foreign
from dpplan.importing.changes import CHANGES
from dpplan.importing.definitions import DEFINING, Definitions
from dpplan.importing.doubts import Doubt, StataWouldStopError, UnfollowedError
from dpplan.importing.effects import is_harmless, made_by_options, mark_changes, why_passed_over
from dpplan.importing.estimations import FOLLOW_UPS, Estimations
from dpplan.importing.files import LOADING, DataFiles
from dpplan.importing.macros import GAP
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.programs import OwnPrograms
from dpplan.importing.relabelling import relabel
from dpplan.importing.session import StataSession
from dpplan.importing.shorthands import shorthand_for
from dpplan.support.errors import InputError

LEAVES_DATA_ALONE = "It leaves the data alone."
_SUMMARISES = "Only models are imported. To budget for its figures, add them as summary statistics."
_CHECKING = ("confirm", "assert", "isid", "error")


class CommandFollower:
    def __init__(self, session: StataSession, only_stem: str | None) -> None:
        self._session = session
        self.definitions = Definitions(session)
        self.macros = self.definitions.macros
        self.files = DataFiles(session, self.macros, only_stem)
        self.estimations = Estimations(session, self.macros)
        self._programs = OwnPrograms()

    def _may_set(self, doubt: Doubt, signs: str) -> None:
        """Scalars, results, and the macros with these signs."""
        self._session.forget_scalars(doubt)
        self.estimations.forget_last()
        for sign in signs:
            self.macros.forget(sign, doubt)

    def may_do_anything(self, doubt: Doubt, signs: str = "$`") -> None:
        self._session.data.doubt = self._session.data.doubt or doubt
        self._may_set(doubt, signs)

    def foreign(self, block: Foreign) -> None:
        head = block.head.text
        if program := PROGRAM.match(head):
            self._session.pass_over("A program's lines are not followed.")
            for statement in block.body:
                self._session.allowance.command()
                self._session.allowance.text(len(statement.text))
                self._session.allowance.quotes_in(statement.text)
            self._programs.define(program["name"], block.body)
        elif re.search(r"\binp", head):
            doubt = self._session.pass_over("It types in other data than your table.")
            self.may_do_anything(doubt, signs="")
        else:
            self.may_do_anything(self._session.pass_over("Code in another language is not read."))

    def _call_program(self, command: DoCommand, typed: str) -> Doubt:
        effects = self._programs.effects(command.word)
        changes_data = effects.changes_data or not known.HARMLESS_WRAPPERS.issuperset(
            command.wrappers
        )
        reach = "may change anything" if changes_data else "leaves the data alone"
        doubt = self._session.pass_over(f"It calls a program of your own, which {reach}.")
        (self.may_do_anything if changes_data else self._may_set)(doubt, effects.macro_signs)
        if effects.fits_models:
            reason = "Its models are in a program, whose lines are not followed. Write them out."
            self.estimations.add(command, typed, reason)
        return doubt

    def _passed_over(self, command: DoCommand, reason: str, earlier: Doubt | None = None) -> Doubt:
        session = self._session
        own = session.pass_over(reason)
        doubt, word = earlier or own, command.word
        mark_changes(command, session.data, doubt, not session.is_captured and not session.unsure)
        self.definitions.forget_locals_of(command, doubt, any_word=not known.is_known(word))
        if word in known.RUNNING_CODE or GAP.search(word):
            self.may_do_anything(doubt, "$" if word in ("do", "run") else "$`")
        elif not known.is_known(word):
            self.estimations.forget_last()
        return doubt

    def _harmless(self, command: DoCommand) -> None:
        session, word = self._session, command.word
        action, _, rest = command.main.partition(" ")
        if word in ("eststo", "_eststo") and action not in ("clear", "drop", "dir"):
            self.estimations.name_last(action)
            return
        if word == "estimates" and action.startswith("sto"):
            self.estimations.name_last(rest.strip())
            return
        reason = _SUMMARISES if word in ("summarize", "tabstat") else LEAVES_DATA_ALONE
        session.pass_over(reason, outranks=False)
        if word in ("cd", "chdir"):
            self.files.change_folder(command)
        elif word in ("export", "outsheet", "copy"):
            self.files.may_overwrite(command)
        elif word == "label":
            relabel(session, command)
        elif word == "set" and action.startswith("varab"):
            session.abbreviates = not rest.startswith("off")
        elif word == "estimates" and action.startswith(("res", "use", "esample")):
            self.estimations.forget_last()

    def _follower(self, command: DoCommand) -> Callable[[], None] | None:
        """None for a command that is never followed."""
        word, files, session = command.word, self.files, self._session
        if word in FOLLOW_UPS:
            return lambda: self.estimations.add_follow_up(command)
        if command.wrappers:
            return None
        if word == "levelsof":
            return lambda: self.definitions.list_levels(command)
        on_files = {"preserve": files.preserve, "restore": files.restore}
        on_files |= dict.fromkeys(LOADING, files.load)
        on_files |= dict.fromkeys(("save", "saveold"), files.save)
        if word in on_files:
            return lambda: on_files[word](command)
        if (change := CHANGES.get(word) or shorthand_for(command)) is None:
            return None

        def follow() -> None:
            if session.unsure:
                raise UnfollowedError(session.unsure)
            session.data.check_known()
            self.macros.check_known(command.main if word.endswith("set") else command.rest)
            change(session, command)

        return follow

    def _try(self, command: DoCommand, follow: Callable[[], None]) -> Doubt | None:
        session = self._session
        # These make several steps, and one that fails must leave none of them.
        before = session.data.copy() if shorthand_for(command) else None
        try:
            follow()
        except (UnfollowedError, InputError) as error:
            if before:
                session.data = replace(before, sample=session.data.sample)
            fails = isinstance(error, StataWouldStopError) and command.word not in LOADING
            if fails and session.is_captured:
                return session.pass_over(f"It fails, and so changes nothing. {error}")
            earlier = error.earlier if isinstance(error, UnfollowedError) else None
            return self._passed_over(command, self.macros.shown(str(error)), earlier)
        return None

    def _dispatch(self, command: DoCommand, typed: str) -> Doubt | None:
        session, word = self._session, command.word
        if word in self._programs:
            return self._call_program(command, typed)
        is_stored_model = command.stored_as is not None and not known.is_known(word)
        if known.is_estimator(word) and not command.main:
            session.pass_over("It shows the last model again.")
            return None
        if known.is_estimator(word) or is_stored_model:
            if is_stored_model:
                self._passed_over(command, why_passed_over(command))
            self.estimations.add(command, typed)
            doubt = session.doubt_here("The columns that it makes are not worked out.")
            mark_changes(command, session.data, doubt, is_sure=False)
            return None
        if follow := self._follower(command):
            return self._try(command, follow)
        is_plain = known.HARMLESS_WRAPPERS.issuperset(command.wrappers)
        if is_harmless(command) and is_plain and not made_by_options(command):
            self._harmless(command)
            doubt = session.doubt_here("What it puts in macros is not worked out.")
            self.definitions.forget_locals_of(command, doubt, any_word=False)
            return doubt if word in _CHECKING else None
        try:
            self.macros.check_known(word)
        except UnfollowedError as error:
            return self._passed_over(command, str(error), error.earlier)
        return self._passed_over(command, why_passed_over(command))

    def follow(self, command: DoCommand, typed: str) -> Doubt | None:
        """Gives a doubt if the command may have failed, which would end a `capture` block."""
        if command.word in DEFINING:
            self.definitions.follow(command)
            return None
        command = replace(command, rest=single_spaced(command.rest))
        failure = self._dispatch(command, single_spaced(typed))
        is_posting = command.word in known.POSTING or command.option("post") is not None
        if is_posting or (command.wrappers and not known.is_estimator(command.word)):
            self.estimations.forget_last()
        return failure
