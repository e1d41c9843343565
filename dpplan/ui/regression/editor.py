"""The sidebar in which every regression page edits the visitor's plan."""

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, get_args, get_origin

import streamlit as st

from dpplan.data.formula.intervals import Span
from dpplan.data.formula.method import Errors
from dpplan.data.formula.reading import confidence_of
from dpplan.data.tables.examples import EXAMPLES
from dpplan.data.tables.examples.starters import STARTERS
from dpplan.display.formatting import exact_span, percent
from dpplan.plan.fields import MAX_N, MIN_N
from dpplan.population.scenario import ESTIMATOR_LABELS, Scenario
from dpplan.population.structure import Feature
from dpplan.privacy.bounds.rules import BOUNDS_LABELS
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.registry import labels
from dpplan.regression.plan import RegressionPlan, Tolerances
from dpplan.regression.presets import (
    TOLERANCE_PRESETS,
    changes_for_example,
    changes_for_scenario,
    preset_name,
)
from dpplan.regression.simulation.abilities import able_mechanisms
from dpplan.regression.simulation.result import Result
from dpplan.server.hosted import hosted_server
from dpplan.support.errors import InputError
from dpplan.ui.regression.assumption import assumption_input
from dpplan.ui.regression.draft import (
    HOSTED_TABLE,
    NEW_MECHANISM,
    OWN_TABLE,
    SCENARIO,
    SET_ASIDE,
    RegressionDraft,
    source_of,
)
from dpplan.ui.regression.first_look import first_look_in
from dpplan.ui.regression.runner import Runner, runner_for, servers_limits, unstated_n
from dpplan.ui.regression.server import ask_for_server
from dpplan.ui.shared.display import callout, caption, literal
from dpplan.ui.shared.draft import Field
from dpplan.ui.shared.file_facts import population_toggle
from dpplan.ui.shared.first_plans import changes_for_hosted_table
from dpplan.ui.shared.inputs import (
    button,
    limit_boxes,
    log_slider,
    log_steps,
    multiselect,
    number_box,
    percent_box,
    select,
    toggle,
)
from dpplan.ui.shared.tab import current_tab
from dpplan.ui.shared.work import give_way

_SOURCES = {
    HOSTED_TABLE: "The server's synthetic file",
    SCENARIO: "Simulated scenario",
    "cps": "Example table (CPS)",
    "nsw": "Example table (NSW)",
    "nsw-panel": "Example panel (NSW)",
    "card": "Example 2SLS (Card)",
    OWN_TABLE: "Your own table",
}
_CUSTOM, _OWN_TOLERANCES = "Your own", "own tolerances"
_SIZES = log_steps(MIN_N, MAX_N, (1, 1.5, 2, 3, 4, 5, 6, 7, 8, 9))
_EPSILONS = log_steps(0.01, 1000, (1, 1.5, 2, 3, 4, 5, 7))
_SNRS = [0.0, *log_steps(0.01, 20, (1, 2, 3, 5))]


def _population_choice(draft: RegressionDraft) -> None:
    fresh = {SCENARIO: changes_for_scenario()} | {k: changes_for_example(k) for k in STARTERS}
    if hosted := changes_for_hosted_table("regression", hosted_server()):
        fresh[source_of(hosted["data"])] = hosted

    def switch(source: str) -> None:
        draft.switch_source(fresh.get(source) or draft.plan_aside(source) or {})

    offered = {
        source: words
        for source, words in _SOURCES.items()
        if source in (*fresh, draft.source) or draft.plan_aside(source)
    }
    select("Data", offered, Field("population", draft.source, switch))


def _scenario_inputs(draft: RegressionDraft) -> None:
    about = "The variance that the predictors explain, over the variance of the errors."
    log_slider("Signal-to-noise ratio (SNR)", draft.bind("scenario.snr"), _SNRS, 0.5, about)
    if (scenario := draft.last_valid.scenario) is not None:
        explained = percent(scenario.snr / (1 + scenario.snr))
        moves_r2 = scenario.nonlinearity or scenario.endogeneity
        subject = "Without the violations, the model" if moves_r2 else "The model"
        caption(f"{subject} explains {explained} of the variance in y (R²).")


