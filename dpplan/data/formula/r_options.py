"""What the arguments of R's fitting functions mean, each by the rules of its own package."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from dpplan.data.formula import unsupported
from dpplan.data.formula.fit_options import Crossing, FitOptions
from dpplan.data.formula.method import Correction, Errors, Family
from dpplan.data.formula.syntax import Node, parse, quote_name
from dpplan.data.formula.unsupported import refuse
from dpplan.support.errors import InputError


class _Fitter(NamedTuple):
    package: str
    by_place: str  # the arguments that may go unnamed, after the formula
    harmless: str = ""  # those that change neither the fit nor its errors


_FIXEST_HARMLESS = "notes warn lean nthreads verbose mem.clean panel.id data.save"
_ESTIMATR = _Fitter(
    "estimatr",
    "data weights subset clusters fixed_effects se_type",
    "ci return_vcov try_cholesky diagnostics",
)
FITTERS = {
    "lm": _Fitter("stats", "data subset weights", "model x y qr"),
    **dict.fromkeys(("ols", "smf.ols"), _Fitter("stats", "data")),
    "glm": _Fitter("stats", "family data weights subset", "model x y control maxit"),
    "ivreg": _Fitter("stats", "data", "model x y"),
    **dict.fromkeys(("feols", "fepois"), _Fitter("fixest", "data vcov", _FIXEST_HARMLESS)),
    "feglm": _Fitter("fixest", "data family vcov", _FIXEST_HARMLESS),
    **dict.fromkeys(("lm_robust", "iv_robust"), _ESTIMATR),
}
FIXEST_ERRORS = ("vcov", "se", "cluster", "ssc")

_ONLY_THE_FORMULA = "Give only the formula, and choose rows with the filter."
_FAMILIES: dict[tuple[str, str], Family] = {
    **dict.fromkeys([("binomial", ""), ("binomial", "logit"), ("logit", "")], "logit"),
    **dict.fromkeys([("binomial", "probit"), ("probit", "")], "probit"),
    **dict.fromkeys([("poisson", ""), ("poisson", "log")], "poisson"),
    **dict.fromkeys([("gaussian", ""), ("gaussian", "identity")], "linear"),
}
_VCOVS: dict[str, Errors] = {
    **dict.fromkeys(("iid", "normal", "standard"), "classical"),
    **dict.fromkeys(("hetero", "white", "hc1"), "robust"),
    "cluster": "clustered",
}
_SE_TYPES: dict[str, Correction] = {
    **{"classical": "terms", "HC0": "none", "HC1": "terms", "stata": "terms"},
    **{"HC2": "hc2", "HC3": "hc3"},
}
_CLUSTERED_SE_TYPES: dict[str, Correction] = {"CR0": "none", "stata": "terms", "CR2": "hc2"}
# Whether each value of fixef.rm keeps the rows that are alone in their level.
_KEEPS_SINGLETONS = {
    **dict.fromkeys(("none", "perfect", "infinite_coef"), True),
    **dict.fromkeys(("singleton", "singletons", "both", "perfect_fit"), False),
}


def _crossing(node: Node) -> Crossing:
    if node.kind in ("name", "text"):
        return (node.value,)
    is_wrapper = node.calls("factor", "(") and len(node.args) == 1
    is_product = node.calls("^", ":", "interaction") and not any(a.keyword for a in node.args)
    if not node.args or not (is_wrapper or is_product):
        refuse(node.spelling, "Give a column's name, or a^b for each pair of two columns' values.")
    return tuple(dict.fromkeys(name for each in node.args for name in _crossing(each)))


def crossings(node: Node) -> tuple[Crossing, ...]:
    """Of id + state^year."""
    if node.calls("+", "c") and node.args:
        return tuple(crossing for each in node.args for crossing in crossings(each))
    return (_crossing(node),)


def _cluster(node: Node) -> Crossing:
    first, *others = crossings(node)
    if others:
        refuse(node.spelling, unsupported.TWO_WAY_CLUSTERS)
    return first


def _family(node: Node | None) -> Family:
    if node is None:
        return "linear"
    link = "".join(each.value for each in node.args)
    if node.value.startswith("quasi") or node.value in ("negbin", "negative.binomial"):
        refuse(node.spelling, unsupported.OVERDISPERSED)
    if (node.value, link) not in _FAMILIES:
        refuse(node.spelling, unsupported.OTHER_FAMILY)
    return _FAMILIES[node.value, link]


def _with_small_sample(options: FitOptions, ssc: Node) -> FitOptions:
    """fixest's ssc(), under the old names of its arguments or the new."""
    names = {"K.adj": "adj", "G.adj": "cluster.adj", "K.fixef": "fixef.K"}
    given = {names.get(each.keyword, each.keyword): each for each in ssc.args}
    by_terms, by_units = (
        given.pop(name).constant if name in given else 1 for name in ("adj", "cluster.adj")
    )
    nested = given.pop("fixef.K").value if "fixef.K" in given else "nested"
    corrections: dict[tuple[float | None, float | None], Correction]
    corrections = {(1, 1): "terms", (0, 1): "units", (0, 0): "none"}
    is_known = (by_terms, by_units) in corrections and nested in ("nested", "nonnested", "full")
    if given or not ssc.calls("ssc") or not is_known:
        refuse(
            ssc.spelling,
            'It may set adj = FALSE, with or without cluster.adj = FALSE, and fixef.K = "full". '
            "Remove the rest, which matters little in a large sample.",
        )
    correction = corrections[by_terms, by_units]
    return replace(options, correction=correction, counts_nested_levels=nested == "full")


