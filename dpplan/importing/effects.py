"""What a line that is passed over may have changed."""

import re

from dpplan.data.formula.stata.options import in_full
from dpplan.data.steps.lines import STORAGE
from dpplan.importing import known_commands as known
from dpplan.importing.dataset import Dataset, is_wild
from dpplan.importing.doubts import Doubt
from dpplan.importing.macros import GAP, GAPS
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import words_of_varlist

# Those that are harmless only in some forms: here is how the others start.
_HARMFUL_FORMS = {
    "set": r"ob",
    "duplicates": r"(?!(?:r\w*|l\w*|e\w*|tag)\b)",
    "matrix": r"sco",
    "regsave": r"(?!.*\busing\b)",
    "table": r".*,.*\breplace\b",
    "sts": r"gen",
    "mark": r"",
    "texdoc": r"do",
}
_MAKING_OPTIONS = "g:enerate res:iduals pred:ict"


def _listed(text: str) -> list[str]:
    """The words of the varlist that starts the text. An unknown macro may stand for any name."""
    varlist = re.split(r"(?<!\S)(?:if|in)(?![\w*?~])|[=(\[]", GAP.sub("*", text))[0]
    return [word for word in words_of_varlist(varlist) if not re.fullmatch(STORAGE, word)]


def _patterns(text: str) -> list[str]:
    return re.findall(r"[\w*]+", GAP.sub("*", text))


def is_harmless(command: DoCommand) -> bool:
    """Whether it leaves every column and row as it was. It may still add columns, by an option."""
    if command.word in _HARMFUL_FORMS and re.match(_HARMFUL_FORMS[command.word], command.rest):
        return False
    if command.word == "clear":
        return command.rest not in ("", "all", "*", "frames")
    if command.word == "mata":
        return bool(re.match(r":? ?(?:mata )?(?:clear|set|mlib|drop)\b", command.rest))
    if not command.word:
        return command.rest.startswith("!")  # a command for the operating system
    if command.word == "char":
        return not re.search(rf"\[ ?(?:omit|[{GAPS}])", command.rest)
    return command.word in known.HARMLESS or command.word in known.POSTING


def made_by_options(command: DoCommand) -> list[str]:
    """Patterns, since some commands take the option as the start of several names."""
    found = []
    for option in command.options:
        word, _, argument = option.partition("(")
        if in_full(word, _MAKING_OPTIONS):
            found += [f"{name}*" for name in _patterns(argument)] or ["_*"]
        elif in_full(word, "a:bsorb") and known.is_estimator(command.word):
            found += [f"{name}*" for name in re.findall(r"(\w+) ?=", argument)]
            found += ["__hdfe*"] * ("," in argument)
    if command.xi is not None or command.word == "xi":
        prefix = re.search(r"\bpre\w*\((.*?)\)", command.xi or command.rest)
        found.append(f"{GAP.sub('*', prefix[1]).strip() if prefix else '_I'}*")
    return found + (known.OTHER_MODELS.get(command.word) or "").split()


def _converted(command: DoCommand, data: Dataset, doubt: Doubt, is_sure: bool) -> None:
    listed = [word for word in _listed(command.main) if re.match(r"[^\W\d]|[*?~]", word)] or ["*"]
    new, prefix = command.option("g:enerate"), command.option("pre:fix")
    for name in _patterns(new or "") + [f"{each}*" for each in _patterns(prefix or "")]:
        data.may_create(name, doubt, is_sure)
    if (new or prefix) and not GAP.search(command.rest):
        return
    if command.word == "destring":  # which leaves numbers alone
        texts = [name for name, column in data.columns.items() if not column.is_number]
        named = {name for word in listed for name in data.candidates("*" if "-" in word else word)}
        listed = [name for name in texts if name in named]
    for word in listed:
        data.may_change(word, doubt)


