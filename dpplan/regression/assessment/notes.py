"""What a reader should know beside a verdict."""

from itertools import compress

import numpy as np

from dpplan.display.formatting import counted, listing, number, percent, ratio
from dpplan.population.structure import Feature
from dpplan.population.units import may_name_a_unit, names_a_place_or_period
from dpplan.privacy.margins import USUAL_POWER
from dpplan.regression.assessment.draws import Setting
from dpplan.regression.assessment.metrics import Metrics
from dpplan.regression.mechanisms.base import MECHANISMS, Mechanism, errors_in_words
from dpplan.regression.plan import RegressionPlan

_LEAST_SHARE_OF_THE_ERROR = 0.95  # which costs a 95% interval about a point of coverage


def _unit_note(plan: RegressionPlan, setting: Setting) -> str:
    """Whom the guarantee protects, where rows come in groups. A file's own note may say it."""
    privacy, model, file = plan.privacy, setting.model, setting.file
    if not privacy.is_formally_private:
        return ""
    if privacy.unit_of(model):
        cap = f" Each counts for at most {counted(model.unit_rows, 'row')}." * privacy.caps_units
        return f"The guarantee is {privacy.guarantee_for(model.unit)}.{cap}"
    if file.repeats:
        return ""
    may_be_people = may_name_a_unit(model.cluster) and not names_a_place_or_period(model.cluster)
    is_open = plan.data is not None and not plan.data.group_choices.by_row
    if model.has_large_clusters and may_be_people and is_open:
        return (
            f'The guarantee is per row. If "{model.cluster}" names a person, make it the unit, '
            "which protects all of a person's rows and makes more data mean more people."
        )
    if group := model.group or file.repeated_id:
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
    if privacy.limits and privacy.takes_bounds and not privacy.uses_limits:
        notes.append("The plan's limits are not used: they count only with public bounds.")
    return notes


def _errors_note(privacy: Mechanism, setting: Setting, metrics: Metrics, focus: list[int]) -> str:
    """Where the release's errors are not of the kind that was typed."""
    typed, compared = setting.model, privacy.as_compared(setting.model)
    if compared == typed or not metrics.valid[focus].all():
        return ""
    covered = metrics.figures["ols_coverage"]
    worst = min(focus, key=lambda term: covered[term])
    return (
        f"The release has {errors_in_words(compared)}, so its widths are compared with those of "
        f"{typed.name} with such errors. Without privacy, intervals from the model's "
        f"{errors_in_words(typed)} cover {percent(covered[worst])} for {setting.terms[worst]}"
        f"{', the lowest in focus' * (len(focus) > 1)}."
    )


def _focus_note(plan: RegressionPlan, setting: Setting, metrics: Metrics, focus: list[int]) -> str:
    """Why the other terms' intervals are wide."""
    ratios = metrics.figures["ci_ratio"]
    if not (plan.privacy.favours_focus and metrics.valid[focus].all()):
        return ""
    is_wide = metrics.valid & (ratios > max(plan.tolerances.ci_ratio, ratios[focus].max()))
    if not is_wide.any():
        return ""
    return (
        "The server favours the terms in focus. Among the rest, the intervals for "
        f"{listing(list(compress(setting.terms, is_wide)))} are {'up to ' * int(is_wide.sum() > 1)}"
        f"{ratio(ratios[is_wide].max())} times as wide as without privacy. If you need one of "
        "them, add it to the terms you care about."
    )


def _p_value_note(setting: Setting, metrics: Metrics, focus: list[int]) -> str:
    shares, known = metrics.figures.get("p_value_power"), metrics.effect_is_known
    if shares is None or not (among := [i for i in focus if known[i] and setting.truth[i]]):
        return ""
    lost = metrics.like_power - shares
    if lost[worst := max(among, key=lambda term: lost[term])] < 0.01:
        return ""
    return (
        f"The server's p-value has noise of its own. It calls {setting.terms[worst]} significant "
        f"in {percent(shares[worst])} of runs, against {percent(metrics.like_power[worst])} "
        "without privacy."
    )


def _fallback_note(plan: RegressionPlan) -> str:
    """Where a mechanism that no server runs is the default, and so may not have been chosen."""
    if plan.server or plan.privacy.mechanism != plan.default_mechanism:
        return ""
    # A unit that the plan doesn't state is dropped by a mechanism that can't protect it.
    features = [Feature.UNIT] * bool(plan.data and plan.data.unit_column)
    return " ".join(
        f"To plan for {MECHANISMS[name].label}, {words}, choose it as the mechanism (in a plan "
        f'file, mechanism = "{name}").'
        + " It is not formally private."
        * bool(MECHANISMS[name].flaw)
        for name, words in plan.privacy.fallbacks_for(plan.estimator, features).items()
    )


def verdict_notes(
    plan: RegressionPlan, setting: Setting, metrics: Metrics, focus: list[int]
) -> list[str]:
    notes = [*setting.file.notes, *_setting_notes(plan.privacy, setting.n)]
    notes += [_fallback_note(plan), _unit_note(plan, setting), *setting.model.notes]
    notes.append(_errors_note(plan.privacy, setting, metrics, focus))
    notes.append(_focus_note(plan, setting, metrics, focus))
    if plan.data and plan.data.unit_rows and plan.privacy.caps_units and not setting.model.unit:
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
    notes.append(_p_value_note(setting, metrics, focus))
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


def doubts_on_tests(
    privacy: Mechanism, setting: Setting, metrics: Metrics
) -> list[tuple[str, str]]:
    """For each joint test that falls short: a few words for a verdict's label, and a sentence."""
    tests, model, doubts = metrics.tests, setting.model, []
    if not privacy.gives_covariances and (setting.tests or setting.terms[model.coefficients :]):
        sentence = (
            "The server returns no covariances, so lincom, test and margins can't be worked out "
            "from its answer. Their figures here assume that it did."
        )
        return [("the server can't answer lincom, test or margins", sentence)]
    compared = privacy.as_compared(model)
    alike = f" and with {errors_in_words(compared)}" * (compared != model)
    for index, test in enumerate(setting.tests):
        own = {name: percent(values[index]) for name, values in tests.figures.items()}
        if np.isnan(tests.figures["size"][index]):
            doubts.append(("a joint test has no answer", f'No run answers "{test.name}".'))
        elif not tests.valid[index]:
            sentence = f'"{test.name}" rejects a true hypothesis in {own["size"]} of runs.'
            doubts.append(("a joint test can't be trusted", sentence))
        elif not tests.keeps_power[index]:
            power = f"{own['power']} power, against {percent(tests.like_power[index])}"
            doubts.append(
                ("a joint test loses power", f'"{test.name}" has {power} without privacy{alike}.')
            )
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
