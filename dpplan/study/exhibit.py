"""One table or figure: the cells that it needs, and what is made of their results."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from dpplan.display.document import Tone
from dpplan.display.formatting import listing, percent
from dpplan.study.grid import Grid
from dpplan.study.plots import Panel, Plot
from dpplan.study.pooling import Estimate, error_with_fewer_runs, pooled
from dpplan.study.records import PLUGIN

AGREEMENT_ERRORS = 3
COMPARISON_KEY = (
    "± is our Monte Carlo standard error. ✗ marks a figure of ours that differs from the published "
    "one: a share or a bias by over three standard errors, ours and that of the authors' 20 or 100 "
    "runs combined; an ESS by over 5%; a CI ratio by over 8%; or a figure from the authors' code "
    "by over 4%."
)
GLOSSARY = (
    "A cell is one combination of settings, simulated many times. ε is the privacy budget: more "
    "means less noise. ESS, the effective sample size, is how many records would give the same "
    "precision with no noise. CI ratio is the private interval's width over that of the same fit "
    "without privacy. SNR is the variance that the model explains over that of its error."
)
CHART_KEY = (
    "Bands and bars reach two Monte Carlo standard errors each way. ESS and CI ratio are medians "
    "over runs, and are left out where intervals are invalid. Private bounds cost their own ε, on "
    "top of the ε shown."
)

_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "coverage": ("Coverage", lambda value: percent(value, 1)),
    "power": ("Power", lambda value: percent(value, 1)),
    "relative_bias": ("Relative bias", lambda value: f"{value:.4f}"),
    "bias": ("Bias", lambda value: f"{value:.4f}"),
    "ci_ratio": ("CI ratio", lambda value: f"{value:,.3f}"),
    "ess": ("ESS", lambda value: f"{value:,.0f}"),
    "std_error": ("Standard error", lambda value: f"{value:.5f}"),
}


@dataclass(frozen=True)
class Comparison:
    """A published figure beside ours. They agree if they are within `allowance` of each other."""

    setting: str
    metric: str
    published: float
    ours: Estimate
    allowance: float

    @classmethod
    def within_error(
        cls,
        setting: str,
        rows: pd.DataFrame,
        metric: str,
        published: float,
        *,
        runs: int,
        rounded_to: float,
        varies_like: str = "",
    ) -> "Comparison":
        """For a published mean over `runs` a cell, whose own error counts along with ours."""
        ours = pooled(rows, metric)
        error = math.hypot(ours.error, error_with_fewer_runs(rows, varies_like or metric, runs))
        # Independent errors add in quadrature, and rounding moves a figure by up to half a unit.
        return cls(setting, metric, published, ours, AGREEMENT_ERRORS * error + rounded_to / 2)

    @classmethod
    def within_share(
        cls, setting: str, rows: pd.DataFrame, metric: str, published: float, share: float
    ) -> "Comparison":
        return cls(setting, metric, published, pooled(rows, metric), share * abs(published))

    @property
    def agrees(self) -> bool:
        return abs(self.ours.value - self.published) <= self.allowance

    @property
    def measure(self) -> str:
        return _MEASURES[self.metric][0]

    @property
    def published_text(self) -> str:
        if self.metric in ("coverage", "power"):
            return f"{100 * self.published:.4g}%"
        return f"{self.published:,g}" if self.metric == "ci_ratio" else self._spelt(self.published)

    @property
    def our_text(self) -> str:
        if math.isnan(self.ours.value):
            return "invalid intervals"
        error = self._size(self.ours.error)
        return f"{self._spelt(self.ours.value)} ± {error}{'' if self.agrees else ' ✗'}"

    @property
    def allowance_text(self) -> str:
        return f"± {self._size(self.allowance)}"

    def _size(self, gap: float) -> str:
        """In the figure's last digits, and never 0 unless it is."""
        spelt = self._spelt(gap).removesuffix("%")
        return f"<{spelt[:-1]}1" if gap > 0 and not spelt.strip("0.") else spelt

    def _spelt(self, value: float) -> str:
        spelt = _MEASURES[self.metric][1](value)
        return spelt.removeprefix("-") if not spelt.strip("-0.") else spelt


@dataclass(frozen=True)
class Finding:
    """What the authors state, in our words, and what we find. Our own findings have no `claim`."""

    claim: str
    ours: str
    holds: bool = True


