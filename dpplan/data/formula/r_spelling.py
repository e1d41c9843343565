"""A model as the plainest R call that gives its fit and its standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpplan.data.formula.fit_options import Crossing, FitOptions
from dpplan.data.formula.syntax import quote_name

_FAMILIES = {"logit": "binomial", "probit": 'binomial(link = "probit")', "poisson": "poisson"}
_SMALL_SAMPLE = {"none": ["adj = FALSE", "cluster.adj = FALSE"], "units": ["adj = FALSE"]}


def _sum(terms: Sequence[str]) -> str:
    return " + ".join(terms) or "1"


def _for_fixest(crossing: Crossing) -> str:
    return "^".join(map(quote_name, crossing))


def _for_estimatr(crossing: Crossing) -> str:
    names = ", ".join(map(quote_name, crossing))
    return names if len(crossing) == 1 else f"interaction({names})"


def _call(function: str, formula: str, arguments: dict[str, str]) -> str:
    given = [f"{name} = {value}" for name, value in arguments.items() if value]
    return f"{function}({', '.join([formula, *given])})"


@dataclass(frozen=True)
class Spelling:
    """Each part is R text already. Frequency weights have no spelling."""

    outcome: str
    exogenous: Sequence[str]
    endogenous: Sequence[str]
    instruments: Sequence[str]
    options: FitOptions
    subset: str = ""

    @property
    def call(self) -> str:
        """A bare formula, where that says it all."""
        options = self.options
        if options.correction in ("hc2", "hc3"):
            return self._estimatr()
        is_linear = options.family == "linear"
        usual = ("classical", "terms" if is_linear else "none")
        if options.absorbed or self.endogenous or (options.errors, options.correction) != usual:
            return self._fixest()
        formula = f"{self.outcome} ~ {self._side(self.exogenous)}"
        family = _FAMILIES.get(options.family, "")
        arguments = {"family": family, "weights": options.weights, "subset": self.subset}
        if not any(arguments.values()):
            return formula
        return _call("lm" if is_linear else "glm", formula, arguments)

    def _side(self, terms: Sequence[str]) -> str:
        return _sum(terms if self.options.has_constant else ["0", *terms])

    def _fixest(self) -> str:
        options = self.options
        parts = [f"{self.outcome} ~ {self._side(self.exogenous)}"]
        if options.absorbed:
            parts.append(_sum([*map(_for_fixest, options.absorbed)]))
        if self.endogenous:
            parts.append(f"{_sum(self.endogenous)} ~ {_sum(self.instruments)}")
        small_sample = [
            *_SMALL_SAMPLE.get(options.correction, ()),
            *['fixef.K = "full"'] * options.counts_nested_levels,
        ]
        one_sided = {
            "cluster": _for_fixest(options.cluster),
            "weights": options.weights,
            "subset": self.subset,
        }
        # Older versions of fixest cluster on the first absorbed effect unless told otherwise.
        classical = '"iid"' if options.absorbed else ""
        arguments = {
            "family": _FAMILIES.get(options.family, ""),
            "vcov": {"robust": '"hetero"', "classical": classical}.get(options.errors, ""),
            **{name: f"~{value}" for name, value in one_sided.items() if value},
            "ssc": f"ssc({', '.join(small_sample)})" if small_sample else "",
            "fixef.rm": '"none"' * options.keeps_singletons,
        }
        function = "feols" if options.family == "linear" else "feglm"
        return _call(function, " | ".join(parts), arguments)

    def _estimatr(self) -> str:
        options = self.options
        formula = f"{self.outcome} ~ {self._side([*self.endogenous, *self.exogenous])}"
        if self.endogenous:
            formula += f" | {self._side([*self.instruments, *self.exogenous])}"
        absorbed = " + ".join(map(_for_estimatr, options.absorbed))
        arguments = {
            "weights": options.weights,
            "subset": self.subset,
            "clusters": _for_estimatr(options.cluster) if options.cluster else "",
            "fixed_effects": f"~{absorbed}" if absorbed else "",
            "se_type": '"HC3"' * (options.correction == "hc3"),
        }
        return _call("iv_robust" if self.endogenous else "lm_robust", formula, arguments)
