"""Why a term falls short, and what to do about it, in plain words."""

import math

from dpplan.data.formula.values import resolve
from dpplan.display.formatting import exact_percent, listing, number, percent
from dpplan.plan.remedy import Cause
from dpplan.population.structure import Feature
from dpplan.population.tails import TOO_FEW_REMEDY
from dpplan.regression.assessment.draws import Setting
from dpplan.regression.assessment.metrics import MAX_COVERAGE_LOSS, Metrics
from dpplan.regression.assessment.model_miss import why_the_model_misses
from dpplan.regression.mechanisms.base import MECHANISMS
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.presets import preset_name

# In standard deviations of the estimate. A bias this large costs a 95% interval over two points of
# coverage, about half of the usual loss that makes it invalid. The loss grows with its square.
_BIAS_TO_BLAME = 0.45


class Diagnosis:
    """The causes for one term of one result."""

    def __init__(self, plan: RegressionPlan, setting: Setting, metrics: Metrics, term: int) -> None:
        self._plan = plan
        self._setting = setting
        self._model = setting.model
        self._metrics = metrics
        self._index = term
        self._term = setting.terms[term]
        self._figures = {name: float(values[term]) for name, values in metrics.figures.items()}

    def of_invalid_intervals(self) -> Cause:
        figures, privacy = self._figures, self._plan.privacy
        checks = self._metrics.validity
        too_often_repaired = not checks["repaired"].holds[self._index]
        if not checks["failed"].holds[self._index] or (
            self._empty_category_chance() > max(0.05, figures["repaired"] / 2)
        ):
            return self._failed()
        if too_often_repaired and not privacy.repairs_sums:
            return self._failed()
        if too_often_repaired:
            return (
                self._escaped() if figures["escaped"] > figures["repaired"] / 2 else self._noisy()
            )
        held = percent(float(checks["coverage"].value[self._index]))
        missing = f"The intervals for {self._term} hold the right value in {held} of runs"
        bias = self._setting.clipping_bias[self._index]
        strictness = math.sqrt(privacy.most_coverage_loss / MAX_COVERAGE_LOSS)
        harmful = _BIAS_TO_BLAME * strictness * self._metrics.spread[self._index]
        biased, own_bias = abs(bias) > harmful, figures["bias"] - bias
        if not privacy.is_unbiased and abs(own_bias) > max(harmful, abs(bias)):
            return privacy.why_biased(missing, own_bias)
        is_narrower = self._metrics.private_se[self._index] < self._metrics.se[self._index]
        if privacy.only_classical_errors and self._model.errors != "classical" and is_narrower:
            return Cause(
                "classical",
                "only classical errors",
                f"{missing}, because {privacy.label} gives only classical standard errors, and "
                f"here those are smaller than the {self._model.errors} ones.",
                f"More ε won't widen them. {self._other_mechanism()}".strip(),
            )
        if privacy.ignores_noise and not biased:
            return Cause(
                "naive",
                "intervals ignore the noise",
                f"{missing}, because asymptotic intervals leave out the privacy noise.",
                "Raise ε until the noise is small beside the standard error."
                if self._is_fixed("interval")
                else "Use bootstrap intervals, which count it.",
            )
        if biased:
            return self._clipping(missing, held)
        if figures["escaped"] > 0.05:
            return self._escaped()
        return privacy.why_too_narrow(missing)

    def _is_fixed(self, key: str) -> bool:
        return self._plan.server is not None and key in self._plan.server.settings

    def _other_mechanism(self) -> str:
        if self._is_fixed("mechanism"):
            return "This server gives no others."
        able = [
            kind
            for kind in MECHANISMS.values()
            if kind.can_release(self._plan.estimator, [Feature.ERRORS])
            and not kind.only_classical_errors
        ]
        labels = listing([kind.label for kind in able])
        offer = f"Use a mechanism that gives such errors: {labels} do." * bool(able)
        return " ".join(filter(None, [offer, *(kind.status for kind in able)]))

    def _clipping(self, missing: str, held: str) -> Cause:
        setting, is_public = self._setting, self._plan.privacy.uses_limits
        bias, unseen = setting.clipping_bias[self._index], setting.unseen_bias[self._index]
        what = "values to the bounds"
        remedy = "Widen the limits." if is_public else "Use wider, public limits."
        clipped = [each.name for each in setting.bounds if each.clipped_share]
        servers = self._plan.server.limits if self._plan.server else {}
        in_file = [setting.file.originals.get(name, "") for name in clipped]
        are_servers = bool(clipped) and all(resolve(name, servers) in servers for name in in_file)
        if is_public and are_servers:
            remedy = "This server sets the limits. Transform a long tail, as with log()."
        elif not is_public and self._is_fixed("bounds"):
            remedy = "This server sets the bounds. Transform a long tail, as with log()."
        if self._model.unit and self._plan.data and self._plan.data.unit_rows:
            what += f", and units to {self._model.unit_rows} rows,"
            remedy = "Widen the limits, or let a unit count for more rows."
        shift = f"Clipping {what} shifts the estimate by {number(bias, 2)}"
        if 2 * abs(unseen) > abs(bias):
            missing = f"The intervals for {self._term} could hold the right value in {held} of runs"
            values = f"values of {listing(clipped, 3)}" if clipped else "values"
            shift = (
                f"{setting.n:,} records are likely to hold {values} beyond any in the file's "
                f"{setting.file.rows:,} rows. Clipping them may shift the estimate by "
                f"{number(abs(bias), 2)}"
            )
            if is_public:
                remedy = remedy if are_servers else "Use the default limits, which allow for them."
                remedy += (
                    " If no value can pass a limit, say so in the row filter, as in age <= 90."
                )
        reason = f"{missing}. {shift}, and that bias doesn't shrink as the intervals do."
        return Cause("clipping", "clipping bias", reason, remedy)

    def of_small_file(self) -> Cause:
        return Cause("small file", "too few rows", self._setting.too_few_rows, TOO_FEW_REMEDY)

    @property
    def _missed(self) -> list[str]:
        checks = self._metrics.tolerances
        return [name for name, check in checks.items() if not check.holds[self._index]]

    def missed_tolerance(self) -> str:
        """The first tolerance that fails, and whose it is."""
        tolerances, name = self._plan.tolerances, self._missed[0]
        assured = exact_percent(tolerances.assurance)
        what = {
            "meets_ci_ratio": "width: intervals at most "
            f"{exact_percent(tolerances.ci_ratio - 1)} wider, in {assured} of runs",
            "significance_match": "significance: another call than without privacy in at most "
            f"{exact_percent(tolerances.significance_mismatch)} of runs",
            "meets_error": "error: an estimate within "
            f"{exact_percent(tolerances.relative_error)} of the one without privacy, in {assured} "
            "of runs",
            "sign_match": "sign: a wrong one in at most "
            f"{exact_percent(tolerances.sign_mismatch)} of runs",
        }[name]
        preset = preset_name(tolerances)
        whose = f"the {preset.lower()}'s" if preset else "your own"
        return f"That misses {whose} tolerance for {what}."

    def of_missed_tolerance(self, focus_count: int) -> Cause:
        checks, missed = self._metrics.tolerances, self._missed
        survivors = 1 - self._figures["failed"]
        if all(self._figures[name] / survivors >= checks[name].floor for name in missed):
            return self._failed()
        if self._figures["escaped"] > 0.15:
            return self._escaped()
        tolerances, name, own = self._plan.tolerances, missed[0], self._model.name
        claim = {
            "meets_ci_ratio": f"interval is within {tolerances.ci_ratio:g} times {own}'s width",
            "significance_match": f"test agrees with {own} on significance",
            "meets_error": f"estimate is within {percent(tolerances.relative_error)} of {own}'s",
            "sign_match": f"estimate has the same sign as {own}'s",
        }[name]
        share, floor = self._figures[name], float(checks[name].floor)
        decimals = int(percent(share) == percent(floor))
        return Cause(
            "noise",
            "too much noise",
            f"For {self._term}, the private {claim} in {percent(share, decimals)} of runs, and "
            f"{percent(floor)} are needed.",
            f"Raise ε or n{', focus on fewer terms' * (focus_count > 1)}, or set a tolerance that "
            "suits your question.",
        )

    def of_model_missing(self) -> Cause:
        miss = why_the_model_misses(self._plan, self._setting, self._metrics, self._index)
        return Cause(
            "model",
            f"{self._model.name} itself misses",
            f"Even without privacy, the intervals for {self._term} hold the truth in "
            f"{percent(self._metrics.like_coverage[self._index])} of runs, because {miss.why}.",
            f"No ε fixes that: {miss.remedy}",
        )

    def _empty_category_chance(self) -> float:
        return float((1 - self._setting.rarest_share) ** self._setting.n)

    def _failed(self) -> Cause:
        setting, privacy = self._setting, self._plan.privacy
        share = self._figures["failed"]
        failing = f"{percent(share)} of runs give no usable answer for {self._term}"
        if self._empty_category_chance() > share / 4:
            return Cause(
                "failed",
                "a category is empty",
                f"{failing}, because a category is too rare for this n: {setting.rarest_category} "
                f"averages {number(setting.n * setting.rarest_share, 2)} of {setting.n:,} rows, "
                "and is often empty.",
                "Raise n, or merge that category with another.",
            )
        if fault := self._metrics.fault:
            reason = f"{failing}. The first time, {fault}."
            return Cause("failed", "runs fail", reason, "Mend the plug-in, or raise n or ε.")
        return privacy.why_runs_fail(failing, setting.n)

    def _escaped(self) -> Cause:
        figures = self._figures
        escaping = [each for each in self._setting.bounds if each.escaped_share > 0.02]
        tied = [each for each in escaping if each.tied and each.escaped_share > 0.5]
        effect = "The noise grows with the bounds"
        if figures["repaired"] > 0.005:
            effect += f", and swamps the data in {percent(figures['repaired'])} of runs"
            if self._model.is_plain:
                effect += ", whose repaired intervals can look narrow but are wrong"
        if tied and self._plan.privacy.bounds == "dp-range":
            worst = tied[0]
            return Cause(
                "ties",
                "bounds escape on ties",
                f"Many rows are tied at the least or greatest value of "
                f"{listing([each.name for each in tied])}, so at any n the private bounds land far "
                f"outside the data (typically {number(worst.lower)} to {number(worst.upper)} for "
                f"{worst.name}). {effect}.",
                "This server sets the bounds. Enter such a column as a factor, or leave it out."
                if self._is_fixed("bounds")
                else "Use public limits, or adaptive bounds.",
            )
        return Cause(
            "escaped",
            "bounds escape",
            f"With {self._setting.n:,} rows, too few lie in the tails to estimate bounds "
            f"privately, so in {percent(figures['escaped'])} of runs a bound escapes far outside "
            f"the data. {effect}.",
            "More ε for the regression won't move the bounds: "
            f"{'use public limits, or ' * (not self._is_fixed('bounds'))}spend more on bounds.",
        )

    def _noisy(self) -> Cause:
        result = (
            "the server must repair the sums to fit at all. Repaired intervals can look narrow, "
            "but they are wrong"
        )
        return Cause(
            "repaired",
            "noise swamps the data",
            f"In {percent(self._figures['repaired'])} of runs the noise swamps the data, and "
            f"{result if self._model.is_plain else 'leaves nothing to fit'}.",
            "Raise ε or n, or tighten the bounds.",
        )
