"""What the options after a Stata command's comma mean."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dpplan.data.formula import unsupported
from dpplan.data.formula.fit_options import Crossing, FitOptions
from dpplan.data.formula.method import Correction, Errors, Family
from dpplan.data.formula.stata.estimators import StataCommand
from dpplan.data.formula.unsupported import refuse
from dpplan.support.errors import InputError

ONLY_DISPLAY = re.compile(
    r"nohe\w*|notab\w*|(?:all|no)?base\w*|vsquish|noci|nopv\w*|noomit\w*|noempty\w*|nofvlab\w*"
    r"|nolstretch|coefl\w*|(?:[cps]format|fvwrap\w*)\(.*\)"
)
EXPONENTIALS = (
    "The plan is for the coefficients, not their exponentials. An odds or rate ratio has the "
    "same power and coverage, and its interval is the exponential of the coefficient's."
)
_ERRORS = "vce r:obust cl:uster"
_WITH_BRACKETS = ("vce", "cluster", "level", "absorb", "i", "family", "link")
_LEAST_LEVEL, _MOST_LEVEL = 50, 99.9
_VCE_KINDS = "ols oim un:adjusted conventional r:obust hc1 hc2 hc3 cl:uster"
_GLM_FAMILIES: dict[tuple[str | None, str | None], Family] = {
    **dict.fromkeys([("gaussian", ""), ("gaussian", "identity")], "linear"),
    **dict.fromkeys([("binomial", ""), ("binomial", "logit")], "logit"),
    ("binomial", "probit"): "probit",
    **dict.fromkeys([("poisson", ""), ("poisson", "log")], "poisson"),
}
_ELSEWHERE = {
    "absorb": "It absorbs no effects. Use areg, reghdfe or ivreghdfe.",
    "fe": "It has no such option. Use xtreg, or absorb the panel with areg or reghdfe.",
    "hascons": "This option is not supported. Write noconstant, which gives the same fit.",
    "noconstant": "Its absorbed effects hold the constant. Remove the option.",
}


class _Option(NamedTuple):
    typed: str
    argument: str


def in_full(word: str, names: str) -> str | None:
    """Which of `names` the word abbreviates. In each, a colon marks the shortest that it may be."""
    for name in names.split():
        least, _, rest = name.partition(":")
        if word.startswith(least) and (least + rest).startswith(word):
            return least + rest
    return None


def _word(option: str) -> str:
    return option.partition("(")[0]


def is_about_errors(option: str) -> bool:
    return in_full(_word(option), f"{_ERRORS} hc2 hc3") is not None


def _crossing(word: str) -> Crossing:
    parts = [re.sub(r"\Ai\.", "", part) for part in re.split("##?", word)]
    if any(part.startswith("c.") for part in parts):
        refuse(word, unsupported.VARYING_SLOPES)
    if not all(re.fullmatch(r"[\w~]+", part) for part in parts):
        refuse(word, "Give a column's name, or a#b for each pair of two columns' values.")
    return tuple(dict.fromkeys(parts))


def _crossings(option: _Option, text: str) -> tuple[Crossing, ...]:
    """reghdfe lets `name=` save an effect."""
    words = re.sub(r"\w+ ?= ?", "", re.sub(r" ?(#+) ?", r"\1", text)).split()
    if not words:
        refuse(option.typed, "Name a column inside its brackets.")
    return tuple(map(_crossing, words))


class StataOptions:
    """Any option that would change the model, and isn't read, is refused."""

    def __init__(self, command: StataCommand, typed: Sequence[str]) -> None:
        self._command = command
        self._given: dict[str, _Option] = {}
        for option in typed:
            word, argument = _word(option), option.partition("(")[2].removesuffix(")").strip()
            if option.count("(") != option.count(")"):
                raise InputError(f'The brackets of "{option[:60]}" don\'t match. Correct them.')
            if name := in_full(word, f"{command.options} {_ERRORS} l:evel"):
                if self._given.setdefault(name, _Option(option, argument)).argument != argument:
                    raise InputError(f"{name}() is given twice. Keep one.")
                if argument and name not in _WITH_BRACKETS:
                    refuse(option, "This option takes no brackets. Remove them.")
            elif not (ONLY_DISPLAY.fullmatch(option) or in_full(word, command.harmless)):
                refuse(option, self._why_not(word))

    def _why_not(self, word: str) -> str:
        meant = in_full(word, "a:bsorb fe h:ascons noc:onstant") or ""
        if meant in ("absorb", "fe") and self._command.family != "linear":
            return unsupported.ABSORBED_IN_NON_LINEAR
        if meant:
            return _ELSEWHERE[meant].replace("It ", f"{self._command.name} ", 1)
        return unsupported.OPTIONS.get(word, "This option is not supported. Remove it.")

    def has(self, *names: str) -> bool:
        return any(name in self._given for name in names)

    @property
    def confidence(self) -> float | None:
        if (level := self._given.get("level")) is None:
            return None
        is_number = re.fullmatch(r"[0-9]+(?:\.[0-9]*)?", level.argument)
        if not is_number or not _LEAST_LEVEL <= float(level.argument) <= _MOST_LEVEL:
            refuse(level.typed, f"Give a level from {_LEAST_LEVEL} to {_MOST_LEVEL}.")
        return round(float(level.argument) / 100, 12)

    @property
    def shows_exponentials(self) -> bool:
        by_default = self._command.name == "logistic" and not self.has("coef")
        return by_default or self.has("or", "irr", "eform")

    def _family(self) -> Family:
        if self._command.name != "glm":
            return self._command.family
        family, link = (self._given.get(name, _Option("", "")) for name in ("family", "link"))
        spelt = re.sub(r"\Abe\w*", "binomial", family.argument.lower()) or "gaussian"
        pair = (
            in_full(re.sub(r"\Anor\w*", "gaussian", spelt), "gau:ssian b:inomial p:oisson"),
            link.argument and in_full(link.argument.lower(), "i:dentity log l:ogit p:robit"),
        )
        if pair not in _GLM_FAMILIES:
            reason = unsupported.OVERDISPERSED if spelt[:2] == "nb" else unsupported.OTHER_FAMILY
            refuse(f"{family.typed} {link.typed}".strip(), reason)
        return _GLM_FAMILIES[pair]

    def _absorbed(self, panel: str) -> tuple[Crossing, ...]:
        name = self._command.name
        if self._command.is_xt:
            if not self.has("fe"):
                refuse(f"{name} without fe", unsupported.RANDOM_EFFECTS)
            if not (panel := self._given["i"].argument if self.has("i") else panel):
                raise InputError(
                    f"{name} needs to know the panel. Put a line such as xtset id year before it."
                )
            return (_crossing(panel),)
        if (absorb := self._given.get("absorb")) is None:
            if name == "areg":
                raise InputError("areg needs the column to absorb. Add it, as in absorb(id).")
            return ()
        if self.has("noabsorb"):
            raise InputError("The command has both absorb() and noabsorb. Keep one.")
        listed, _, settings = absorb.argument.partition(",")
        if not all(in_full(each, "save:fe res:id gen:erate") for each in settings.split()):
            refuse(absorb.typed, "Give only the columns to absorb.")
        return _crossings(absorb, listed)

    def _stated_errors(self) -> tuple[set[str], Crossing]:
        """The kinds that the options name, and the cluster."""
        kinds = {name for name in ("robust", "cluster", "hc2", "hc3") if self.has(name)}
        clusters: list[Crossing] = []
        if option := self._given.get("cluster"):
            clusters += _crossings(option, option.argument)
        if vce := self._given.get("vce"):
            word, _, rest = vce.argument.replace(",", " , ").partition(" ")
            kind = in_full(word, _VCE_KINDS) or ""
            is_taken = kind not in ("hc2", "hc3") or kind in self._command.options
            if not kind or not is_taken or "," in rest or (rest and kind not in ("cluster", "hc2")):
                choices = "Write vce(robust) or vce(cluster id), or remove it."
                refuse(vce.typed, unsupported.OPTIONS.get(word, choices))
            kinds.add({"hc1": "robust"}.get(kind, kind))
            clusters += _crossings(vce, rest) if rest or kind == "cluster" else ()
        if len(set(clusters)) > 1:
            typed = (each.typed for each in (option, vce) if each)
            refuse(" ".join(typed), unsupported.TWO_WAY_CLUSTERS)
        return kinds, clusters[0] if clusters else ()

    def fit_options(self, panel: str, has_pweights: bool) -> FitOptions:
        """`panel` is from xtset. The columns are as typed, so they may be abbreviated."""
        command, family, absorbed = self._command, self._family(), self._absorbed(panel)
        kinds, cluster = self._stated_errors()
        robust = kinds & {"robust", "cluster", "hc2", "hc3"}
        if (kinds - robust and (robust or has_pweights)) or (
            "hc3" in kinds and (cluster or "hc2" in kinds)
        ):
            raise InputError(
                "The command asks for two kinds of standard error. Keep one, and mind that "
                "pweights imply robust ones."
            )
        errors: Errors = "robust" if robust or has_pweights else "classical"
        if command.is_xt and errors == "robust":
            cluster = cluster or absorbed[0]
        correction: Correction = command.robust if errors == "robust" else command.classical
        if errors == "classical" and family != "linear":
            correction = "none"
        if self.has("small") or absorbed:
            correction = "terms"
        options = FitOptions(
            family,
            "clustered" if cluster else errors,
            "hc2" if "hc2" in kinds else "hc3" if "hc3" in kinds else correction,
            cluster,
            absorbed,
            has_constant=not self.has("noconstant"),
            keeps_singletons=not command.drops_singletons or self.has("keepsingletons"),
        )
        counts_nested = command.name in ("areg", "regress") or self.has("dfadj")
        return replace(options, counts_nested_levels=counts_nested).tidied()
