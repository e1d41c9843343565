"""All that a command says beyond its terms and its filter, in either language."""

from dataclasses import dataclass, replace

from dpplan.data.formula import unsupported
from dpplan.data.formula.method import Correction, Errors, Family
from dpplan.data.formula.unsupported import refuse

# The columns whose combinations of values are the groups. Most often there is one.
Crossing = tuple[str, ...]

MOST_ABSORBED = 2


@dataclass(frozen=True)
class FitOptions:
    """The defaults are those of ordinary least squares."""

    family: Family = "linear"
    errors: Errors = "classical"
    correction: Correction = "terms"
    cluster: Crossing = ()
    absorbed: tuple[Crossing, ...] = ()
    weights: str = ""  # an expression, in R
    repeats_rows: bool = False  # the weights are frequencies
    has_constant: bool = True  # an intercept, or absorbed effects in its place
    keeps_singletons: bool = False  # the rows that are alone in an absorbed level
    counts_nested_levels: bool = False

    @property
    def group_columns(self) -> list[str]:
        return [name for crossing in (*self.absorbed, self.cluster) for name in crossing]

    def tidied(self) -> "FitOptions":
        """Without the settings that have no effect, so that the same fit has the same options."""
        absorbed = tuple({frozenset(each): each for each in self.absorbed}.values())
        can_nest = bool(absorbed and self.cluster) and self.correction == "terms"
        return replace(
            self,
            absorbed=absorbed,
            has_constant=self.has_constant or bool(absorbed),
            keeps_singletons=self.keeps_singletons and bool(absorbed),
            counts_nested_levels=self.counts_nested_levels and can_nest,
        )

    def with_errors(self, errors: Errors, cluster: Crossing = ()) -> "FitOptions":
        """With the correction that R's usual call for those errors makes."""
        correction: Correction = "terms"
        if errors == "classical" and self.family != "linear":
            correction = "none"
        elif errors != "classical" and (self.family, self.correction) == ("linear", "hc2"):
            correction = "hc2"
        return replace(self, errors=errors, cluster=cluster, correction=correction)

    def check(self, has_instruments: bool) -> None:
        absorbed = " ".join(map(crossing_name, self.absorbed))
        if self.family != "linear" and self.absorbed:
            refuse(f"{self.family} absorbing {absorbed}", unsupported.ABSORBED_IN_NON_LINEAR)
        if self.family != "linear" and has_instruments:
            refuse(f"{self.family} with instruments", unsupported.INSTRUMENTS_IN_NON_LINEAR)
        if len(self.absorbed) > MOST_ABSORBED:
            refuse(absorbed, unsupported.THREE_ABSORBED)


def crossing_name(crossing: Crossing) -> str:
    return "#".join(crossing)
