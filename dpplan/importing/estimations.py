"""The estimations of a do-file, each with the steps and the later lines that belong to it."""

import re
from dataclasses import dataclass, field

from dpplan.data.formula.dialect import QUOTED
from dpplan.data.formula.stata.estimators import COMMANDS
from dpplan.data.formula.stata.line import StataLine, read_line
from dpplan.data.formula.stata.options import in_full
from dpplan.data.formula.stata.varlist import Varlist, without_xi
from dpplan.data.formula.syntax import check_length
from dpplan.data.formula.unsupported import ESTIMATORS
from dpplan.data.steps.lines import split_condition
from dpplan.importing.dataset import TracedColumn, TracedStep
from dpplan.importing.doubts import UnfollowedError
from dpplan.importing.known_commands import BY_GROUP
from dpplan.importing.limits import check_limit
from dpplan.importing.macros import Macros
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import StataSession
from dpplan.importing.spelling import Speller
from dpplan.importing.statements import Statement
from dpplan.project.plan import MAX_ITEMS
from dpplan.support.errors import InputError

FOLLOW_UPS = ("lincom", "test", "testparm", "margins")
_MOST_FOLLOW_UPS = 150
_WEIGHTS = re.compile(rf"{QUOTED}|\[ ?(\w+) ?= ?([^\]]*)\]")
_NO_SUCH_MODEL = "dpplan doesn't fit this model. Plan the nearest linear, logit or Poisson one."


@dataclass
class Estimation:
    line: int
    command: str
    name: str = ""  # that it is stored under
    summary: str = ""  # its command and first columns
    not_planned: str = ""
    model: str = ""  # with any xtset line
    needs: list[TracedStep] = field(default_factory=list)
    follow_ups: dict[str, Statement] = field(default_factory=dict)  # by their text in a plan
    columns: dict[str, TracedColumn] = field(default_factory=dict)
    last_filter: TracedStep | None = None


def _spelt_option(option: str, speller: Speller) -> str:
    word, _, argument = option.partition("(")
    argument = argument.removesuffix(")").strip()
    if word == "vce" and re.match(r"(?:cl\w*|hc2) ", argument):
        kind, _, names = argument.partition(" ")
        return f"vce({kind} {speller.groups(names)})"
    if argument and in_full(word, "a:bsorb cl:uster"):
        names = re.sub(r"\w+ ?= ?", "", argument.partition(",")[0])  # which only save the effects
        return f"{word}({speller.groups(names)})"
    if argument and word == "i":
        return f"i({' '.join(speller.columns(argument, as_groups=True))})"
    if word == "partial":  # it hides coefficients, and changes none of the others
        return ""
    return option


def _spelt_model(command: DoCommand, speller: Speller) -> str:
    main, weights = command.main, ""
    if found := next((each for each in _WEIGHTS.finditer(main) if each[1]), None):
        main = f"{main[: found.start()]} {main[found.end() :]}"
        weights = f"[{found[1]} = {speller.expression(found[2].strip())}]"
    variables, condition = split_condition(main)
    head = command.typed_word
    if command.word == "ivregress":
        estimator, _, variables = variables.partition(" ")
        head = f"{head} {estimator}"
    variables = speller.terms(variables if command.xi is None else without_xi(variables))
    condition = condition and f"if {speller.expression(condition)}"
    options = " ".join(filter(None, (_spelt_option(each, speller) for each in command.options)))
    spelt = " ".join(filter(None, [head, variables.strip(), condition, weights]))
    return f"{spelt}, {options}" if options else spelt


def _summary(command: DoCommand) -> str:
    words = re.sub(r"\A2sls |(?<![\w.])(?:if|in)\b.*|\[.*", "", command.main)
    endogenous = re.findall(r"\(([^()=]*)=", words)
    outcome, *others = [word.strip("()") for word in words.split()] or [""]
    key = [re.split(r"[#.]*\(", each)[0] for each in "".join(endogenous).split() or others][:1]
    return " on ".join([f"{command.typed_word} {outcome}".strip(), *key])


def _check_names_no_code(text: str, columns: dict[str, TracedColumn]) -> None:
    """2.g would be read as the code 2 of the column that stands in for g."""
    words = re.findall(r"\d[a-z]*\)?\.\(?([^\W\d]\w*)", text)
    for name, column in columns.items():
        if column.is_stand_in and column.doubt and name.startswith(tuple(words)):
            raise UnfollowedError(column.doubt)


