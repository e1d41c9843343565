"""Which data `use`, `save`, `preserve` and `restore` put in memory. No file is opened."""

import posixpath
import re

from dpplan.data.formula.stata.brackets import outside_brackets
from dpplan.data.steps.lines import NAME
from dpplan.importing.changes import add_step, choose_columns, rename_columns
from dpplan.importing.dataset import Dataset
from dpplan.importing.doubts import Doubt, UnfollowedError
from dpplan.importing.macros import GAP, Macros, unquoted, words_in
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import StataSession, dataset_of
from dpplan.importing.statements import Statement

LOADING = ("use", "sysuse", "webuse", "import", "insheet")
_LOADING_OPTIONS = (
    "clear nol:abel delim:iters delim:iter varn:ames case enc:oding first:row sh:eet n:ames c:omma "
    "t:ab d:ouble asdouble asfloat bindq:uotes stripq:uotes"
)
_ENDING = re.compile(r"\.(?:dta|csv|txt|tsv|tab|xlsx?|sav|sas7bdat|parquet|gz|zip)\Z")


def stem_of(path: str) -> str:
    """A file's name without its folder and its format."""
    name = re.split(r"[/\\]", path.lower())[-1]
    return _ENDING.sub("", _ENDING.sub("", name))


def _parts(command: DoCommand) -> tuple[str, str, str]:
    """The columns, the file, and any `if` or `in`."""
    text = command.main.partition(" ")[2] if command.word == "import" else command.main
    ends = [*outside_brackets(r"(?<!\S)(?:using|if|in)\b(?![./\\])", text)]
    clauses = {"": text[: ends[0].start()] if ends else text}
    for end, after in zip(ends, [*ends[1:], None], strict=False):
        clauses[end[0]] = text[end.end() : after.start() if after else None].strip()
    rows = " ".join(f"{word} {clauses[word]}" for word in ("if", "in") if word in clauses)
    if "using" in clauses:
        return clauses[""].strip(), unquoted(clauses["using"]), rows
    return "", unquoted(clauses[""]), rows


class DataFiles:
    """The user's table is the first file used or, with `only_stem`, the first of that name."""

    def __init__(self, session: StataSession, macros: Macros, only_stem: str | None) -> None:
        self._session, self._macros, self._only_stem = session, macros, only_stem
        self._saved: dict[str, Dataset] = {}
        self._preserved: tuple[Dataset, Doubt | None] | None = None
        self._folder = self._current = ""
        self._table: str | None = None
        self.taken_for_table: tuple[str, Statement] | None = None  # the stem, and its first use
        self._stems: list[str] = []  # of the files loaded and saved, in order

    def _key(self, path: str) -> str:
        path = self._macros.identified(path).lower().replace("\\", "/")
        is_whole = re.match(r"[/~]|\w+:|__\d", path) or GAP.match(path)
        return posixpath.normpath(path if is_whole else posixpath.join(self._folder, path))

    def change_folder(self, command: DoCommand) -> None:
        if command.rest:
            self._folder = self._key(unquoted(command.rest))

    def _is_table(self, stem: str) -> bool:
        if self._table is not None:
            return False
        if self._only_stem is not None:
            return stem == self._only_stem
        return not self._session.has_used_data

    def _meet(self, path: str, is_loaded: bool) -> None:
        if not self._stems and self._session.has_used_data and is_loaded:
            self._stems.append("")  # the data that were in memory from the start
        if self._stems or is_loaded:
            self._stems.append(stem_of(path))

    def meets_later(self, stem: str) -> bool:
        """Whether a file of this name is loaded or saved, after some other was loaded."""
        return stem in self._stems and self._stems[0] != stem

    def _opened(self, command: DoCommand, path: str) -> Dataset:
        session, key = self._session, self._key(path).removesuffix(".dta")
        is_temporary = re.fullmatch(r"__\d+", key)
        if not is_temporary:
            self._meet(path, is_loaded=True)
        self._current = key
        key += command.option("sh:eet") or ""
        is_named = self._only_stem is not None or key not in self._saved
        if not is_temporary and is_named and self._is_table(stem_of(path)):
            self._table = key
            self._saved.pop(key, None)
            self.taken_for_table = stem_of(path), session.statement
        if key in self._saved:
            return self._saved[key].copy()
        if key != self._table:
            session.data = Dataset({})  # so that this line, and no earlier one, is named
            raise UnfollowedError(f"It loads other data than your table. {self._which_is_table()}")
        return dataset_of(session.table)

    def _which_is_table(self) -> str:
        if self._only_stem is None:
            return "If this file is your table, give the table its name."
        return f'Your table is "{self._only_stem[:60]}". Models are planned once a use loads it.'

    def load(self, command: DoCommand) -> None:
        session = self._session
        varlist, path, rows = _parts(command)
        session.data = self._opened(command, path)
        if session.unsure:
            raise UnfollowedError(session.unsure)
        self._macros.check_known(f"{varlist} {rows} {' '.join(command.options)}")
        if not command.has_only(_LOADING_OPTIONS) or (varlist and command.word != "use"):
            raise UnfollowedError("Its options may choose other rows or names than your table's.")
        is_text = command.word == "insheet" or command.rest.startswith("delim")
        case = command.option("case")
        if (is_text and case is None) or (case or "").startswith("l"):
            names = [name for name in session.data.columns if re.fullmatch(NAME, name)]
            rename_columns(session, [(name, name.lower()) for name in names])
        if rows:
            add_step(session, f"keep {rows}")
        if varlist:
            choose_columns(session, varlist, keeps=True)

    def _as_held(self) -> Dataset:
        held = self._session.data.copy()
        held.doubt = held.doubt or self._session.unsure
        return held

    def save(self, command: DoCommand) -> None:
        if path := unquoted(command.main):
            self._current = self._key(path).removesuffix(".dta")
            self._meet(path, is_loaded=False)
        self._saved[self._current] = self._as_held()

    def may_overwrite(self, command: DoCommand) -> None:
        """For a command that writes the file that it names last."""
        path = unquoted("".join(words_in(command.main.partition(" if ")[0])[-1:]))
        self._meet(path, is_loaded=False)
        if (key := self._key(path).removesuffix(".dta")) in (self._table, *self._saved):
            doubt = self._session.doubt_here("It writes over a file that is loaded again.")
            self._saved[key] = Dataset({}, doubt=doubt)

    def preserve(self, command: DoCommand) -> None:
        session = self._session
        if self._preserved and self._preserved[1] is None:
            raise UnfollowedError("The data are preserved already.")
        self._preserved = session.data.copy(), session.unsure

    def restore(self, command: DoCommand) -> None:
        """Where both lines stand in one block that may not run, the data are as before it."""
        session = self._session
        if self._preserved is None:
            if not command.is_captured:
                raise UnfollowedError("Nothing was preserved.")
            return
        held, unsure = self._preserved
        if command.option("not") is None:
            session.data = held.copy()
            if unsure != session.unsure:
                session.data.doubt = held.doubt or session.unsure or unsure
        if unsure != session.unsure:
            held.doubt = held.doubt or session.unsure or unsure
            self._preserved = held, held.doubt
        elif command.option("pres:erve") is None:
            self._preserved = None
