"""The data in Stata's memory at one line: which columns there are, and how each came about."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from dpplan.data.formula.values import quoted
from dpplan.data.steps.lines import NAME
from dpplan.importing.doubts import Doubt, StataWouldStopError, UnfollowedError


@dataclass(frozen=True, eq=False)
class TracedStep:
    """A line of `data.steps`, with the steps whose results it reads."""

    order: int
    line: int
    text: str
    needs: tuple["TracedStep", ...] = field(repr=False)
    creates: str = ""
    removes: str = ""


class TracedColumn(NamedTuple):
    step: TracedStep | None = None  # the last that wrote it
    doubt: Doubt | None = None  # about its values
    exists: bool = True  # if not, it only may. It then has a doubt
    is_pattern: bool = False  # its name has a *, and stands for any number of columns
    is_number: bool = False  # as far as is known
    labels: Literal["", "kept", "moved"] = ""  # the table's. A replace may move values among them
    is_stand_in: bool = False  # its step gives the right groups, and only their codes are in doubt
    crosses: tuple[tuple[str, "TracedColumn"], ...] = ()  # the columns whose groups it numbers


def is_wild(word: str) -> bool:
    return bool(set(word) & set("*?~"))


def _may_overlap(one: str, other: str) -> bool:
    """Whether some name may match both patterns, judged by their starts and ends."""
    if not is_wild(one):
        return fnmatchcase(one, other)
    first, second = (re.split(r"[*?]", each) for each in (one, other))
    starts = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))


def steps_behind(last: Iterable[TracedStep | None], header: Iterable[str]) -> list[tuple[int, str]]:
    """These steps and all that they need, in order, each with its line in the do-file."""
    found = set(waiting := [step for step in last if step])
    while waiting:
        new = set(waiting.pop().needs) - found
        found |= new
        waiting += new
    names, lines = set(header), []
    for step in sorted(found, key=lambda each: each.order):
        if step.creates in names:  # the do-file freed the name, by a line that isn't needed
            lines.append((step.line, f"drop {step.creates}"))
        names.discard(step.removes)
        names.update(filter(None, [step.creates]))
        lines.append((step.line, step.text))
    return lines


@dataclass
class Dataset:
    columns: dict[str, TracedColumn]
    last_filter: TracedStep | None = None  # which needs the one before it
    doubt: Doubt | None = None  # about the rows, or the whole table
    order_doubt: Doubt | None = None  # about the order of the columns
    panel: tuple[str, ...] = ()  # as xtset names it
    panel_doubt: Doubt | None = None
    sample: TracedStep | None = None  # makes a column that is e(sample)

    def copy(self) -> "Dataset":
        return replace(self, columns=dict(self.columns), sample=None)

    def check_known(self, names: Iterable[str] = ()) -> None:
        for doubt in (self.doubt, *(self.columns[name].doubt for name in names)):
            if doubt:
                raise UnfollowedError(doubt)

    def steps_of(self, names: Iterable[str]) -> list[TracedStep]:
        return [step for name in names if (step := self.columns[name].step)]

    def candidates(self, word: str, abbreviates: bool = True) -> list[str]:
        """Every column or pattern that a name or a wildcard may mean."""
        if word in self.columns and self.columns[word].exists:
            return [word]
        pattern = "*" if word == "_all" else word.replace("~", "*")
        if is_wild(pattern):
            return [name for name in self.columns if _may_overlap(name, pattern)]
        return [
            name
            for name, column in self.columns.items()
            if (column.is_pattern and _may_overlap(name, f"{word}*"))
            or (name.startswith(word) if abbreviates else name == word)
        ]

    def _between(self, first: str, last: str, abbreviates: bool) -> list[str]:
        ends = [self.meant(end, abbreviates)[0] for end in (first, last)]
        if self.order_doubt:
            raise UnfollowedError(self.order_doubt)
        start, end = map(list(self.columns).index, ends)
        if start > end:
            raise StataWouldStopError(f'"{ends[1]}" comes before "{ends[0]}" in the table.')
        return list(self.columns)[start : end + 1]

    def meant(self, word: str, abbreviates: bool = True) -> list[str]:
        """The columns that a name, an abbreviation, a wildcard or a range means at this line."""
        self.check_known()
        first, dash, last = word.partition("-")
        if not re.fullmatch(r"[\w*?~]+(?:-[\w*?~]+)?", word):
            raise UnfollowedError(f'"{word[:60]}" is not read as a list of columns.')
        found = (
            self._between(first, last, abbreviates) if dash else self.candidates(word, abbreviates)
        )
        for name in found:
            if (doubt := self.columns[name].doubt) and not self.columns[name].exists:
                raise UnfollowedError(doubt)
            if not re.fullmatch(NAME, name):
                raise UnfollowedError(
                    f'Stata has another name for "{name}". Rename it in the table.'
                )
        if not found:
            raise StataWouldStopError(f'The table has no column "{word}" at this line.')
        if len(found) > 1 and not (dash or word == "_all" or set(word) & set("*?")):
            raise StataWouldStopError(f'"{word}" could be short for {quoted(found)}.')
        if len(found) > 1 and self.order_doubt:
            raise UnfollowedError(self.order_doubt)
        return found

    def check_free(self, name: str, is_captured: bool) -> None:
        """Without `capture`, a file that works shows that a doubtful name was free."""
        self.check_known()
        if name in self.columns and self.columns[name].exists:
            raise StataWouldStopError(f'The table has a column "{name}" already.')
        for key, column in self.columns.items() if is_captured else ():
            if column.doubt and not column.exists and fnmatchcase(name, key):
                raise UnfollowedError(column.doubt)

    def rename(self, old: str, new: str, column: TracedColumn) -> None:
        self.columns.pop(new, None)
        self.columns = {new if name == old else name: each for name, each in self.columns.items()}
        self.columns[new] = column
        self.panel = tuple(new if name == old else name for name in self.panel)

    def reorder(self, names: Sequence[str]) -> None:
        self.columns = {name: self.columns[name] for name in names}

    def may_change(self, word: str, doubt: Doubt, may_remove: bool = False) -> None:
        try:
            names = self.meant(word) if "-" in word else self.candidates(word)
        except UnfollowedError:
            names = list(self.columns)
        for name in names:
            column = self.columns[name]
            exists = column.exists and not may_remove
            self.columns[name] = TracedColumn(
                None, column.doubt or doubt, exists, column.is_pattern
            )

    def may_create(self, name: str, doubt: Doubt, is_sure: bool) -> None:
        """No command creates a column that is there already, so a pattern changes none."""
        if is_wild(name):
            # A later line may use the same pattern, for columns in another place.
            key = re.sub(r"[*?~]+", "*", name)
            while key in self.columns and next(reversed(self.columns)) != key:
                key += "*"
            self.columns.setdefault(key, TracedColumn(None, doubt, False, is_pattern=True))
        elif name not in self.columns:
            self.columns[name] = TracedColumn(None, doubt, is_sure)
        elif is_sure:
            self.columns[name] = TracedColumn(None, doubt)
