"""Stata's estimation commands, and how they differ from each other."""

from dataclasses import dataclass, replace

from dpplan.data.formula.method import Correction, Family


@dataclass(frozen=True)
class StataCommand:
    """In the lists of options, a colon marks the shortest abbreviation."""

    name: str
    options: str  # those that matter, beyond the standard errors and level()
    harmless: str = ""  # those that change neither the fit nor its errors, beyond the usual
    family: Family = "linear"
    classical: Correction = "terms"
    robust: Correction = "terms"
    weights: str = "afp"  # the kinds that it takes, its default first
    takes_instruments: bool = False
    drops_singletons: bool = False

    @property
    def is_xt(self) -> bool:
        return self.name.startswith("xt")


_SEARCH = (
    "nolog log iter:ate dif:ficult tech:nique tol:erance ltol:erance nrtol:erance tr:ace from "
    "grad:ient showstep nocoef asis"
)
_HDFE = (
    "res:iduals tol:erance maxit:erations iter:ate compact pool:size v:erbose nosamp:le nowarn "
    "nofoot:note time:it tech:nique accel:eration tra:nsform fast"
)
_FIRST_STAGE = "first ffirst rf noid savefirst savefp:refix saverf saverfp:refix endog:test orthog"

_REGRESS = StataCommand("regress", "noc:onstant a:bsorb hc2 hc3", "b:eta plus dep:name")
_LOGIT = StataCommand("logit", "noc:onstant or", _SEARCH, "logit", "none", "units", "fp")
_PROBIT = replace(_LOGIT, name="probit", options="noc:onstant", family="probit")
_IVREGRESS = StataCommand(
    "ivregress", "noc:onstant small", "first", "linear", "none", "none", takes_instruments=True
)
_IVREG2 = replace(_IVREGRESS, name="ivreg2", harmless=f"{_FIRST_STAGE} partial nofo:oter")
_XT = "fe i nonest dfadj"

COMMANDS = {
    **dict.fromkeys(("reg", "regr", "regre", "regres", "regress"), _REGRESS),
    "areg": StataCommand("areg", "a:bsorb hc2 hc3"),
    "xtreg": StataCommand("xtreg", _XT),
    # Its noconstant only hides a constant that the absorbed effects hold anyway.
    "reghdfe": StataCommand(
        "reghdfe",
        "a:bsorb noa:bsorb keepsin:gletons",
        f"{_HDFE} nocon:stant con:stant",
        weights="fap",
        takes_instruments=True,
        drops_singletons=True,
    ),
    "ivregress": _IVREGRESS,
    "ivreg": StataCommand("ivreg", "noc:onstant", "first b:eta", takes_instruments=True),
    "ivreg2": _IVREG2,
    "ivreghdfe": replace(
        _IVREG2,
        name="ivreghdfe",
        options="noc:onstant small a:bsorb keepsin:gletons",
        harmless=f"{_IVREG2.harmless} {_HDFE}",
        drops_singletons=True,
    ),
    "xtivreg": StataCommand("xtivreg", _XT, "first small", weights="", takes_instruments=True),
    **dict.fromkeys(("logi", "logit"), _LOGIT),
    "logistic": replace(_LOGIT, name="logistic", options="noc:onstant or coef"),
    **dict.fromkeys(("prob", "probi", "probit"), _PROBIT),
    "poisson": replace(_LOGIT, name="poisson", options="noc:onstant ir:r", family="poisson"),
    "glm": StataCommand(
        "glm", "noc:onstant f:amily l:ink ef:orm", f"{_SEARCH} ml", robust="units", weights="fap"
    ),
}
