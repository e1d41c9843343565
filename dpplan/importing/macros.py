"""Stata's macros ([U] 18.3). What a macro holds may be unknown, in whole or in part."""

import re
from collections.abc import Callable
from typing import NamedTuple

from dpplan.importing.doubts import Doubt, UnfollowedError
from dpplan.importing.limits import MAX_NESTING, Allowance, check_limit
from dpplan.importing.statements import compound_end

# Unknown text is one character of Unicode's private planes, so it passes through other macros.
_FIRST_GAP, _LAST_GAP = 0xF0000, 0x10FFFF
GAPS = f"{chr(_FIRST_GAP)}-{chr(_LAST_GAP)}"
GAP = re.compile(f"[{GAPS}]")
# After a backslash, a sign is kept for when the macro is used.
_DELAYED = {"\\$": "\ufdd0", "\\`": "\ufdd1"}
_LOCAL_MARK = re.compile(r"""(`"|"'|`|')""")
_GLOBAL = re.compile(rf"\$(?:\{{([^${{}}]*)\}}|([^\W\d][\w{GAPS}]*|[{GAPS}][\w{GAPS}]*))")
_COUNTER = re.compile(r"(\+\+|--)(\w+)|(\w+)(\+\+|--)")
_WORD = re.compile(r'`"|"[^"]*"?|[^\s"]+')


class _Gap(NamedTuple):
    spelling: str
    cause: str | Doubt
    identity: str  # the same wherever the text is surely the same


def unquoted(text: str) -> str:
    text = text.strip()
    if text.startswith('`"') and text.endswith("\"'"):
        return text[2:-2]
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def words_in(text: str) -> list[str]:
    """Quotes bind words together, and stay on."""
    words, at = [], 0
    while match := _WORD.search(text, at):
        at = compound_end(text, match.start()) if match[0] == '`"' else match.end()
        words.append(text[match.start() : at])
    return words


