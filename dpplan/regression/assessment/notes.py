"""What a reader should know beside a verdict."""

import numpy as np

from dpplan.display.formatting import counted, listing, number, percent
from dpplan.privacy.margins import USUAL_POWER
from dpplan.regression.assessment.draws import Setting
from dpplan.regression.assessment.metrics import Metrics
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.plan import RegressionPlan

_LEAST_SHARE_OF_THE_ERROR = 0.95  # which costs a 95% interval about a point of coverage


def _unit_note(privacy: Mechanism, setting: Setting) -> str:
    """Whom the guarantee protects, where rows come in groups. A file's own note may say it."""
    model, file = setting.model, setting.file
    if not privacy.is_formally_private:
        return ""
    if privacy.unit_of(model):
        most = counted(model.unit_rows, "row")
        guarantee = privacy.guarantee_for(model.unit)
        return f"The guarantee is {guarantee}. Each counts for at most {most}."
    if (group := model.group or file.repeated_id) and not file.repeats:
        return (
            f'The guarantee is per row. If the rows with one "{group}" are one person\'s, make '
            "that column the privacy unit."
        )
    return ""


def _setting_notes(privacy: Mechanism, n: int) -> list[str]:
    notes = [privacy.warning]
    if privacy.uses_delta and privacy.delta * n > 1:
        notes.append(
            f"δ = {privacy.delta:g} is above 1/n, so the guarantee would allow some records to be "
            f"exposed outright. Servers usually ask for well under {1 / n:.1g}."
        )
    if privacy.limits and not privacy.uses_limits:
        notes.append("The plan's limits are not used: they count only with public bounds.")
    return notes


def verdict_notes(
    plan: RegressionPlan, setting: Setting, metrics: Metrics, focus: list[int]
) -> list[str]:
    notes = [*setting.file.notes, *_setting_notes(plan.privacy, setting.n)]
    notes += [_unit_note(plan.privacy, setting), *setting.model.notes]
    if plan.data and plan.data.unit_rows and not setting.model.unit:
        notes.append("The plan's most rows for a unit is not used, since its unit is the row.")
    alike = [setting.terms[i] for i in focus if setting.terms[i] in setting.model.alike_in_clusters]
    if alike and setting.n > setting.file.rows:
        notes.append(
            f"For {listing(alike)}, the file's clusters differ no more than luck explains, so the "
            "intervals are taken to shrink with n. If the clusters do differ, the real intervals "
            "will be wider and the power lower, with or without privacy."
        )
    if plan.privacy.only_classical_errors:
        notes.append(plan.privacy.describe_model(setting.model))
    if plan.privacy.ignores_noise and metrics.valid[focus].all():
        notes.append(
            "Asymptotic intervals leave out the privacy noise, so their width hides its cost. The "
            "effective sample size counts it."
        )
    known, counts = metrics.effect_is_known, np.asarray(metrics.tolerances["sign_match"].counts)
    if unknown := [i for i in focus if not known[i]]:
        sizes = [
            f"{number(metrics.detectable_effect[i], 2)} for {setting.terms[i]}"
            for i in unknown
            if metrics.valid[i]
        ]
        behind = setting.model.behind(unknown)
        is_derived = max(unknown) >= setting.model.coefficients
        of = f" of {listing([term for term in behind if term not in plan.effects])}" * is_derived
        finds = f"The smallest effect detectable with {percent(USUAL_POWER)} power is "
        notes.append(
            f"The file can't tell the effect of {listing([setting.terms[i] for i in unknown])} "
            "from 0, so there is no power to report, and only the intervals' width is judged. "
            f"{f'{finds}{listing(sizes)}. ' * bool(sizes)}Assume an effect{of} to get its power."
        )
    if near_zero := [
        setting.terms[i] for i in focus if metrics.valid[i] and known[i] and not counts[i]
    ]:
        notes.append(
            f"Even {setting.model.name} detects {listing(near_zero)} in under half of runs. Sign "
            "and relative error mean little so near zero, and don't count towards the verdict "
            "there."
        )
    return [note for note in notes if note]


def doubts_on_tests(setting: Setting, metrics: Metrics) -> list[tuple[str, str]]:
    """For each joint test that falls short: a few words for a verdict's label, and a sentence."""
    tests, doubts = metrics.tests, []
    for index, test in enumerate(setting.tests):
        own = {name: percent(values[index]) for name, values in tests.figures.items()}
        if np.isnan(tests.figures["size"][index]):
            doubts.append(("a joint test has no answer", f'No run answers "{test.name}".'))
        elif not tests.valid[index]:
            sentence = f'"{test.name}" rejects a true hypothesis in {own["size"]} of runs.'
            doubts.append(("a joint test can't be trusted", sentence))
        elif not tests.keeps_power[index]:
            power = f"{own['power']} power, against {own['ols_power']} without privacy"
            doubts.append(("a joint test loses power", f'"{test.name}" has {power}.'))
    return doubts


def doubts_on_errors(
    plan: RegressionPlan, setting: Setting, metrics: Metrics, focus: list[int]
) -> list[tuple[str, str]]:
    """Likewise, where a server's classical errors stand in for larger ones."""
    if not plan.privacy.only_classical_errors or setting.model.errors == "classical":
        return []
    ratios = metrics.private_se / metrics.se
    if ratios[worst := min(focus, key=lambda term: ratios[term])] >= _LEAST_SHARE_OF_THE_ERROR:
        return []
    sentence = (
        f"For {setting.terms[worst]}, the released standard error is {percent(1 - ratios[worst])} "
        f"below the {setting.model.errors} one, and its intervals cover "
        f"{percent(metrics.figures['coverage'][worst])}."
    )
    return [("the released intervals are too narrow", sentence)]