class Arguments:
    """Those of one call. Each is taken once, so that any left over can be refused."""

    def __init__(self, call: Node, columns: Collection[str]) -> None:
        self.function, self._columns = call.value, columns
        self.package, by_place, self._harmless = FITTERS[call.value]
        self._left: dict[str, Node] = {}
        # As R matches arguments: by name first, and the rest by place.
        for each in (each for each in call.args if each.keyword):
            name = "formula" if each.keyword == "fml" else each.keyword
            name = "clusters" if (name, self.package) == ("cluster", "estimatr") else name
            name = "weights" if name == "weight" else name
            if self._left.setdefault(name, each) is not each:
                raise InputError(f'"{name} =" is given twice. Keep one.')
        free = [name for name in ("formula", *by_place.split()) if name not in self._left]
        for each in (each for each in call.args if not each.keyword):
            if not free:
                refuse(each.spelling, _ONLY_THE_FORMULA)
            self._left[free.pop(0)] = each

    def take(self, name: str) -> Node | None:
        """A one-sided formula gives what follows its ~."""
        node = self._left.pop(name, None)
        if node is None or node.spelling == "NULL":
            return None
        if node.spelling.startswith("~") and (name != "subset" or self.package == "fixest"):
            return parse(node.spelling[1:], self._columns)
        return replace(node, keyword="")

    def refuse_the_rest(self) -> None:
        usual = {"na.action": ("na.omit", "na.exclude"), "method": ("OLS", "qr", "glm.fit")}
        for name, argument in self._left.items():
            if name in self._harmless.split() or argument.value in usual.get(name, ()):
                continue
            if name == "data" and argument.kind != "name":
                refuse(argument.spelling, _ONLY_THE_FORMULA)
            if name == "alpha" and argument.constant != 0.05:
                refuse("alpha =", "Remove it, and set the plan's confidence level.")
            if name not in ("data", "alpha"):
                unknown = f"It is not an argument of {self.function}() that is read. Remove it."
                if name in (*FIXEST_ERRORS, "clusters", "se_type", "fixed_effects"):
                    unknown = (
                        f"It is not an argument of {self.function}(). Write the model with feols() "
                        'or feglm(), and vcov = "hetero" or cluster = ~id.'
                    )
                refuse(f"{name} =", unsupported.OPTIONS.get(name, unknown))

    def options(self, absorbed: tuple[Crossing, ...]) -> FitOptions:
        """`absorbed` are those that the formula names."""
        family: Family = "poisson" if self.function == "fepois" else "linear"
        if self.function in ("glm", "feglm"):
            family = _family(self.take("family"))
        options = FitOptions(family, absorbed=absorbed, weights=self._weights())
        if self.package == "fixest":
            return self._for_fixest(options).tidied()
        if self.package == "estimatr":
            return self._for_estimatr(options).tidied()
        return options.with_errors("classical")

    def _weights(self) -> str:
        if (node := self.take("weights")) is None:
            return ""
        return quote_name(node.value) if node.kind in ("name", "text") else node.spelling

    def _fixest_errors(self, absorbed: tuple[Crossing, ...]) -> tuple[Errors, Crossing]:
        name = "vcov" if "vcov" in self._left else "se"
        is_one_sided = name in self._left and self._left[name].spelling.startswith("~")
        vcov, cluster = self.take(name), self.take("cluster")
        if vcov is None:
            return ("classical", ()) if cluster is None else ("clustered", _cluster(cluster))
        kind, group = ("cluster", vcov) if is_one_sided else (vcov.value.lower(), None)
        if vcov.calls("~") and not is_one_sided:
            kind, group = vcov.args[0].value.lower(), vcov.args[1]
        if kind not in _VCOVS:
            choices = 'Give "iid", "hetero" or ~id. For HC2 or HC3, write it with lm_robust().'
            refuse(vcov.spelling, unsupported.OPTIONS.get(kind, choices))
        if (cluster or group) and (kind != "cluster" or (cluster and group)):
            raise InputError("The call gives its standard errors in two ways. Keep one.")
        if named := cluster or group:
            return "clustered", _cluster(named)
        if kind == "cluster" and not absorbed:
            refuse(vcov.spelling, "Name the clusters, as in cluster = ~id.")
        return _VCOVS[kind], absorbed[0] if kind == "cluster" else ()

    def _for_fixest(self, options: FitOptions) -> FitOptions:
        if (listed := self.take("fixef")) is not None:
            options = replace(options, absorbed=(*options.absorbed, *crossings(listed)))
        errors, cluster = self._fixest_errors(options.absorbed)
        options = options.with_errors(errors, cluster)
        if (removal := self.take("fixef.rm")) is not None:
            if removal.value not in _KEEPS_SINGLETONS:
                refuse(f"fixef.rm = {removal.spelling}", 'Give "none" or "singletons".')
            options = replace(options, keeps_singletons=_KEEPS_SINGLETONS[removal.value])
        ssc = self.take("ssc")
        return options if ssc is None else _with_small_sample(options, ssc)

    def _for_estimatr(self, options: FitOptions) -> FitOptions:
        clusters, effects, stated = map(self.take, ("clusters", "fixed_effects", "se_type"))
        known = _CLUSTERED_SE_TYPES if clusters else _SE_TYPES
        se_type = stated.value if stated else "CR2" if clusters else "HC2"
        if se_type not in known:
            choices = ", ".join(f'"{each}"' for each in known)
            having = "With" if clusters else "Without"
            refuse(f"se_type = {se_type}", f"{having} clusters, give one of {choices}.")
        return replace(
            options,
            errors="clustered" if clusters else "classical" if se_type == "classical" else "robust",
            correction=known[se_type],
            cluster=_cluster(clusters) if clusters else (),
            absorbed=crossings(effects) if effects else (),
            keeps_singletons=True,
            counts_nested_levels=True,
        )