def _nothing(table: pd.DataFrame) -> tuple[()]:
    return ()


@dataclass(frozen=True, eq=False)
class Exhibit:
    name: str
    title: str
    setting: str
    grid: Grid
    drawings: tuple[Callable[[pd.DataFrame], list[Panel]], ...]
    compare: Callable[[pd.DataFrame], Iterable[Comparison]] = _nothing
    check: Callable[[pd.DataFrame], Iterable[Finding]] = _nothing
    note: str = ""  # where we differ from the source, and what is known about why
    tabulate: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # its chart's figures, as text
    chart_key: str = CHART_KEY

    def show(self, table: pd.DataFrame) -> "ExhibitResult":
        return ExhibitResult(self, table)

    @property
    def shows_worst_term(self) -> bool:
        return any(isinstance(each, Plot) and each.terms == "worst" for each in self.drawings)


class ExhibitResult:
    """An exhibit with its results. Plug-ins appear in its charts, and not in its comparisons."""

    def __init__(self, exhibit: Exhibit, table: pd.DataFrame) -> None:
        self.exhibit = exhibit
        self.table = table
        built_in = table[~table[PLUGIN]]
        self.comparisons = tuple(exhibit.compare(built_in))
        self.findings = tuple(exhibit.check(built_in))
        self._compared = [each for each in self.comparisons if not math.isnan(each.ours.value)]
        self._claims = [each for each in self.findings if each.claim]

    @cached_property
    def panels(self) -> list[Panel]:
        return [panel for draw in self.exhibit.drawings for panel in draw(self.table)]

    def panels_for(self, term: str) -> list[Panel]:
        """The charts that show the worst term, for this one term."""
        plots = [each for each in self.exhibit.drawings if isinstance(each, Plot)]
        return [panel for plot in plots for panel in replace(plot, terms=(term,))(self.table)]

    @property
    def tone(self) -> Tone:
        judged = [each.agrees for each in self._compared] + [each.holds for each in self._claims]
        return "neutral" if not judged else "good" if all(judged) else "caution"

    @property
    def headline(self) -> str:
        """How much of what was published we reproduce; or else our own first finding."""
        sentences = []
        if agreements := [each.agrees for each in self._compared]:
            sentences.append(f"We match {_count(agreements, 'published figure')}.")
        if differing := [f"{c.measure} ({c.setting})" for c in self._compared if not c.agrees]:
            sentences.append(f"We differ on: {listing(differing, 3)}.")
        if missing := len(self.comparisons) - len(self._compared):
            sentences.append(f"For {missing} more we give none, as the intervals are invalid.")
        if claims := [each.holds for each in self._claims]:
            sentences.append(f"We confirm {_count(claims, 'stated finding')}.")
        return " ".join(sentences or [each.ours for each in self.findings[:1]])

    def comparison_table(self) -> pd.DataFrame:
        """Published beside ours; with several measures, published above ours."""
        if len({each.metric for each in self.comparisons}) == 1:
            rows = [
                (each.setting, each.published_text, each.our_text, each.allowance_text)
                for each in self.comparisons
            ]
            return pd.DataFrame(rows, columns=["Setting", "Published", "Ours", "Gap allowed"])
        lines: dict[tuple[str, str], dict[str, str]] = {}
        for each in self.comparisons:
            for source, text in (("Published", each.published_text), ("Ours", each.our_text)):
                labels = {"Setting": "" if source == "Ours" else each.setting, "Source": source}
                lines.setdefault((each.setting, source), labels)[each.measure] = text
        return pd.DataFrame(list(lines.values()))

    def finding_table(self) -> pd.DataFrame:
        rows = [(each.claim, each.ours, "✓ yes" if each.holds else "✗ no") for each in self._claims]
        return pd.DataFrame(rows, columns=["The authors find", "We find", "Confirmed"])

    @property
    def own_findings(self) -> list[str]:
        """Those that neither the headline nor the table of findings gives."""
        return [
            each.ours for each in self.findings if not each.claim and each.ours != self.headline
        ]


def _count(outcomes: Sequence[bool], noun: str) -> str:
    count = len(outcomes)
    nouns = noun if count == 1 else f"{noun}s"
    if all(outcomes):
        return " ".join([{1: "the", 2: "both"}.get(count, f"all {count}"), nouns])
    return f"{sum(outcomes) or 'none'} of {count} {nouns}"