def _scenario_fit_inputs(draft: RegressionDraft, scenario: Scenario) -> None:
    """The violations that another estimator or standard error answers, each before its answer."""

    def box(label: str, name: str, help_text: str, step: float = 0.1) -> None:
        with st.container():  # a place of its own, so that no box moves when it comes or goes
            if name not in scenario.idle_keys:
                number_box(label, draft.bind(("scenario", name)), step=step, help=help_text)

    box("Non-linearity", "nonlinearity", "0 to 2: y bends with x1², which the fit leaves out.")
    box("Variance growth", "variance_growth", "0 to 1: errors spread more at both ends of x1.")
    shifts = "0 to 0.5: the share of the errors' variance that is each cluster's own coefficients."
    box("Cluster share", "cluster_share", shifts, step=0.05)
    select(
        "Standard errors",
        {errors: errors.capitalize() for errors in get_args(Errors)},
        draft.bind("scenario.errors"),
        help="Robust ones answer non-linearity and variance growth; clustered ones, clusters too.",
    )
    box("Clusters", "clusters", "How many equal groups the rows fall in, such as 50 states.", 10)
    box("Endogeneity", "endogeneity", "-0.95 to 0.95: the errors move with x1, which biases OLS.")
    select(
        "Estimator",
        ESTIMATOR_LABELS,
        draft.bind("scenario.estimator"),
        help="Two-stage least squares (2SLS) answers endogeneity, with an instrument z for x1.",
    )
    strength = "0.001 to 0.99: the partial correlation of z with x1. Near 0, z is weak."
    box("Strength of the instrument", "instrument", strength)


def _violation_inputs(draft: RegressionDraft) -> None:
    with st.expander("Violations of the textbook case", key="violations"):
        for label, name, help_text in (
            ("Share with x5 = 1", "share_d", "Imbalance: near 0 or 1, one group is rare."),
            ("Correlation of x1 and x2", "correlation", "Collinearity, from -0.999 to 0.999."),
            ("Heteroscedasticity", "heteroscedasticity", "0 to 2: errors spread more as x1 grows."),
            ("Skew of the errors", "skew", "0 is symmetric, 3 is clear and 50 is extreme."),
        ):
            number_box(label, draft.bind(("scenario", name)), help=help_text)
        toggle(
            "Omit x2 from the model",
            draft.bind("scenario.omit_x2"),
            help="x2 still drives y. That biases x1 if the two are correlated.",
        )
        number_box(
            "Extra predictors",
            draft.bind("scenario.extra_predictors"),
            step=1,
            help="Further controls that have no effect, but need their share of the budget.",
        )
        _scenario_fit_inputs(draft, draft.last_valid.scenario or Scenario())


def _size_input(draft: RegressionDraft, n: int) -> None:
    whole = draft.get("data.confidential_rows")
    with st.container():
        if not draft.is_fixed("n"):
            records = "The number of records in the confidential data."
            log_slider("Sample size n", draft.bind("n", n), _SIZES, 10_000, records)
        elif whole is None:
            caption(f"n = {draft.last_valid.n:,}, fixed by the server.")
        if whole is not None and draft.get("n") is None:
            size = f"n = {n:,}," if n > MIN_N else "n is"
            caption(f"{size} this model's share of the {whole:,} confidential rows.")


def _mechanism_input(draft: RegressionDraft, features: Sequence[Feature]) -> None:
    if draft.is_fixed("privacy.mechanism"):
        caption(f"Mechanism: {draft.last_valid.privacy.label}, fixed by the server.")
        return
    offered = [draft.last_valid.privacy.mechanism, *able_mechanisms(draft.last_valid, features)]
    select(
        "Mechanism",
        {name: label for name, label in labels().items() if name in offered},
        draft.bind("privacy.mechanism"),
        help="How the server adds its noise. Its operator can tell you which. Those that can't "
        "fit your model are not listed.",
    )


def _budget_inputs(draft: RegressionDraft, features: Sequence[Feature]) -> None:
    log_slider(
        "Privacy budget ε",
        draft.bind("privacy.epsilon"),
        _EPSILONS,
        0.5,
        "What the server charges for this regression. A larger ε buys less noise, and protects "
        "the people in the data less. It is never refunded.",
    )
    total = draft.last_valid.privacy.budget_line
    caption(f"Total ε: {total}. More ε means less noise, and less privacy.")
    _mechanism_input(draft, features)
    assumption_input(draft)
    if draft.last_valid.privacy.takes_bounds and not draft.is_fixed("privacy.bounds"):
        select(
            "Bounds",
            BOUNDS_LABELS,
            draft.bind("privacy.bounds"),
            help="The server clips each numeric variable to bounds, and wider bounds need more "
            "noise. It can estimate them privately, at a cost in ε, or take limits from you.",
        )


