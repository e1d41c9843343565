"""A plan's assumptions and method in words, for a reader who has never seen dpplan."""

from dpplan.data.tables.examples import EXAMPLES
from dpplan.display.formatting import (
    counted,
    exact,
    exact_percent,
    exact_span,
    listing,
    number,
    one_line,
)
from dpplan.population.model_facts import ModelFacts
from dpplan.population.scenario import Scenario
from dpplan.regression.assessment.metrics import MAX_FAILED, MAX_REPAIRED
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.presets import preset_name
from dpplan.regression.simulation.result import Result
from dpplan.support.version import __version__

REFERENCES = {
    "Gillenwater et al.": "Gillenwater, J., M. Joseph and A. Kulesza (2021). Differentially "
    "private quantiles. arXiv:2102.08244.",
    "Williams et al. (2024)": "Williams, A. R., A. F. Barrientos, J. Snoke and C. M. Bowen (2024). "
    "Benchmarking DP linear regression methods for statistical inference.",
    "Williams et al. (2023)": "Williams, A. R., J. Snoke, C. M. Bowen and A. F. Barrientos (2023). "
    "Disclosing economists' privacy perspectives: a survey of American Economic Association "
    "members on differential privacy and data fitness for use standards. National Bureau of "
    "Economic Research.",
}

_UNSEEN = (
    "We treated the table as a sample, and allowed for values beyond its range with generalised "
    "Pareto tails."
)


def _unit(request: RegressionPlan) -> str:
    if (data := request.data) is None or not data.unit_column:
        return ""
    rows = f'The rows with one "{data.unit_column}"'
    if not request.privacy.caps_units:
        return f"{rows}, however many"
    most = data.unit_rows
    return f"{rows}, which together count for at most {counted(most, 'row')}" if most else ""


def _favoured(request: RegressionPlan) -> str:
    if not request.privacy.favours_focus:
        return ""
    by_default = "Every predictor" if request.data else "The predictors among x1 to x5"
    return ", ".join(request.focus) or by_default


def request_terms(request: RegressionPlan) -> list[tuple[str, str]]:
    """What a result's request fixes, besides its model, n and ε."""
    privacy, references = request.privacy, request.data.references if request.data else {}
    limits = privacy.limits if privacy.uses_limits else {}
    used, values = privacy.keys_in_use, privacy.model_dump()
    settings = [f"{values[key]} {key}" for key in ("bounds", "calibration") if key in used]
    for key in privacy.own_settings():
        if values[key] is True:
            settings.append(privacy.title_of(key).lower())
        elif values[key] is not False:
            settings.append(f"{key} = {values[key]}")
    settings.append(f"{privacy.interval} intervals" if "interval" in used else "intervals")
    pairs = {
        "Server": request.server.name if request.server else "",
        "Server's settings": f"{listing(settings, 20)} at {exact_percent(privacy.confidence)}",
        "Terms to favour": _favoured(request),
        "Assumed": privacy.assumed[:1].upper() + privacy.assumed[1:],
        "Assumed effects": _effects(request),
        "Limits": "; ".join(f"{name}: {exact_span(ends)}" for name, ends in limits.items()),
        "Privacy unit": _unit(request),
        "Reference levels": "; ".join(f"{name}: {level}" for name, level in references.items()),
    }
    return [(name, value) for name, value in pairs.items() if value]


def blind_spots(result: Result) -> str:
    """What the verdict can't see."""
    plan, model = result.plan, result.plan.privacy.as_compared(result.setting.model)
    if plan.data is None:
        data = "How the confidential data differ from this simulated scenario"
    elif plan.data.is_sample:
        data = (
            "Outliers or missing codes unlike anything in the file, and relations that a synthetic "
            "file distorts"
        )
    else:
        data = "Any value beyond the file's own, since it is taken as the whole population"
    groups = "clusters" if model.errors == "clustered" else "units" if model.group else "rows"
    instruments = "instruments that aren't valid; " * (
        plan.data is not None and model.has_instruments
    )
    return (
        f"{data}; {groups} that aren't independent; {instruments}and a server whose mechanism "
        "differs"
    )


def _violations(scenario: Scenario) -> list[str]:
    present = {
        f"x1 and x2 have a correlation of {scenario.correlation:g}": scenario.correlation,
        f"x5 is 1 for {exact_percent(scenario.share_d)} of rows": scenario.share_d != 0.5,
        f"the errors are heteroscedastic (τ = {scenario.heteroscedasticity:g})": (
            scenario.heteroscedasticity
        ),
        f"the errors are skewed (α = {scenario.skew:g})": scenario.skew,
        "x2 is omitted from the fit": scenario.omit_x2,
        f"{scenario.extra_predictors} extra controls have no effect": scenario.extra_predictors,
        f"y holds a square of x1 that the fit leaves out (κ = {scenario.nonlinearity:g})": (
            scenario.nonlinearity
        ),
        f"the errors' variance grows with x1² (γ = {scenario.variance_growth:g})": (
            scenario.variance_growth
        ),
        f"the errors have a correlation of {scenario.endogeneity:g} with x1's first-stage "
        "residual": scenario.endogeneity,
        f"an instrument z has a partial correlation of {scenario.instrument:g} with x1": (
            scenario.has_first_stage
        ),
        f"the rows fall in {scenario.clusters:,} equal clusters": scenario.has_clusters,
        f"the clusters' own intercepts and slopes make {exact_percent(scenario.cluster_share)} of "
        "the errors' variance": scenario.cluster_share,
    }
    return [words for words, applies in present.items() if applies]