def _winsorised(command: DoCommand, data: Dataset, doubt: Doubt) -> None:
    suffix = GAP.sub("*", command.option("s:uffix") or "")
    for word in _listed(command.main):
        if command.option("replace") is not None or GAP.search(command.rest):
            data.may_change(word, doubt)
        ending = suffix or ("_w" if command.option("t:rim") is None else "_tr")
        if command.option("replace") is None:
            is_plain = word in data.columns and not is_wild(word)
            data.may_create(f"{word if is_plain else '*'}{ending}", doubt, False)


def _renamed(command: DoCommand, data: Dataset, doubt: Doubt) -> None:
    words = _patterns(command.rest)
    if not re.fullmatch(rf"[\w*{GAPS}]+ [\w*{GAPS}]+", command.rest):
        data.doubt = data.doubt or doubt
        return
    if data.candidates(words[0]):
        data.order_doubt = data.order_doubt or doubt
    data.may_change(words[0], doubt, may_remove=True)
    data.may_create(words[1], doubt, False)


def _marked_columns(command: DoCommand, data: Dataset, doubt: Doubt, is_sure: bool) -> bool:
    """False where more than some columns may have changed."""
    word, listed = command.word, _listed(command.main)
    if word in known.MAKING_ONE and listed:
        for name in listed:
            data.may_create(name.partition(":")[0], doubt, is_sure)
        if command.option("b:efore") or command.option("a:fter"):
            data.order_doubt = data.order_doubt or doubt
        if command.option("replace") is not None:
            data.may_change(listed[0], doubt)
    elif word in ("replace", "ereplace", "fvset", "char") and listed:
        for name in ["*"] if "_dta" in listed else listed:
            data.may_change(name, doubt)
    elif word in known.MAKING_OR_CHANGING:
        _converted(command, data, doubt, is_sure)
    elif word == "winsor2":
        _winsorised(command, data, doubt)
    elif word in ("split", "separate") and listed:
        data.may_create(f"{listed[0]}*", doubt, False)
    elif word == "stset":
        data.may_create("_*", doubt, False)
    elif word == "rename":
        _renamed(command, data, doubt)
    elif word == "drop" and re.fullmatch(rf"\w[\w*?~ {GAPS}-]*", command.rest):
        if listed != words_of_varlist(GAP.sub("*", command.rest)) or "_all" in listed:
            return False
        for name in listed:
            data.may_change(name, doubt, may_remove=True)
    elif word in ("order", "aorder", "move"):
        data.order_doubt = data.order_doubt or doubt
    elif word in ("xtset", "tsset", "iis"):
        data.panel_doubt = doubt
    else:
        return word in ("xi", "tis", *known.SETTING_LOCALS) or is_harmless(command)
    return True


def mark_changes(command: DoCommand, data: Dataset, doubt: Doubt, is_sure: bool) -> None:
    """`is_sure` where Stata surely runs the command, and it succeeds."""
    if data.doubt:
        return
    is_contained = known.is_estimator(command.word) or _marked_columns(
        command, data, doubt, is_sure
    )
    if not is_contained or not known.HARMLESS_WRAPPERS.issuperset(command.wrappers):
        data.doubt = doubt
    elif command.word not in known.MAKING_OR_CHANGING:
        for pattern in made_by_options(command):
            data.may_create(pattern, doubt, False)


def why_passed_over(command: DoCommand) -> str:
    """For a command that is never followed."""
    if set(command.wrappers) & known.BY_GROUP:
        return "It works group by group."
    if command.word in known.RUNNING_CODE:
        return "The code that it runs is not read, and may change anything."
    if command.word in known.SETTING_LOCALS:
        return "What it puts in macros is not worked out."
    if command.word == "clear":
        return "It empties the table."
    if command.word in known.CHANGING_ROWS or command.word in _HARMFUL_FORMS:
        return "It may change the rows, or the whole table."
    if known.is_known(command.word):
        return "The columns that it makes or changes are not worked out."
    return "This command is not known, so it may change anything."