class Macros:
    """A name starts with $ for a global, and with ` for a local."""

    def __init__(self, allowance: Allowance, worked_out: Callable[[str], str]) -> None:
        """`worked_out` gives what `=expression' or `:function' stands for."""
        self._allowance, self._worked_out = allowance, worked_out
        self.values: dict[str, str] = {}
        self.unseen_setter: dict[str, Doubt] = {}  # by sign: a line that may have set any macro
        self.unsure: Doubt | None = None  # while it isn't known whether the line in hand runs
        self._gaps: dict[str, _Gap] = {}
        self._shared: dict[tuple[str, str | Doubt], str] = {}

    def gap(self, spelling: str, cause: str | Doubt, identity: str = "") -> str:
        sign = chr(_FIRST_GAP + len(self._gaps))
        check_limit(len(self._gaps), _LAST_GAP - _FIRST_GAP, "macros whose values aren't known")
        self._gaps[sign] = _Gap(spelling, cause, identity or sign)
        return sign

    def _shared_gap(self, spelling: str, cause: str | Doubt) -> str:
        if (spelling, cause) not in self._shared:
            self._shared[spelling, cause] = self.gap(spelling, cause)
        return self._shared[spelling, cause]

    def shown(self, text: str) -> str:
        return GAP.sub(lambda match: self._gaps[match[0]].spelling, text)

    def identified(self, text: str) -> str:
        """Equal for two texts only if they are surely the same."""
        return GAP.sub(lambda match: self._gaps[match[0]].identity, text)

    def check_known(self, text: str) -> None:
        if found := GAP.search(text):
            raise UnfollowedError(self._gaps[found[0]].cause)

    def blamed_on(self, text: str, doubt: Doubt) -> str:
        """The same text, with this line as the cause of each gap that has no line yet."""

        def blame(match: re.Match[str]) -> str:
            spelling, cause, identity = self._gaps[match[0]]
            return match[0] if isinstance(cause, Doubt) else self.gap(spelling, doubt, identity)

        return GAP.sub(blame, text)

    def _spelling(self, name: str) -> str:
        return self.shown(f"{name}'" if name[0] == "`" else name)

    def forget(self, name: str, doubt: Doubt) -> None:
        """A name that is itself unknown may be that of any macro of its kind."""
        if name[1:] and not GAP.search(name):
            self.values[name] = self.gap(self._spelling(name), doubt)
            return
        self.unseen_setter[name[0]] = doubt
        start = GAP.split(name)[0]
        self.values = {key: text for key, text in self.values.items() if not key.startswith(start)}

    def value(self, name: str) -> str:
        self._allowance.macro_use()
        if name in self.values:
            return self.values[name]
        spelling = self._spelling(name)
        if found := GAP.search(name):
            return self.gap(spelling, self._gaps[found[0]].cause)
        if doubt := self.unseen_setter.get(name[0]):
            return self._shared_gap(spelling, doubt)
        if name[0] == "$" or name[1:].isdecimal():
            return self._shared_gap(spelling, f"This file doesn't set {spelling}. Set it there.")
        return ""

    def count(self, name: str, sign: str) -> None:
        """As `++i'."""
        held = self.value(name).strip()
        if self.unsure:
            self.forget(name, self.unsure)
        elif not GAP.search(held):
            self.values[name] = self._inline(f"={held or 0} {sign[0]} 1", 0)

    def _inline(self, text: str, depth: int) -> str:
        """What stands between ` and '."""
        text = self._with_globals(text, depth).strip()
        if counter := _COUNTER.fullmatch(text):
            name = f"`{counter[2] or counter[3]}"
            before = self.value(name)
            self.count(name, counter[1] or counter[4])
            return self.value(name) if counter[1] else before
        if re.fullmatch(rf"[\w{GAPS}]*", text):
            return self._expanded(self.value(f"`{text}"), depth + 1) if text else ""
        self._allowance.command()
        try:
            return self._worked_out(text)
        except UnfollowedError as error:
            return self.gap(self.shown(f"`{text}'"), error.earlier or str(error))

    def _with_locals(self, text: str, depth: int) -> str:
        """The innermost first."""
        levels: list[list[str]] = [[]]
        length = 0
        for piece in _LOCAL_MARK.split(text):
            if piece == "`":
                levels.append([])
                continue
            if len(levels) > 1 and piece in ("'", "\"'"):
                inside = "".join(levels[-1])
                if piece == "'" or inside.count('`"') <= inside.count("\"'"):
                    levels.pop()
                    piece = self._inline(inside + piece[:-1], depth)
                    length -= len(inside)
            length += len(piece)
            self._allowance.within_one_command(length)
            levels[-1].append(piece)
        return "`".join(map("".join, levels))

    def _with_globals(self, text: str, depth: int) -> str:
        length = len(text)

        def fill(match: re.Match[str]) -> str:
            nonlocal length
            held = self._expanded(self.value(f"${match[2] or match[1].strip()}"), depth + 1)
            length += len(held) - len(match[0])
            self._allowance.within_one_command(length)
            return held

        for _ in range(MAX_NESTING):  # as in ${list$i}
            text, filled = _GLOBAL.subn(fill, text)
            if not filled:
                break
        return text

    def _expanded(self, text: str, depth: int) -> str:
        check_limit(depth, MAX_NESTING, "macros within each other")
        self._allowance.text(len(text))
        text = self._with_locals(text, depth) if "`" in text else text
        return self._with_globals(text, depth) if "$" in text else text

    def expanded(self, text: str) -> str:
        if not re.match(r"(?:gl|loc)\w*\s", text):  # elsewhere a backslash parts folders
            return self._expanded(text, 0)
        for escape, stand_in in _DELAYED.items():
            text = text.replace(escape, stand_in)
        text = self._expanded(text, 0)
        for escape, stand_in in _DELAYED.items():
            text = text.replace(stand_in, escape[1])
        return text