def _population(result: Result) -> str:
    scenario, data = result.plan.scenario, result.plan.data
    if data is not None:
        only = f", keeping rows where {data.where}" if data.where else ""
        return (
            f"with replacement from a planning table of {result.setting.file.rows:,} usable "
            f"rows{only}, and fitted {one_line(data.formula)}"
        )
    assert scenario is not None
    departures = _violations(scenario)
    where = f", where {listing(departures, most=len(departures))}" if departures else ""
    return (
        f"from that study's scenario at a signal-to-noise ratio of {scenario.snr:g}{where}, and "
        "fitted the model"
    )


def tolerances_in_words(plan: RegressionPlan) -> str:
    limits = plan.tolerances
    return (
        f"an interval at most {limits.ci_ratio:g} times as wide and an estimate within "
        f"{exact_percent(limits.relative_error)}, each in {exact_percent(limits.assurance)} of "
        f"runs; another sign in at most {exact_percent(limits.sign_mismatch)} of runs, and another "
        f"call on significance in at most {exact_percent(limits.significance_mismatch)}"
    )


def validity_in_words(result: Result) -> str:
    """When intervals count as invalid."""
    privacy = result.plan.privacy
    return (
        f"their coverage falls over {100 * privacy.most_coverage_loss:g} points short of both "
        f"{exact_percent(privacy.confidence)} and that of "
        f"{privacy.benchmark(result.setting.model)}, or the noise swamps the data in over "
        f"{exact_percent(MAX_REPAIRED)} of runs, or over {exact_percent(MAX_FAILED)} of runs give "
        "no answer. With few runs, the first two thresholds widen to what chance can give"
    )


def _effects(plan: RegressionPlan) -> str:
    return "; ".join(f"{term} = {exact(effect)}" for term, effect in plan.effects.items())


def _groups(model: ModelFacts) -> str:
    whole = f'Rows with one value of "{model.group}" were drawn together.' * bool(model.group)
    large = "The clusters kept their number as n grew." * model.has_large_clusters
    return f"{whole} {large}".strip()


def _guarantee(privacy: Mechanism, model: ModelFacts) -> str:
    if not (privacy.unit_of(model) and privacy.is_formally_private):
        return ""
    return f"The guarantee is {privacy.guarantee_for(model.unit)}."


def methods_paragraph(result: Result) -> str:
    plan, verdict, model = result.plan, result.verdict, result.setting.model
    fit = model.description + "," * (model.description != model.full_name)
    preset = preset_name(plan.tolerances)
    sentences = [
        f"We assessed the request by simulation with dpplan {__version__}, following Williams et "
        "al. (2024).",
        f"Each of {plan.simulation.runs:,} runs (seed {plan.simulation.seed}) drew {result.n:,} "
        f"records {_population(result)}, both by {fit} and as a validation server would "
        "release it.",
        _groups(model),
        _UNSEEN if plan.data is not None and plan.data.is_sample else "",
        f"We assumed these true coefficients: {_effects(plan)}." if plan.effects else "",
        plan.privacy.describe_release(),
        plan.privacy.describe_model(model),
        _guarantee(plan.privacy, model),
        f"The {exact_percent(plan.privacy.confidence)} confidence intervals "
        f"{plan.privacy.describe_intervals()}.",
        f"Against {plan.privacy.benchmark(model)} on the same records, we required "
        f"{tolerances_in_words(plan)}.",
        f"The four tolerances are those of the {preset.lower()} in the survey of Williams et al. "
        "(2023)."
        if preset
        else "",
        f"The verdict was “{verdict.label[0].lower()}{verdict.label[1:]}”:",
        verdict.sentence.replace("your own", "our own").replace(", your ", ", the "),
    ]
    return " ".join(filter(None, sentences))


def references_in(paragraph: str, privacy: Mechanism) -> list[str]:
    known = {**REFERENCES, **privacy.references}
    cited = [entry for citation, entry in known.items() if citation in paragraph]
    return sorted(cited, key=lambda entry: entry.partition(",")[0])


def table_name(plan: RegressionPlan) -> str:
    assert plan.data is not None
    if plan.data.example is not None:
        example = EXAMPLES[plan.data.example]
        return f"{example.title}, which ships with dpplan. {example.credit}"
    return plan.data.file or "A table given in memory"


def assumptions(result: Result) -> tuple[tuple[str, str], ...]:
    plan, privacy, model = result.plan, result.plan.privacy, result.setting.model
    pairs: dict[str, str] = {}
    if plan.data is not None:
        pairs |= {
            "Model": one_line(plan.data.formula),
            "Planning table": table_name(plan),
            "Rows kept where": plan.data.where,
            "True coefficients": f"Those of {model.name} on the planning table, which is assumed "
            "to resemble the confidential data",
        }
    elif plan.scenario is not None:
        snr = plan.scenario.snr
        pairs |= {
            "Model": "Simulated. y is regressed on x1 and x2 (normal), x3 and x4 (dummies of a "
            "three-level factor) and x5 (0 or 1)",
            "Signal-to-noise ratio": f"{snr:g}, for an R² of {number(snr / (1 + snr), 2)}",
            "Departures from the textbook case": "; ".join(_violations(plan.scenario)) or "None",
        }
    pairs |= {
        "Fitted by": model.description * (not model.is_plain),
        "Assumed effects": _effects(plan),
        "Confidential records, n": f"{result.n:,}",
        "Terms that the verdict is about": listing([result.terms[i] for i in result.focus], 12),
        "Release": f"{privacy.describe_release()} {privacy.describe_model(model)}".strip(),
        "Intervals": f"{exact_percent(privacy.confidence)}, and they "
        f"{privacy.describe_intervals()}",
        "Validity": f"Intervals are invalid if {validity_in_words(result)}",
    }
    return tuple((name, value) for name, value in pairs.items() if value)
