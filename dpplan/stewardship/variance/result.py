"""The fitted model, in figures, words and charts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from dpplan.display.charts.spec import Axis, Chart, Series
from dpplan.display.formatting import counted, number, percent
from dpplan.stewardship.variance.areas import PreparedAreas
from dpplan.stewardship.variance.fit import ESTIMATES, AreaFit
from dpplan.stewardship.variance.initial import percent_errors
from dpplan.stewardship.variance.plan import ModelName
from dpplan.stewardship.wording import paragraphs, shown

_CLEARLY_WORSE = 0.02  # of the RMSE: the margin that benchmarks/count_noise.py allows
_UNLIKE = 2  # two releases whose errors differ this many times over aren't alike
_LARGEST_SHARE = 0.05
_KNOWN = ("published", "s2", "degrees", "floored", "state", "decile", "mape")
_DECILE_HEADINGS = {
    "decile": "Decile",
    "areas": "Areas",
    "mape": "MAPE",
    "initial_sd": "Initial noise (SD)",
    "noise_sd": "Fitted noise (SD)",
    "rmse_published": "RMSE, published",
    "rmse_model": "RMSE, model",
    "coverage": "Intervals that cover",
}
_PARAMETER_HEADINGS = {
    "part": "Part",
    "term": "Term",
    "mean": "Mean",
    "sd": "SD",
    "rhat": "R-hat",
    "effective_draws": "Effective draws",
}


@dataclass(frozen=True, eq=False)
class CountNoise:
    summary: pd.DataFrame  # one row an area, without the reference counts, which may be secret
    parameters: pd.DataFrame
    reference: "pd.Series[float] | None"
    demonstration: "pd.Series[float] | None"
    model: ModelName  # the one that was fitted
    account: str
    fit_cautions: tuple[str, ...]
    confidence: float
    simulated: bool
    deciles: str
    file_notes: tuple[str, ...]

    @classmethod
    def of(cls, prepared: PreparedAreas, fit: AreaFit, level: float, *, simulated: bool) -> Self:
        """Both models give the same columns. Those about the sampler are empty without one."""
        known = prepared.table
        names = ["area", *ESTIMATES, *(name for name in _KNOWN if name in known), "rhat"]
        return cls(
            summary=known.join(fit.areas).reindex(columns=names),
            parameters=fit.parameters.reindex(columns=list(_PARAMETER_HEADINGS)),
            reference=known.get("reference"),
            demonstration=known.get("demonstration"),
            model=prepared.model,
            account=fit.account,
            fit_cautions=fit.cautions,
            confidence=level,
            simulated=simulated,
            deciles=prepared.deciles,
            file_notes=prepared.notes,
        )

    def _accuracy(self, groups: "pd.Series[int]") -> pd.DataFrame:
        assert self.reference is not None
        areas, truth = self.summary, self.reference
        squares = {
            "initial_sd": areas["s2"],
            "noise_sd": areas["variance"],
            "rmse_published": (areas["published"] - truth) ** 2,
            "rmse_model": (areas["estimate"] - truth) ** 2,
        }
        table = pd.DataFrame(squares).groupby(groups).mean() ** 0.5
        table.insert(0, "areas", truth.groupby(groups).size())
        if self.demonstration is not None:
            errors = percent_errors(np.asarray(self.demonstration, float), np.asarray(truth, float))
            table.insert(1, "mape", pd.Series(errors).groupby(groups).mean())
        table["coverage"] = truth.between(areas["lower"], areas["upper"]).groupby(groups).mean()
        return table.reset_index()

    @cached_property
    def by_decile(self) -> pd.DataFrame | None:
        """Accuracy against the reference counts, with the states' deciles pooled."""
        return None if self.reference is None else self._accuracy(self.summary["decile"])

    @cached_property
    def overall(self) -> "pd.Series[float] | None":
        if self.reference is None:
            return None
        return self._accuracy(self.summary["decile"] * 0).drop(columns="decile").iloc[0]

    @cached_property
    def largest(self) -> "pd.Series[float] | None":
        """Accuracy in the 5% of areas with the largest reference counts, and any that tie."""
        if (truth := self.reference) is None:
            return None
        is_large = (truth >= truth.quantile(1 - _LARGEST_SHARE)) & (truth > truth.min())
        return self._accuracy(is_large.astype(int)).iloc[-1, 1:]

    @property
    def noise_sd(self) -> float:
        return float(np.sqrt(self.summary["variance"].mean()))

    @property
    def _change_in_error(self) -> float | None:
        if self.overall is None or not self.overall["rmse_published"]:
            return None
        return float(self.overall["rmse_model"] / self.overall["rmse_published"] - 1)

    @property
    def headline(self) -> str:
        low, high = np.sqrt(self.summary["variance"].quantile([0.1, 0.9]))
        span = f", and ±{number(low, 2)} to ±{number(high, 2)} in eight areas out of ten"
        noise = (
            f"The published figures carry noise of about ±{number(self.noise_sd, 2)} (one standard "
            f"deviation){span if high > 1.1 * low else ''}."
        )
        if (change := self._change_in_error) is None:
            return noise
        if abs(change) < 0.005:
            return f"{noise} The model's estimates are no closer to the reference counts."
        side = "closer to" if change < 0 else "further from"
        return (
            f"{noise} The model's estimates are {percent(abs(change))} {side} the reference counts."
        )

    @property
    def _advice(self) -> str:
        if self.model == "counts":
            return "Check that the noise in the published counts is like the noise you described."
        return "This model gives all areas the same unexplained variance. Try the one for counts."

    def _unlike_releases(self) -> list[str]:
        if self.demonstration is None or self.reference is None:
            return []
        published, trial = (
            float(np.abs(counts - self.reference).mean())
            for counts in (self.summary["published"], self.demonstration)
        )
        # The allowance is for releases in which only a few counts are off at all.
        if max(published, trial) <= _UNLIKE * min(published, trial) + 10 / len(self.summary):
            return []
        return [
            f"The published counts are on average {number(published)} from the reference counts, "
            f"and the demonstration counts {number(trial)}. If the published counts are of another "
            "year, ignore the errors and coverage shown. If not, the two releases have different "
            "noise, and the variances and intervals are wrong."
        ]

    @property
    def cautions(self) -> list[str]:
        cautions = self._unlike_releases()
        if (self._change_in_error or 0) > _CLEARLY_WORSE:
            cautions.append(
                f"Keep the published counts: the model's estimates are worse. {self._advice}"
            )
        if count := int(self.summary["floored"].sum()):
            cautions.append(
                f"The initial variance is 0 for {counted(count, 'area')}. It is raised to that of "
                "one count off by one in the group, and flagged in the column floored."
            )
        if self.demonstration is not None and self.demonstration.equals(self.summary["published"]):
            cautions.append(
                "The model is fitted to the release that gave the initial variances, which "
                "flatters it. Fit it to a second release if you have one."
            )
        return [*cautions, *self.fit_cautions, *self._short_coverage()]

    def _short_coverage(self) -> list[str]:
        if self.by_decile is None or self.largest is None:
            return []
        # Zeros are easy to cover, and can hide how badly the other areas fare.
        counted_in = self._accuracy((self.summary["published"] != 0).astype(int)).tail(1)
        table = pd.concat([self.by_decile, counted_in, self.largest.to_frame().T])
        table["place"] = [f"In decile {decile}" for decile in self.by_decile["decile"]] + [
            "Where the published count isn't 0,",
            "In the largest 5% of areas",
        ]
        level = self.confidence
        # Three binomial standard errors, and at least five points.
        chance = 3 * np.sqrt(level * (1 - level) / table["areas"])
        short = table[table["coverage"] < level - np.maximum(chance, 0.05)]
        return [
            f"{worst['place']} only {percent(worst['coverage'])} of the {level * 100:g}% intervals "
            f"hold the reference count. {self._advice}"
            for worst in short.nsmallest(1, "coverage").to_dict("records")
        ]

    @property
    def shown_deciles(self) -> pd.DataFrame:
        assert self.by_decile is not None and self.overall is not None and self.largest is not None
        rows = [
            *self.by_decile.to_dict("records"),
            {"decile": "All", **self.overall},
            {"decile": "Largest 5%", **self.largest},
        ]
        table = pd.DataFrame(rows).astype({"areas": int})
        for name in {"mape", "coverage"}.intersection(table.columns):
            table[name] = table[name].map(lambda share: percent(share, 1))
        return shown(table, _DECILE_HEADINGS)

    @property
    def shown_parameters(self) -> pd.DataFrame:
        rhat = self.parameters["rhat"].map("{:.3f}".format, na_action="ignore")
        return shown(
            self.parameters.assign(rhat=rhat).dropna(axis=1, how="all"), _PARAMETER_HEADINGS
        )

    def chart(self) -> Chart:
        if (table := self.by_decile) is None:
            some = self.summary.iloc[:: 1 + len(self.summary) // 2000]
            points = Series("Area", some["published"], np.sqrt(some["variance"]), "points")
            title = "Each area's noise against its published figure"
            return Chart(title, Axis("Published figure"), Axis("Noise (SD)"), (points,))
        lines = {"rmse_published": "Published counts", "rmse_model": "The model's estimates"}
        top = 1.1 * float(table[list(lines)].to_numpy().max()) or 1.0
        return Chart(
            "Error against the reference counts",
            Axis(f"{self.deciles} (1 is the smallest)"),
            Axis("Root mean squared error", span=(0, top)),
            tuple(Series(label, table["decile"], table[name]) for name, label in lines.items()),
        )

    def describe(self) -> str:
        accuracy = () if self.by_decile is None else (f"{self.deciles}:", self.shown_deciles)
        return paragraphs(
            "These counts are simulated." * self.simulated,
            self.headline,
            *accuracy,
            self.shown_parameters,
            self.account,
            *self.cautions,
            *self.file_notes,
            "Add --csv for each area's estimate, variance and interval.",
        )
