"""The lincom, test, testparm and margins lines after a model, as questions about its terms."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from dpplan.data.formula.commands import first_word, without_prefixes
from dpplan.data.formula.method import Family
from dpplan.data.formula.questions import (
    LinearSum,
    MarginQuestion,
    Mention,
    Piece,
    Question,
    SumQuestion,
    ZeroQuestion,
)
from dpplan.data.formula.stata.brackets import (
    bracketed,
    outside_brackets,
    split_options,
    split_outside,
)
from dpplan.data.formula.stata.names import refuse_macros
from dpplan.data.formula.stata.options import EXPONENTIALS, ONLY_DISPLAY, in_full
from dpplan.data.formula.stata.sums import SumReader, added
from dpplan.data.formula.stata.translation import TermTranslator
from dpplan.data.formula.stata.varlist import Part, Varlist
from dpplan.data.formula.unsupported import refuse
from dpplan.support.errors import InputError

_AVERAGE_EFFECTS = (
    "Only average marginal effects over the model's own rows are supported. Write margins, "
    "dydx(x), or for an effect at stated values in a linear model, lincom."
)
# What margins predicts unless told otherwise.
_PREDICTIONS = {"linear": "xb mu", "logit": "p:r mu", "probit": "p:r mu", "poisson": "n mu"}


def _refuse_option(option: str, reason: str) -> None:
    if in_full(option.partition("(")[0], "l:evel"):
        refuse(option, "Every row has one level. Give level() with the model.")
    if not ONLY_DISPLAY.fullmatch(option):
        refuse(option, reason)


class FollowUpReader:
    def __init__(
        self, columns: Sequence[str], terms: TermTranslator, family: Family, outcome: str
    ) -> None:
        self._columns, self._terms, self._family = columns, terms, family
        # The equation of a logit, probit or Poisson model is named after its outcome.
        name = re.escape(outcome)
        self._equation = re.compile(rf"(?<!\w)\[{name}\] ?|(?<=\[){name}:")
        self.mentioned: list[str] = []
        self.notes: list[str] = []

    def questions(self, lines: Sequence[str]) -> tuple[Question, ...]:
        found: list[Question] = []
        for place, line in enumerate(lines, start=1):
            refuse_macros(line)
            word, line = first_word(line), without_prefixes(line)[0]
            body, options = split_options(line[len(word) :])
            if word.startswith("margin"):
                if "post" in options and place < len(lines):
                    refuse("post", "The lines after it would be about the margins. Put it last.")
                found.append(self._margins(line, body, options))
            elif not body:
                raise InputError(f'Nothing follows "{word}". Name a term, or remove the line.')
            elif word == "lincom":
                found.append(self._lincom(line, body, options))
            elif word == "testparm":
                found.append(self._testparm(line, body, options))
            else:
                found.append(self._test(line, body, options))
        return tuple(found)

    def _piece(self, part: Part, power: int) -> Piece:
        self.mentioned.append(name := part.column)
        if part.role == "level":
            return Piece(name, 0, self._terms.level_of(name, part.level))
        labels = self._terms.labels(name)
        is_text = labels is not None and labels.numbers is None
        return Piece(name, 0 if part.role == "factor" or is_text else power)

    def _mention(self, typed: str) -> Mention:
        # Stata's own tables mark a base level, as in 1b.region.
        name = re.sub(r"(?<![\w.])(\d+)(?:bn|b|o)\.", r"\1.", typed)
        name = re.sub(r"\A_(?:b|coef)\[ ?(.*?) ?\]\Z", r"\1", name)
        if name not in self._columns:  # as xi names its dummies
            name = re.sub(r"\A_I(\w+)_(\d+)\Z", r"\2.\1", name)
            name = re.sub(r"\A_I(\w+?)_?\*\Z", r"i.\1", name)
        if name == "_cons":
            return Mention(typed, (frozenset(),))
        products = Varlist(self._columns).read(name)
        pieces = ([self._piece(*pair) for pair in Counter(each).items()] for each in products)
        return Mention(typed, tuple(map(frozenset, pieces)))

    def _mentions(self, text: str) -> tuple[Mention, ...]:
        text = re.sub(r" ?([-#]+) ?", r"\1", self._equation.sub("", text))
        return tuple(map(self._mention, split_outside(r"\s+", text)))

    def _sum(self, text: str, line: str) -> LinearSum:
        return SumReader(self._equation.sub("", text), line, self._mention).whole()

    def _lincom(self, line: str, body: str, options: Sequence[str]) -> SumQuestion:
        for option in options:
            if in_full(option, "or ir:r ef:orm"):
                self.notes.append(EXPONENTIALS)
            else:
                _refuse_option(option, "This option of lincom is not supported. Remove it.")
        return SumQuestion(body, self._sum(body, line))

    def _test(self, line: str, body: str, options: Sequence[str]) -> ZeroQuestion:
        for option in options:
            _refuse_option(option, "Give all the restrictions in one line, as in test (a=0) (b=1).")
        groups = [body[start + 1 : end - 1] for start, end in bracketed(body)]
        is_grouped = groups and not any(outside_brackets(r"\S", body))
        sums: list[LinearSum] = []
        listed: list[Mention] = []
        for each in groups if is_grouped else [body]:
            if not any(outside_brackets("[-+*/=]", each)) and not each.lstrip().startswith("("):
                listed += self._mentions(each)
                continue
            sides = [self._sum(side, line) for side in re.split("==?", each)]
            sums += [added(left, right, -1) for left, right in pairwise(sides)] or sides
        return ZeroQuestion(line, tuple(sums), tuple(listed))

    def _testparm(self, line: str, body: str, options: Sequence[str]) -> ZeroQuestion:
        for option in options:
            if not in_full(option, "e:qual"):
                _refuse_option(option, "This option of testparm is not supported. Remove it.")
        only_equal = any(in_full(option, "e:qual") for option in options)
        return ZeroQuestion(line, (), self._mentions(body), only_equal)

    def _margins(self, line: str, body: str, options: Sequence[str]) -> MarginQuestion:
        listed = []
        for option in options:
            word, argument = option.partition("(")[0], option.partition("(")[2][:-1].strip()
            is_usual = in_full(word, "pr:edict") and in_full(argument, _PREDICTIONS[self._family])
            if word == "dydx" and option.endswith(")"):
                listed.append(argument)
            elif not is_usual and option not in (
                "post",
                "vce(delta)",
                "noestimcheck",
                "asobserved",
            ):
                _refuse_option(option, _AVERAGE_EFFECTS)
        if body or len(listed) != 1 or not listed[0]:
            refuse(line, _AVERAGE_EFFECTS)
        mentions = () if listed[0] in ("*", "_all") else self._mentions(listed[0])
        for mention in mentions:
            is_product = any(len(each) != 1 for each in mention.products)
            if is_product or "#" in mention.typed:
                refuse(f"dydx({mention.typed})", "Name a column. Its interactions are followed.")
        return MarginQuestion(line, mentions)
