"""Stata text with each column's whole name, as it was meant at that line.

A plan holds only some of a do-file's steps, so an abbreviation, a wildcard or a range could mean
other columns there.
"""

import math
import re

from dpplan.importing.dataset import TracedStep
from dpplan.importing.doubts import Doubt, StataWouldStopError, UnfollowedError
from dpplan.importing.session import StataSession

_IN_EXPRESSION = re.compile(
    r"""`"(?P<compound>[^"]*)"'|"[^"]*"(?: ?: ?\w+)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\.\w*"""
    r"|(?P<result>\b[rces]\( ?\w+ ?\))|\bscalar\( ?(?P<scalar>\w+) ?\)"
    r"|(?P<name>\w+)(?P<after>\.| ?[(\[])?"
)
_IN_VARLIST = re.compile(
    r"\w+(?:\([^()]*\)\w*)*\.(?=[\w*?~(])|(?P<names>[\w*?~]+(?: ?- ?[\w*?~]+)?)"
)
_AS_FACTOR = re.compile(r"(?<![\w.])[iI](?:bn)?\.\Z")
_ACROSS_ROWS = "It reads other rows, or a row's position."
_RESULT = "{} is known only once Stata has run."


class Speller:
    """Gathers the columns that it meets."""

    def __init__(self, session: StataSession) -> None:
        self._session = session
        self.names: list[str] = []
        self._valued: list[str] = []  # those of which more counts than the groups
        self._sample: list[TracedStep] = []

    @property
    def needs(self) -> list[TracedStep]:
        """The steps behind those columns, once they are known to be beyond doubt."""
        self._session.data.check_known(self._valued)
        return [*self._session.data.steps_of(self.names), *self._sample]

    def columns(self, varlist: str, as_groups: bool = False) -> list[str]:
        found, held = self._session.columns(varlist), self._session.data.columns
        self.names += found
        self._valued += [name for name in found if not (as_groups and held[name].is_stand_in)]
        return found

    def _crossing(self, name: str) -> str:
        """A column of `egen group()` as a#b, if those are as they were."""
        held = self._session.data.columns
        crosses = held[name].crosses
        if crosses and all(held.get(source) == column for source, column in crosses):
            return "#".join(self._crossing(source) for source, _ in crosses)
        return self.columns(name, as_groups=True)[0]

    def groups(self, text: str) -> str:
        """The clusters or the absorbed effects."""
        words = re.sub(r" ?(#+) ?", r"\1", text).split()
        if not all(re.fullmatch(r"(?:i\.)?\w+(?:#(?:i\.)?\w+)*", word) for word in words):
            return self.terms(text).strip()
        return re.sub(
            r"\w+\b(?!\.)",
            lambda name: self._crossing(self._session.columns(name[0])[0]),
            " ".join(words),
        )

    def _scalar(self, name: str) -> str | None:
        held = self._session.scalars.get(name, self._session.scalar_doubt)
        if isinstance(held, Doubt):
            raise UnfollowedError(held)
        if held is None:
            return None
        return f"({held!r})" if math.isfinite(held) else "."

    def _name(self, name: str) -> str:
        """A column, even an abbreviated one, hides a scalar of the same name."""
        if name in ("_n", "_N"):
            raise UnfollowedError(_ACROSS_ROWS)
        if name == "_pi":
            return repr(math.pi)
        if name in self._session.scalars and not self._session.data.candidates(name):
            return str(self._scalar(name))
        try:
            return self.columns(name)[0]
        except StataWouldStopError:
            if (number := self._scalar(name)) is None:
                raise
            return number

    def _in_expression(self, match: re.Match[str]) -> str:
        name, after = match["name"], (match["after"] or "").strip()
        if match["result"]:
            if match[0].replace(" ", "") == "e(sample)" and (step := self._session.data.sample):
                self._sample.append(step)
                return step.creates
            raise UnfollowedError(_RESULT.format(match[0]))
        if match["scalar"]:
            if (number := self._scalar(match["scalar"])) is None:
                raise UnfollowedError(f'This file doesn\'t set the scalar "{match["scalar"]}".')
            return number
        if after == "[":
            is_result = name in ("_b", "_se", "_coef")
            raise UnfollowedError(_RESULT.format(f"{name}[]") if is_result else _ACROSS_ROWS)
        if after == ".":
            raise UnfollowedError(f"{name}. is a lag, a lead or another operator.")
        if name and not after:
            return self._name(name)
        return match[0] if match["compound"] is None else f'"{match["compound"]}"'

    def expression(self, text: str) -> str:
        return _IN_EXPRESSION.sub(self._in_expression, text)

    def terms(self, text: str) -> str:
        """A varlist that may have factor operators."""

        def spell(match: re.Match[str]) -> str:
            if not match["names"]:
                return match[0]
            before, after = text[: match.start()].rstrip(), text[match.end() :].lstrip()
            is_operand = before.endswith((".", "#")) or after.startswith("#")
            is_bare = is_operand and not before.endswith(".") and ".(" not in text
            is_factor = is_bare or bool(_AS_FACTOR.search(before[-5:]))
            found = self.columns(match["names"], as_groups=is_factor)
            return f"({' '.join(found)})" if len(found) > 1 and is_operand else " ".join(found)

        return _IN_VARLIST.sub(spell, text)
