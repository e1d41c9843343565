"""A Stata estimation command, taken apart. No table is needed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dpplan.data.formula import unsupported
from dpplan.data.formula.commands import first_word, stata_script, without_prefixes
from dpplan.data.formula.dialect import QUOTED
from dpplan.data.formula.fit_options import FitOptions
from dpplan.data.formula.stata.brackets import bracketed, split_options
from dpplan.data.formula.stata.estimators import COMMANDS, StataCommand
from dpplan.data.formula.stata.names import refuse_macros
from dpplan.data.formula.stata.options import EXPONENTIALS, StataOptions, in_full, is_about_errors
from dpplan.data.formula.stata.varlist import without_xi
from dpplan.data.formula.unsupported import refuse
from dpplan.support.errors import InputError

_WEIGHTS = {
    "a": ("aw:eights cell:size", "analytic"),
    "f": ("fw:eights freq:uency", "frequency"),
    "p": ("pw:eights", "sampling"),
}


@dataclass(frozen=True)
class StataLine:
    """Each part is Stata text, as are the weights and the columns among the options."""

    command: StataCommand
    variables: str  # the outcome and the exogenous predictors
    instrumented: tuple[str, str] | None  # the endogenous predictors, and their instruments
    condition: str
    options: FitOptions
    confidence: float | None
    follow_ups: Sequence[str]
    notes: tuple[str, ...]


def _command(line: str, columns: Collection[str]) -> tuple[StataCommand, str]:
    """And the rest of its line."""
    word = first_word(line)
    if word not in COMMANDS or line[len(word) :].startswith((":", "(")):
        if word in unsupported.ESTIMATORS and word not in columns:
            refuse(word, unsupported.ESTIMATORS[word])
        raise InputError(
            "Write the model as a formula, such as wage ~ age + region, or as a Stata line, such "
            "as reg wage age i.region."
        )
    rest = line[len(word) :].strip()
    if word == "ivregress":
        estimator, _, rest = rest.partition(" ")
        if estimator != "2sls":
            missing = "Name the estimator, as in ivregress 2sls y x (d = z)."
            reason = unsupported.OTHER_IV if estimator in ("liml", "gmm") else missing
            refuse(f"ivregress {estimator}".strip(), reason)
    return COMMANDS[word], rest


def _panel(set_up: Sequence[str]) -> str:
    """The last that is declared. With one column, tsset names only the time."""
    panel = ""
    for line in set_up:
        declared, options = split_options(without_prefixes(line)[0])
        word, *names = declared.split()
        if word != "tis" and (names or "clear" in options):
            panel = names[0] if len(names) > (word == "tsset") else ""
    return panel


def _weights(text: str, command: StataCommand) -> tuple[str, str, str, list[str]]:
    """The text without its weights, their kind, their expression, and any note on them."""
    found = [match for match in re.finditer(rf"{QUOTED}|(\[[^\]]*\]?)", text) if match[1]]
    if not found:
        return text, "", "", []
    typed = found[0][0]
    parts = re.fullmatch(r"\[ ?(\w+) ?= ?([^\]]*[^\] ]) ?\]", typed)
    if len(found) > 1 or parts is None:
        refuse(found[-1][0], "Give weights once, as in [pweight = w].")
    kinds = [kind for kind, (names, _) in _WEIGHTS.items() if in_full(parts[1], names)]
    is_default = bool(in_full(parts[1], "w:eights"))
    if not command.weights:
        refuse(typed, f"{command.name} takes no weights. Use ivreghdfe, and absorb the panel.")
    if not kinds and not is_default:
        refuse(
            typed,
            "The weights may be pweights, aweights or fweights. Importance weights have no one "
            "meaning: pweights give the same coefficients.",
        )
    kind = (kinds or command.weights)[0]
    if kind not in command.weights:
        refuse(typed, f"{command.name} takes no aweights. pweights give the same coefficients.")
    note = f"As in Stata, {typed} is taken as {_WEIGHTS[kind][1]} weights ({kind}weights)."
    rest = f"{text[: found[0].start()]} {text[found[0].end() :]}"
    return rest, kind, parts[2], [note] * is_default


def _instrumented(variables: str, command: StataCommand) -> tuple[str, tuple[str, str] | None]:
    """The variables without any (endogenous = instruments), and the two sides of that."""
    groups = [(start, end) for start, end in bracketed(variables) if "=" in variables[start:end]]
    if not groups:
        return variables, None
    start, end = groups[-1]
    typed = variables[start:end]
    if command.family != "linear" or command.name == "glm":
        refuse(typed, unsupported.INSTRUMENTS_IN_NON_LINEAR)
    if not command.takes_instruments:
        refuse(typed, f"{command.name} takes no instruments. Use ivregress 2sls, or ivreghdfe.")
    if len(groups) > 1 or not variables[:start].strip():
        refuse(typed, "Give the outcome, and then one such list, as in y x (d1 d2 = z1 z2).")
    endogenous, _, instruments = typed[1:-1].partition("=")
    return f"{variables[:start]} {variables[end:]}", (endogenous, instruments)


def read_line(text: str, columns: Collection[str]) -> StataLine:
    script = stata_script(text)
    line, has_xi = without_prefixes(script.model)
    command, rest = _command(line, columns)
    refuse_macros(rest)
    rest, typed_options = split_options(rest)
    if subscript := re.search(r"\w+\[ ?(?:_n|_N|\d)[^\]]*\]?", re.sub(QUOTED, "", rest)):
        refuse(subscript[0], unsupported.TIME_SERIES)
    rest, kind, weights, notes = _weights(rest, command)
    stated = StataOptions(command, typed_options)
    options = stated.fit_options(_panel(script.set_up), has_pweights=kind == "p")
    if kind == "a" and options.family != "linear" and options.errors == "classical":
        refuse("aweights", "In this family they need robust errors. Add vce(robust).")
    variables, *condition = re.split(r"(?:\s|(?<=\)))if\b", rest, maxsplit=1)
    variables, instrumented = _instrumented(without_xi(variables) if has_xi else variables, command)
    if rows := re.search(r"\sin\s+-?\w+(?: ?/ ?-?\w+)?", re.sub(QUOTED, "", rest)):
        refuse(rows[0].strip(), "Choose rows with if, not by their position.")
    if condition and not condition[0].strip():
        raise InputError("Nothing follows if. Give a condition, or remove it.")
    options.check(has_instruments=instrumented is not None)
    return StataLine(
        command,
        variables,
        instrumented,
        "".join(condition).strip(),
        replace(options, weights=weights, repeats_rows=kind == "f"),
        stated.confidence,
        script.follow_ups,
        (*notes, *[EXPONENTIALS] * (stated.shows_exponentials and options.family != "linear")),
    )


def with_other_errors(text: str, cluster: str) -> str:
    """The same lines with errors clustered on a column or, given none, robust."""
    script = stata_script(text)
    line, options = split_options(script.model)
    errors = f"cluster({cluster})" if cluster else "robust"
    if first_word(line) not in ("ivreg", "ivreg2", "ivreghdfe"):  # which have no vce()
        errors = f"vce(cluster {cluster})" if cluster else "vce(robust)"
    kept = [option for option in options if not is_about_errors(option)]
    return "\n".join([*script.set_up, f"{line}, {' '.join([*kept, errors])}", *script.follow_ups])
