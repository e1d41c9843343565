"""Walks a do-file's blocks, loops and branches.

Where it can't be told whether or how often some lines run, they are walked while the session is
`unsure`. None is then followed, and each marks what it may have changed.
"""

import re
from collections.abc import Callable, Sequence

from dpplan.importing.blocks import Block, Foreign, Piece
from dpplan.importing.commands import CommandFollower
from dpplan.importing.doubts import Doubt, UnfollowedError
from dpplan.importing.headings import loop_values, split_branch
from dpplan.importing.limits import MAX_NESTING, MAX_PASSES, check_commands, check_limit
from dpplan.importing.macros import GAP
from dpplan.importing.prefixes import DoCommand, read_command
from dpplan.importing.session import StataSession
from dpplan.importing.statements import Statement

# Whether a branch of the `if` just walked was taken, or why that isn't known.
Taken = bool | Doubt


class _Exit(Exception):
    pass


class _Continue(Exception):
    def __init__(self, breaks: bool) -> None:
        self.breaks = breaks


class DoFileWalker:
    def __init__(self, session: StataSession, follower: CommandFollower) -> None:
        self._session, self._follower, self._macros = session, follower, follower.macros
        self._unresolved: Doubt | None = None  # the block round the line in hand
        self._skipping: Doubt | None = None  # a `continue` that may have run
        self._may_have_broken = False
        self._failed: Doubt | None = None  # a line that may have ended its `capture` block
        self._captures = self._loops = self._branches = 0
        self._passes = 1  # of all the loops round the line in hand

    def walk(self, pieces: Sequence[Piece]) -> None:
        try:
            self._walk(pieces)
        except _Exit:
            self._session.pass_over("It ends the do-file, so no later line is read.")

    def _take_up(self, statement: Statement) -> None:
        session = self._session
        session.allowance.command()
        session.statement = statement
        session.unsure = self._macros.unsure = self._unresolved or self._skipping or self._failed

    def _walk(self, pieces: Sequence[Piece]) -> None:
        taken: Taken | None = None
        for piece in pieces:
            self._take_up(statement := piece if isinstance(piece, Statement) else piece.head)
            if isinstance(piece, Foreign):
                self._follower.foreign(piece)
            else:
                text = self._macros.expanded(statement.text)
                self._session.allowance.quotes_in(text)
                taken = self._command(text, piece if isinstance(piece, Block) else None, taken)

    def _command(self, text: str, block: Block | None, taken: Taken | None) -> Taken | None:
        command = read_command(text)
        if command.word in ("if", "else"):
            return self._branch(command, block, taken if command.word == "else" else False)
        if block and command.is_captured:
            self._captured(lambda: self._block(command, block))
        elif block:
            self._block(command, block)
        elif command.word in ("exit", "continue"):
            self._leave(command)
        elif command.text and not command.text.startswith("*"):
            self._plain(command, text)
        return None

    def _plain(self, command: DoCommand, text: str) -> None:
        session = self._session
        session.is_captured = command.is_captured or self._captures > 0
        if command.is_captured:
            session.scalars["_rc"] = session.doubt_here("Whether it succeeds is not worked out.")
        failure = self._follower.follow(command, text)
        if failure and self._captures and not command.is_captured:
            self._failed = self._failed or failure

    def _leave(self, command: DoCommand) -> None:
        """After an `exit` that may have run, the later lines do the same if they run at all."""
        unsure, breaks = self._session.unsure, "break" in command.rest
        if command.word == "exit" and not unsure and not self._captures:
            raise _Exit
        if command.word == "exit":
            if self._captures:
                self._failed = self._failed or self._session.pass_over("It may end its block.")
        elif self._loops and not unsure:
            raise _Continue(breaks)
        elif self._loops:
            self._skipping, self._may_have_broken = unsure, self._may_have_broken or breaks

    def _captured(self, walk: Callable[[], None]) -> None:
        failed, doubt = self._failed, self._session.doubt_here("Whether it fails is not known.")
        self._captures += 1
        try:
            walk()
        finally:
            self._captures, self._failed = self._captures - 1, failed
            self._session.scalars["_rc"] = doubt

    def _unsurely(self, doubt: Doubt, walk: Callable[[], object]) -> None:
        outer, self._unresolved = self._unresolved, self._unresolved or doubt
        self._take_up(self._session.statement)
        walk()
        self._unresolved = outer

    def _doubt(self, what: str, error: UnfollowedError) -> Doubt:
        cause = f"{error.earlier.dependence}." if error.earlier else self._macros.shown(str(error))
        return self._session.pass_over(f"{what} {cause}")

    def _holds(self, condition: str) -> bool:
        if isinstance(value := self._follower.definitions.value(condition), str):
            raise UnfollowedError("Its condition is text.")
        return bool(value)

    def _branch(self, command: DoCommand, block: Block | None, taken: Taken | None) -> Taken:
        if taken is True:
            return True
        if taken is None:
            taken = self._session.pass_over("No if stands before it.")
        condition, inline = split_branch(command)
        holds: Taken
        try:
            holds = self._holds(condition)
        except UnfollowedError as error:
            holds = self._doubt("Whether its lines run can't be told.", error)

        def walk() -> None:
            self._branches += 1
            check_limit(self._branches, 2 * MAX_NESTING, "branches within each other")
            try:
                self._command(inline, block, None)
            finally:
                self._branches -= 1

        if holds is False:
            return taken
        if doubt := next((each for each in (taken, holds) if isinstance(each, Doubt)), None):
            self._unsurely(doubt, walk)
            return True if holds is True else doubt
        walk()
        return True

    def _block(self, command: DoCommand, block: Block) -> None:
        if command.word in ("foreach", "forvalues", "while"):
            outer = self._skipping, self._may_have_broken, self._passes
            self._loops, self._may_have_broken = self._loops + 1, False
            (self._while if command.word == "while" else self._for)(command, block)
            self._loops -= 1
            self._skipping, self._may_have_broken, self._passes = outer
        elif not command.text:
            self._walk(block.body)
        else:
            doubt = self._session.pass_over("This kind of block is not followed.")
            self._follower.may_do_anything(doubt, "$`" if command.word == "mata" else "")
            if command.word != "mata":
                self._unsurely(doubt, lambda: self._walk(block.body))

    def _pass(self, block: Block) -> bool:
        """Walks a loop's body once, and tells whether the loop goes on."""
        self._session.allowance.command()
        skipping = self._skipping
        try:
            self._walk(block.body)
        except _Continue as leaving:
            return not leaving.breaks
        if not self._may_have_broken:
            self._skipping = skipping
        return True

    def _unknown_passes(self, block: Block, doubt: Doubt) -> None:
        """A later pass may read a macro that an earlier one set, so walk until no more are lost."""
        estimations, values = self._follower.estimations, self._macros
        was_recording, known = estimations.is_recording, -1
        while known != (known := sum(not GAP.search(each) for each in values.values.values())):
            self._unsurely(doubt, lambda: self._walk(block.body))
            estimations.is_recording = False
        estimations.is_recording = was_recording

    def _for(self, command: DoCommand, block: Block) -> None:
        name = "`" + re.split(r"[\s=]", command.rest)[0]
        try:
            values = loop_values(command, self._session, self._macros)
        except UnfollowedError as error:
            doubt = self._doubt("What it loops over can't be told.", error)
            self._macros.forget(name, doubt)
            self._unknown_passes(block, doubt)
            return
        check_limit(len(values), MAX_PASSES, "passes in one loop")
        self._passes *= len(values)
        check_commands(self._passes * (len(block.body) + 1))
        for value in values:
            self._macros.values[name] = value
            if not self._pass(block):
                break
        self._macros.values[name] = ""

    def _while(self, command: DoCommand, block: Block) -> None:
        for passes in range(1, MAX_PASSES + 2):
            try:
                if not self._holds(command.rest):
                    return
                if self._session.unsure:
                    raise UnfollowedError(self._session.unsure)
            except UnfollowedError as error:
                self._unknown_passes(block, self._doubt("When it ends can't be told.", error))
                return
            check_limit(passes, MAX_PASSES, "passes in one loop")
            if not self._pass(block):
                return
            self._take_up(block.head)
            command = read_command(self._macros.expanded(block.head.text))
            if command.word != "while":  # a branch stands before it on its line
                command = read_command("while" + command.rest.partition("while")[2])