def _limit_inputs(
    draft: RegressionDraft, in_force: Mapping[str, Span], fixed: Container[str]
) -> None:
    with st.expander("Public limits", expanded=len(in_force) <= 4, key="public limits"):
        if any(name not in fixed for name in in_force):
            caption("Choose them without looking at the confidential data.")
        for name, ends in in_force.items():
            if name in fixed:
                caption(f"{name}: {exact_span(ends)}, fixed by the server.")
                continue
            labels = (f"{literal(name)}, lower", f"{literal(name)}, upper")
            limit_boxes(draft, ("privacy", "limits", name), labels, ends, step=0.5)


def _tolerance_inputs(draft: RegressionDraft) -> None:
    values = Tolerances.model_construct(**draft.get("tolerances"))
    preset = preset_name(values)
    own = draft.note(_OWN_TOLERANCES, {})
    shown = preset if preset and not own.get("shown") else _CUSTOM

    def pick(name: str) -> dict[str, Any]:
        typed = values if shown == _CUSTOM else Tolerances.model_construct(**own.get("typed", {}))
        kept = {"typed": typed.model_dump()} if shown == _CUSTOM else own
        draft.remember(_OWN_TOLERANCES, kept | {"shown": name == _CUSTOM})
        chosen = TOLERANCE_PRESETS.get(name, typed if "typed" in own else values)
        given = chosen.model_dump(exclude={"assurance"})
        return {f"tolerances.{key}": value for key, value in given.items()}

    select(
        "Tolerances",
        [*TOLERANCE_PRESETS, _CUSTOM],
        draft.field("preset", shown, pick),
        help="How much harm is acceptable. The presets come from a survey of about 450 economists.",
    )
    with st.container():
        if shown != _CUSTOM:
            caption(
                f"Accepts intervals {percent(values.ci_ratio - 1)} wider, an error of "
                f"{percent(values.relative_error)}, the wrong sign in "
                f"{100 * values.sign_mismatch:g}% of runs and changed significance in "
                f"{percent(values.significance_mismatch)}."
            )
            return
        number_box("Widest CI ratio", draft.bind("tolerances.ci_ratio"), step=0.05)
        for label, name in (
            ("Largest error from privacy", "relative_error"),
            ("Runs with the wrong sign", "sign_mismatch"),
            ("Runs with changed significance", "significance_mismatch"),
        ):
            percent_box(label, draft.bind(("tolerances", name)))


def _option_input(draft: RegressionDraft, privacy: Mechanism, key: str) -> None:
    """The box that suits the type of one of a mechanism's keys."""
    about, label = type(privacy).model_fields[key], privacy.title_of(key)
    field = draft.bind(("privacy", key), getattr(privacy, key))
    if get_origin(about.annotation) is Literal:
        select(label, get_args(about.annotation), field, help=about.description)
    elif about.annotation is bool:
        toggle(label, field, help=about.description)
    elif label.endswith("(%)"):
        number_box(label, field, scale=100, step=1, help=about.description)
    elif about.annotation in (int, float):
        number_box(label, field, step=1 if about.annotation is int else 0.1, help=about.description)


def _expert_inputs(draft: RegressionDraft) -> None:
    privacy = draft.last_valid.privacy
    if privacy.uses_delta and not draft.is_fixed("privacy.delta"):
        chance = "The chance that the guarantee fails. Keep it far below 1/n."
        number_box("δ", draft.bind("privacy.delta"), step=1e-7, help=chance)
    if privacy.pays_for_bounds and not draft.is_fixed("privacy.bounds_epsilon"):
        number_box("ε for bounds", draft.bind("privacy.bounds_epsilon"), step=0.5)
    for key in (*privacy.own_settings(), *privacy.options):
        if not draft.is_fixed(("privacy", key)):
            _option_input(draft, privacy, key)
    if confidence_of(draft.get("data.formula", "")):
        st.caption(f"The model's `level()` sets the confidence to {100 * privacy.confidence:g}%.")
    elif not draft.is_fixed("privacy.confidence"):
        percent_box("Confidence level", draft.bind("privacy.confidence"))
    assurance = "The share of runs that must be within the error and CI ratio tolerances."
    percent_box("Assurance", draft.bind("tolerances.assurance"), help=assurance)
    number_box("Simulated runs", draft.bind("simulation.runs"), step=500)
    number_box("Seed", draft.bind("simulation.seed"), step=1)
    select(
        "Engine",
        ["auto", "rows"],
        draft.bind("simulation.engine"),
        help="Rows draws every row of every run. It is slow, and serves to check the default.",
    )


def focus_help(privacy: Mechanism) -> str:
    favoured = ", and the server gives them less noise" * privacy.favours_focus
    return f"The verdict is about these terms alone{favoured}."


