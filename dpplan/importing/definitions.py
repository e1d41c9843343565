"""The commands that set macros and scalars."""

import re

from dpplan.data.steps.lines import split_condition
from dpplan.importing.constants import Constant, as_macro, constant
from dpplan.importing.doubts import Doubt, UnfollowedError
from dpplan.importing.known_commands import SETTING_LOCALS
from dpplan.importing.limits import MAX_PASSES, check_limit
from dpplan.importing.macros import GAP, GAPS, Macros, unquoted, words_in
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import StataSession
from dpplan.importing.shorthands import levels_in_table
from dpplan.importing.spelling import Speller
from dpplan.support.errors import InputError

DEFINING = ("local", "global", "scalar", "macro", "tempvar", "tempname", "tempfile", "unab")
_DEFINITION = re.compile(rf"([\w{GAPS}]+)\s*([=:]?)(.*)", re.DOTALL)


class Definitions:
    def __init__(self, session: StataSession) -> None:
        self._session = session
        self.macros = Macros(session.allowance, self._worked_out)

    def value(self, expression: str) -> Constant:
        self.macros.check_known(expression)
        speller = Speller(self._session)
        spelt = speller.expression(expression)
        if speller.names:
            raise UnfollowedError(f'It reads "{speller.names[0]}" in the first row.')
        try:
            return constant(spelt)
        except InputError:
            raise UnfollowedError("Its expression is not worked out.") from None

    def _function(self, text: str) -> str:
        self.macros.check_known(text)
        if counted := re.fullmatch(r"word\s+count\b(.*)", text):
            return str(len(words_in(counted[1])))
        if chosen := re.fullmatch(r"word\s+([1-9]\d{0,8})\s+of\b(.*)", text):
            return unquoted("".join(words_in(chosen[2])[int(chosen[1]) - 1 :][:1]))
        if lists := re.fullmatch(r"list\s+(\w+)\s*-\s*(\w+)", text):
            held = [self.macros.value(f"`{name}") for name in lists.groups()]
            self.macros.check_known("".join(held))
            words, unwanted = map(words_in, held)
            if len(set(words)) == len(words):
                return " ".join(word for word in words if word not in set(unwanted))
        raise UnfollowedError(f'The macro function "{text[:40]}" is not worked out.')

    def _worked_out(self, text: str) -> str:
        if text.startswith("="):
            return as_macro(self.value(text[1:]))
        if text.startswith(":"):
            return self._function(text[1:].strip())
        raise UnfollowedError(f"{self.macros.shown(text)[:60]} is known only once Stata has run.")

    def _doubt(self, error: UnfollowedError) -> Doubt:
        own = self._session.pass_over(str(error))
        return error.earlier or own

    def _check_runs(self) -> None:
        if self._session.unsure:
            raise UnfollowedError(self._session.unsure)

    def _macro(self, sign: str, text: str) -> None:
        macros = self.macros
        if counter := re.fullmatch(r"(\+\+|--)\s*(\w+)", text):
            macros.count(sign + counter[2], counter[1])
            return
        parts = _DEFINITION.fullmatch(text)
        name = sign + (parts[1] if parts else "")
        try:
            self._check_runs()
            macros.check_known(name)
            if parts is None or re.match(r"\+\+|--", text[parts.end(1) :]):
                raise UnfollowedError("This form of the command is not followed.")
            value = self._worked_out(parts[2] + parts[3]) if parts[2] else unquoted(parts[3])
        except UnfollowedError as error:
            macros.forget(name, self._doubt(error))
            return
        try:
            macros.check_known(value)
        except UnfollowedError as error:
            value = macros.blamed_on(value, self._session.pass_over(str(error)))
        macros.values[name] = value

    def _scalar(self, text: str) -> None:
        session = self._session
        parts = re.fullmatch(rf"(?:de\w*\s+)?([\w{GAPS}]+)\s*=(.*)", text)
        if parts is None:
            session.pass_over("It leaves the data alone.", outranks=False)
            return
        try:
            self._check_runs()
            self.macros.check_known(parts[1])
            if isinstance(value := self.value(parts[2]), str):
                raise UnfollowedError("A scalar that holds text is not followed.")
            session.scalars[parts[1]] = value
        except UnfollowedError as error:
            doubt = self._doubt(error)
            if GAP.search(parts[1]):
                session.forget_scalars(doubt, GAP.split(parts[1])[0])
            else:
                session.scalars[parts[1]] = doubt

    def _unabbreviate(self, text: str) -> None:
        name, _, varlist = (each.strip() for each in text.partition(":"))
        try:
            self._check_runs()
            self.macros.check_known(text)
            self.macros.values[f"`{name}"] = " ".join(self._session.columns(varlist))
        except UnfollowedError as error:
            self.macros.forget(f"`{name}", self._doubt(error))

    def list_levels(self, command: DoCommand) -> None:
        """`levelsof`, with the levels that the user's table has."""
        name, (column, condition) = command.option("l:ocal"), split_condition(command.main)
        if not name or not command.has_only("l:ocal c:lean"):
            raise UnfollowedError("What it puts in macros is not worked out.")
        self._check_runs()
        self.macros.check_known(command.rest)
        names = self._session.columns(column)
        if len(names) != 1:
            raise UnfollowedError("It takes one column.")
        if not self._session.lists_levels:
            raise UnfollowedError("With its levels written out, the file would be over a limit.")
        self._session.has_listed_levels = True
        self._session.allowance.table_reading()
        levels = levels_in_table(self._session, names[0], condition)
        check_limit(len(levels), MAX_PASSES, "passes in one loop")
        if any(set(level) & set("$`") for level in levels):
            raise UnfollowedError("A value of its column holds $ or `, and so may name a macro.")
        texts = "{}" if command.option("c:lean") is not None else '`"{}"\''
        self.macros.values[f"`{name}"] = " ".join(
            texts.format(level[1:-1]) if level[0] == '"' else as_macro(float(level))
            for level in levels
        )

    def _drop_macros(self, names: list[str]) -> None:
        """`macro drop _all` leaves the locals, whose own names start with _ here."""
        doubt = self._session.pass_over("It drops macros.")
        for name in names:
            sign, name = ("`", name[1:]) if name[0] == "_" and name != "_all" else ("$", name)
            if name == "_all" or not re.fullmatch(r"\w+", name):
                for held in [
                    each for each in self.macros.values if each[0] == sign or name == "_all"
                ]:
                    self.macros.forget(held, doubt)
            elif self._session.unsure:
                self.macros.forget(sign + name, self._session.unsure)
            else:
                self.macros.values[sign + name] = ""

    def follow(self, command: DoCommand) -> None:
        word, rest = command.word, command.rest
        action, _, names = rest.partition(" ")
        if word in ("local", "global"):
            self._macro("`" if word == "local" else "$", rest)
        elif word == "scalar":
            self._scalar(rest)
        elif word == "unab":
            self._unabbreviate(rest)
        elif word != "macro":
            for name in rest.split():
                self.macros.values[f"`{name}"] = self._session.temporary_name()
        elif action.startswith("de"):
            self._macro("$", names.strip())
        elif action == "drop":
            self._drop_macros(names.split())
        elif action.startswith("s"):
            self.forget_numbered(self._session.pass_over("It shifts the numbered macros."))
        else:
            self._session.pass_over("It leaves the data alone.", outranks=False)

    def forget_numbered(self, doubt: Doubt) -> None:
        for name in [each for each in self.macros.values if each[1:].isdecimal()]:
            self.macros.forget(name, doubt)

    def forget_locals_of(self, command: DoCommand, doubt: Doubt, any_word: bool) -> None:
        """Those that a command may have set. With `any_word`, it may take a name anywhere."""
        named = command.option("l:ocal") if command.word in SETTING_LOCALS else None
        named = named or command.option("loc:al") or ""
        if command.word == "syntax":
            self.macros.forget("`", doubt)
        elif command.word == "tokenize":
            self.forget_numbered(doubt)
        elif any_word or command.word in ("gettoken", "args") or command.text[:9] == "file read":
            named = GAP.sub("", command.rest) if any_word else command.rest.partition(":")[0]
        for name in set(re.findall(rf"[\w{GAPS}]+", named)):
            self.macros.forget(f"`{name}", doubt)
            if command.word == "gettoken" and "(global)" in command.rest:
                self.macros.forget(f"${name}", doubt)