class Estimations:
    def __init__(self, session: StataSession, macros: Macros) -> None:
        self._session, self._macros = session, macros
        self.found: list[Estimation] = []
        self._last: Estimation | None = None  # whose results Stata holds
        self.is_recording = True

    def forget_last(self) -> None:
        self._last, self._session.data.sample = None, None

    def name_last(self, name: str) -> None:
        if self._last and not self._last.name and re.fullmatch(r"\w+", name):
            self._last.name = name

    def _check_fitted(self, command: DoCommand) -> None:
        self._macros.check_known(command.word)
        for word in (*command.wrappers, command.word):
            if word not in COMMANDS:
                reason = ESTIMATORS.get(word, _NO_SUCH_MODEL)
                prefix = "by" if word in BY_GROUP else word
                raise UnfollowedError(f'"{prefix}" can\'t be planned. {reason}')
        if "noomit" in (command.xi or ""):
            raise UnfollowedError("xi with noomit is not followed. Write ibn. before the factor.")

    def _panel(self, command: DoCommand, speller: Speller) -> list[str]:
        data = self._session.data
        if not COMMANDS[command.word].is_xt:
            return []
        if stated := command.option("i"):  # which also declares it for later commands
            data.panel, data.panel_doubt = (*speller.columns(stated, as_groups=True),), None
            return []
        if data.panel_doubt:
            raise UnfollowedError(data.panel_doubt)
        speller.columns(" ".join(data.panel[:1]), as_groups=True)
        return [f"xtset {' '.join(data.panel)}"] if data.panel else []

    def _sample(self, line: StataLine, speller: Speller) -> TracedStep | None:
        """e(sample), where it is the complete rows that meet the condition."""
        options = line.options
        if options.family != "linear" or line.command.drops_singletons:
            return None
        listed = Speller(self._session)
        listed.terms(" ".join([line.variables, *(line.instrumented or ()), *options.group_columns]))
        for varlist in (line.variables, *(line.instrumented or ())):
            Varlist(listed.names).read(varlist)  # which refuses lags, whose gaps are in other rows
        name = f"_sample{self._session.temporary_name()[1:]}"
        tests = [f"!missing({', '.join(dict.fromkeys(listed.names))})"]
        tests += [f"!missing({options.weights}) & ({options.weights}) > 0"] * bool(options.weights)
        tests += [f"({line.condition})"] * bool(line.condition)
        return self._session.step(f"generate {name} = {' & '.join(tests)}", speller.needs, name)

    def _plan(self, command: DoCommand, estimation: Estimation) -> TracedStep | None:
        session, speller = self._session, Speller(self._session)
        self._check_fitted(command)
        if session.unsure:
            raise UnfollowedError(session.unsure)
        session.data.check_known()
        self._macros.check_known(command.rest)
        check_length(command.text)
        session.has_used_data = True
        panel = self._panel(command, speller)
        estimation.model = "\n".join([*panel, _spelt_model(command, speller)])
        estimation.last_filter = session.data.last_filter
        estimation.needs = [*speller.needs, *filter(None, [estimation.last_filter])]
        estimation.columns = {name: session.data.columns[name] for name in speller.names}
        return self._sample(read_line(estimation.model, ()), speller)

    def add(self, command: DoCommand, typed: str, not_planned: str = "") -> None:
        session, shown = self._session, self._macros.shown
        estimation = Estimation(session.statement.line, shown(typed), "", shown(_summary(command)))
        sample = None
        try:
            if not_planned:
                raise UnfollowedError(not_planned)
            sample = self._plan(command, estimation)
        except UnfollowedError as error:
            estimation.not_planned = error.earlier.in_full if error.earlier else shown(str(error))
            if error.earlier:  # a line whose side effect matters only now
                session.note(*error.earlier, outranks=False)
        except InputError as error:
            estimation.not_planned = shown(str(error))
        if estimation.not_planned and command.word[:2] == "xt" and command.option("i"):
            session.data.panel_doubt = session.doubt_here("It declares a panel with i().")
        self._last, session.data.sample = estimation, sample
        self.name_last(command.stored_as or "")
        if self.is_recording:
            self.found.append(estimation)
            check_limit(
                len(self.found), MAX_ITEMS, "estimations, which is all that a project holds"
            )

    def add_follow_up(self, command: DoCommand) -> None:
        session, last = self._session, self._last
        if last is None or last.not_planned or command.wrappers:
            raise UnfollowedError("It is not about a model that is planned.")
        if session.unsure:
            raise UnfollowedError(session.unsure)
        self._macros.check_known(command.rest)
        data = session.data
        is_moved = any(data.columns.get(name) != each for name, each in last.columns.items())
        if is_moved or (command.word == "margins" and data.last_filter is not last.last_filter):
            raise UnfollowedError("The data have changed since its model.")
        _check_names_no_code(command.rest, last.columns)
        if len(last.follow_ups) >= _MOST_FOLLOW_UPS:
            raise UnfollowedError(f"Its model has {_MOST_FOLLOW_UPS} such lines already.")
        text = command.text
        if command.word == "testparm" and "-" in command.main:  # a range goes by the table's order
            text = text.replace(command.main, Speller(session).terms(command.main), 1)
        last.follow_ups.setdefault(text.replace(" ,", ","), session.statement)