def _term_inputs(draft: RegressionDraft, terms: Sequence[str], truth: dict[str, float]) -> None:
    def assume(chosen: list[str]) -> dict[str, Any]:
        sizes = {t: draft.get(("effects", t), float(f"{truth.get(t, 0):.3g}")) for t in chosen}
        return {"effects": sizes}

    effects = draft.get("effects")
    multiselect(
        "Terms you care about",
        terms,
        draft.bind("focus"),
        placeholder="All predictors",
        help=focus_help(draft.last_valid.privacy),
    )
    with st.expander("Assumed effects", expanded=bool(effects), key="effects"):
        chosen = draft.field("effect terms", list(effects), assume)
        multiselect("Terms whose true coefficient you set", truth, chosen)
        for term in effects:
            number_box(f"Effect of {literal(term)}", draft.bind(("effects", term)), step=0.01)


class _ModelFacts(NamedTuple):
    terms: Sequence[str] = ()
    truth: dict[str, float] = {}
    limits: dict[str, Any] = {}
    default_n: int = MIN_N
    features: Sequence[Feature] = ()
    fixed_limits: Container[str] = ()


def _model_facts(plan: RegressionPlan) -> _ModelFacts:
    """Whatever else in the plan may not fit."""
    model = {key: value for key, value in plan.to_dict().items() if key in ("scenario", "data")}
    for effects, limits in ((plan.effects, plan.privacy.limits), ({}, {})):
        with suppress(InputError):
            runner = runner_for(RegressionPlan.from_dict(model | {"effects": effects}))
            population = runner.simulator.population(runner.plan)
            terms, truth = population.terms, population.coefficients_by_name
            n, fixed = plan.n or unstated_n(model["data"]), servers_limits(plan)
            in_force = population.limits_in_force({**limits, **fixed}, max(n, MIN_N))
            return _ModelFacts(terms, truth, in_force, n, population.features, fixed)
    return _ModelFacts()


def show_what_is_set_aside() -> None:
    with st.container():
        for words in filter(None, map(current_tab().news.get, (NEW_MECHANISM, SET_ASIDE))):
            callout("", words, "caution")


def _first_questions() -> RegressionDraft:
    draft = RegressionDraft()
    with st.sidebar:
        ask_for_server(draft)
        _population_choice(draft)
    return draft


def _other_inputs(draft: RegressionDraft) -> None:
    terms, truth, limits, n, features, fixed_limits = _model_facts(draft.last_valid)
    with st.sidebar:
        is_scenario = draft.source == SCENARIO
        with st.container():
            if is_scenario:
                caption("A regression of y on five predictors, x1 to x5.")
            else:
                st.code(draft.get("data.formula"), language=None, wrap_lines=True)
                if steps := draft.get("data.steps", "").strip():
                    with st.expander("Steps that prepare the table", key="steps in the sidebar"):
                        st.code(steps, language=None, wrap_lines=True)
                if draft.typed_model:
                    caption("Your latest edit of the model is unfinished, so this one still holds.")
                st.page_link("pages/data.py", label="Change the model", icon=":material/edit:")
        _size_input(draft, n)
        with st.container():
            _budget_inputs(draft, features)
            if draft.last_valid.privacy.uses_limits:
                _limit_inputs(draft, limits, fixed_limits)
        with st.container():
            if is_scenario:
                _scenario_inputs(draft)
                _violation_inputs(draft)
        show_what_is_set_aside()
        _tolerance_inputs(draft)
        _term_inputs(draft, terms, truth)
        with st.expander("Expert options", key="expert options"):
            if not is_scenario:
                population_toggle(draft)
            _expert_inputs(draft)
        button("Reset the plan", draft.reset, icon=":material/restart_alt:")
        if (example := draft.get("data.example")) is not None:
            caption(EXAMPLES[example].credit)


def edit_plan() -> Runner:
    """Draw the sidebar, and return the plan in it."""
    _other_inputs(draft := _first_questions())
    return runner_for(draft.plan())


def edit_and_answer(show: Callable[[Result], None]) -> tuple[Runner, Result]:
    """Likewise, but a quick answer is shown before the many boxes, which take as long to draw."""
    draft = _first_questions()
    undrawn = [draft]

    def draw_once() -> None:
        if undrawn:
            _other_inputs(undrawn.pop())

    place = st.empty()
    try:
        runner = runner_for(draft.plan())
        result = runner.result(draw_once, first_look_in(place, runner))
    except InputError:
        place.empty()
        draw_once()
        raise
    place.empty()
    show(result)
    give_way()
    draw_once()
    return runner, result
