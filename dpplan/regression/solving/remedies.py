"""Changes worth trying on a plan. Each keeps its total ε."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dpplan.data.formula.reading import read_model
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import resolve
from dpplan.display.formatting import counted, listing, number, three_figures
from dpplan.plan.remedy import Remedy
from dpplan.population.scenario import CORE_TERMS, Scenario, ScenarioPopulation
from dpplan.regression.mechanisms.base import MECHANISMS, PUBLIC_ONLY, Mechanism
from dpplan.regression.plan import RegressionData, RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.limit_trade import trimmed_limits
from dpplan.regression.solving.mending import model_remedies
from dpplan.regression.solving.rewrites import Centres, Rewriter, with_factors
from dpplan.support.errors import InputError

_MOST_CONTROLS_TRIED = 4
_MOST_COLUMNS_CONSIDERED = 40
_ADDS_DELTA = "Weakens the guarantee: it adds δ = {:g}, a small chance that privacy fails."
_CHANGES_MODEL = "This changes the model. Drop a control only if your question doesn't need it."


class _Control(NamedTuple):
    name: str
    changes: dict[Any, Any]
    terms: set[str]


def _trimming_remedy(simulator: Simulator, result: Result) -> Iterator[Remedy]:
    public = result.plan.privacy.with_bounds("public")
    with suppress(InputError):  # the present limits leave nothing to fit
        limits = trimmed_limits(simulator, result.plan.with_changes(public), result.verdict.term)
        if moved := [
            f"{name} from {lower:g} to {upper:g}"
            for name, (lower, upper) in limits.items()
            if (lower, upper) != simulator.stated_limits(result.plan).get(name)
        ]:
            how = f"Limit {listing(moved)}: less noise, and little bias in the focus terms."
            changes = public | {"privacy.limits": limits}
            yield Remedy("Trim the longest tails", "analyst", changes, how, PUBLIC_ONLY)


def _limits_remedies(simulator: Simulator, result: Result) -> Iterator[Remedy]:
    plan, population = result.plan, simulator.population(result.plan)
    public = plan.privacy.with_bounds("public")
    if isinstance(population, ScenarioPopulation):
        further = " (further for y's long tails)" * population.has_long_tails
        reach = f"standard deviations from each mean{further}"
        full, full_name = population.default_limits(), f"4 {reach}"
        tight, tight_name = population.default_limits(3), f"3 {reach}"
        wide = population.default_limits(6)
        yield Remedy(
            "Use wide public limits",
            "analyst",
            public | {"privacy.limits": wide},
            f"Limits 6 {reach} clip almost nothing.",
            PUBLIC_ONLY,
        )
    else:
        sources = simulator.design(plan).sources
        full, full_name = {}, "the synthetic file's range"
        if population.file.is_sample:
            full_name += ", stretched for values that it hasn't seen,"
        tight_name = "the middle 99.8% of each column of the synthetic file"
        ends = {
            name: np.quantile(sources[name], [0.001, 0.999], method="nearest") for name in sources
        }
        tight = {
            name: (float(low), float(high)) for name, (low, high) in ends.items() if low < high
        }
        yield from _trimming_remedy(simulator, result)
    for title, limits, name in (
        ("Use public limits", full, full_name),
        ("Use tighter public limits", tight, tight_name),
    ):
        how = f"Limits at {name} cost no ε, and can't escape."
        yield Remedy(title, "analyst", public | {"privacy.limits": limits}, how, PUBLIC_ONLY)


def _unit_remedies(simulator: Simulator, result: Result) -> Iterator[Remedy]:
    if (units := simulator.population(result.plan).rows.units) is None:
        return
    sizes = np.quantile(np.bincount(units), [0.5, 0.9, 0.99], method="nearest")
    for size in np.unique(sizes[sizes < result.setting.model.unit_rows]).tolist():
        how = f"The noise grows with the largest unit. Let each count for {counted(size, 'row')}."
        caution = "Larger units are weighted down, which shifts the estimate if they differ."
        changes = {"data.unit_rows": size}
        yield Remedy("Count large units for less", "analyst", changes, how, caution)


def _budget_remedies(privacy: Mechanism) -> Iterator[Remedy]:
    now, total = privacy.bounds_epsilon, privacy.total_epsilon
    less, more = "from the bounds to the regression", "from the regression to the bounds"
    for spent, is_more in ((now / 2, False), (2 * now, True), (total / 2, True)):
        spent = three_figures(spent)
        if spent < 0.9 * total and (spent > now) == is_more:  # the regression keeps a tenth
            changes = privacy.with_bounds(privacy.bounds, spent)
            how = f"Spend {number(spent)} on bounds, not {number(now)}."
            yield Remedy(f"Move budget {more if is_more else less}", "analyst", changes, how)


def _scenario_controls(result: Result, scenario: Scenario) -> Iterator[_Control]:
    extras = set(result.terms) - set(CORE_TERMS)
    yield _Control("the extra predictors", {"scenario.extra_predictors": 0}, extras)
    if not scenario.omit_x2:
        yield _Control("x2", {"scenario.omit_x2": True}, {"x2"})


def _with_model(model: Model) -> dict[Any, Any]:
    if model.call is None:
        raise InputError("No R formula codes these terms as Stata does.")
    return {"data.formula": model.call}


def _table_controls(
    simulator: Simulator, result: Result, data: RegressionData
) -> Iterator[_Control]:
    """Each column in turn, with every term that uses it."""
    model = read_model(data.formula, simulator.table(result.plan))
    uses = [{name for node in term for name in node.names()} for term in model.terms]
    for column in sorted(set().union(*uses))[:_MOST_COLUMNS_CONSIDERED]:
        kept = [term for term, names in zip(model.terms, uses, strict=True) if column not in names]
        with suppress(InputError):  # no model is left without it
            changes = _with_model(replace(model, terms=tuple(kept)))
            changes |= {} if data.confidential_rows else {"n": result.n}
            remaining = simulator.design(result.plan.with_changes(changes)).terms
            yield _Control(column, changes, set(result.terms) - set(remaining))


def _control_remedies(simulator: Simulator, result: Result) -> Iterator[Remedy]:
    """A control is a predictor outside the focus. Those with the most columns are tried."""
    plan = result.plan
    focus = {result.terms[index] for index in result.focus}
    controls: Iterable[_Control] = ()
    if plan.scenario is not None:
        controls = _scenario_controls(result, plan.scenario)
    elif plan.data is not None and plan.focus:
        controls = _table_controls(simulator, result, plan.data)
    free = [control for control in controls if control.terms and not control.terms & focus]
    for control in sorted(free, key=lambda control: -len(control.terms))[:_MOST_CONTROLS_TRIED]:
        changes = control.changes | {("effects", term): None for term in control.terms}
        how = "Fewer columns mean fewer queries, and less noise on each."
        yield Remedy(f"Drop {control.name}", "analyst", changes, how, _CHANGES_MODEL)


def _focus_remedies(result: Result) -> Iterator[Remedy]:
    """Only the analyst knows which terms matter, so this tries the costliest."""
    if len(result.focus) > 1:
        term = result.verdict.term
        how = (
            "The server favours the terms in focus, so name only those that you need. This tries "
            f"{term} alone, the one that fares worst."
        )
        caution = "The other terms are no longer judged, and can get much wider intervals."
        yield Remedy("Focus on fewer terms", "analyst", {"focus": [term]}, how, caution, True)


def _centring(
    simulator: Simulator, result: Result, model: Model, centres: Centres
) -> Remedy | None:
    """None if it would change what an assumed effect means, or isn't the same model."""
    plan, changes = result.plan, _with_model(model)
    plain = plan.with_changes({"effects": None})
    before = simulator.population(plain)
    after = simulator.population(plain.with_changes(changes))
    if len(after.terms) != len(before.terms):
        return None
    names = dict(zip(before.terms, after.terms, strict=True))
    differs = abs(after.truth - before.truth) > 1e-4 * before.file_se
    moved = [term for term, is_moved in zip(before.terms, differs, strict=True) if is_moved]
    if plan.effects.keys() & moved:
        return None
    changes["focus"] = [names[term] for term in plan.focus]
    changes["effects"] = {names[term]: effect for term, effect in plan.effects.items()}
    if plan.solve and plan.solve.term in names:
        changes["solve.term"] = names[plan.solve.term]
    at = listing([f"{base.label} from {centre:.15g}" for base, centre in centres.items()], 8)
    how = f"Measure {at}. Values near 0 need less noise, and the fit is the same."
    caution = (
        f"This changes the meaning of {listing(moved, 8)}, now taken at those centres and not "
        "at 0. Every other coefficient is as it was."
    )
    return Remedy("Centre the variables", "analyst", changes, how, caution * bool(moved), True)


def _rewriting_remedies(
    simulator: Simulator, result: Result, data: RegressionData
) -> Iterator[Remedy]:
    plan, table = result.plan, simulator.table(result.plan)
    model = read_model(data.formula, table)
    if not model.can_be_centred:
        return
    design = simulator.design(plan)
    rewriter = Rewriter(model, table[design.kept])
    # A column that was left out as collinear stays out, so that it is still the reference.
    sets = rewriter.exclusive_sets(without=design.dropped)
    columns = "; and ".join(listing([node.label for node in members], 5) for members in sets)
    as_factor = f"Enter {columns} as one factor, whose dummies share one part of the budget."
    exclusive = "It is the same model only if no confidential record has a 1 in two of a set."
    if sets:
        changes = _with_model(with_factors(model, sets))
        yield Remedy(
            "Enter 0/1 columns as one factor", "analyst", changes, as_factor, exclusive, True
        )
    every, alone = rewriter.movable(alone=False), rewriter.movable(alone=True)
    for bases in [every, alone] if alone != every else [every]:
        for centres in rewriter.centres(bases, simulator.limits(plan)):
            centred = rewriter.centred(centres)
            with suppress(InputError):  # a centre leaves the model undefined
                if (remedy := _centring(simulator, result, centred, centres)) is None:
                    continue
                if bases is not every:
                    remedy = replace(remedy, title="Centre only what keeps every slope")
                if sets:  # together they gain more than either
                    remedy = replace(
                        remedy,
                        title=f"{remedy.title}, and enter 0/1 columns as one factor",
                        changes={**remedy.changes, **_with_model(with_factors(centred, sets))},
                        how=f"{remedy.how} {as_factor}",
                        caution=f"{remedy.caution} {exclusive}".strip(),
                    )
                yield remedy


def _other_mechanisms(plan: RegressionPlan) -> Iterator[Remedy]:
    now = plan.privacy
    for name, kind in MECHANISMS.items() if plan.server is None else ():
        # One that takes bounds can't simply replace one that has none, and has paid for none.
        if not kind.advantage or (kind.takes_bounds and not now.takes_bounds):
            continue
        changes: dict[str, Any] = {"privacy.mechanism": name}
        other = plan.with_changes(changes).privacy
        if other.total_epsilon != now.total_epsilon:
            changes["privacy.epsilon"] = now.total_epsilon
        adds_delta = other.uses_delta and not (now.uses_delta or now.flaw)
        cautions = [
            other.status,
            other.warning if kind.flaw else _ADDS_DELTA.format(now.delta) * adds_delta,
            other.assumed and f"The gain assumes that {other.assumed}.",
        ]
        caution = " ".join(filter(None, cautions))
        yield Remedy(f"Switch to {other.long_label}", "operator", changes, kind.advantage, caution)


def _every_remedy(simulator: Simulator, result: Result) -> Iterator[Remedy]:
    plan, privacy = result.plan, result.plan.privacy
    yield from model_remedies(simulator, result)
    yield from _control_remedies(simulator, result)
    if privacy.favours_focus:
        yield from _focus_remedies(result)
    if privacy.takes_bounds:
        if plan.data is not None:
            yield from _rewriting_remedies(simulator, result, plan.data)
        yield from _limits_remedies(simulator, result)
    if privacy.caps_units:
        yield from _unit_remedies(simulator, result)
    if privacy.pays_for_bounds:
        yield from _budget_remedies(privacy)
    yield from privacy.remedies()
    yield from _other_mechanisms(plan)
    if privacy.takes_bounds:
        yield Remedy(
            "Take bounds from the sample's own range",
            "operator",
            privacy.with_bounds("local"),
            "It costs no ε, and clips nothing.",
            "Gives up the guarantee: these bounds are not private.",
        )


def remedies(simulator: Simulator, result: Result) -> Iterator[Remedy]:
    """Some may change nothing, and several may share a title, of which the best should be kept.

    For a named server they are the applicant's alone, and leave its limits as they are.
    """
    server, fixed = result.plan.server, simulator.servers_limits(result.plan)
    for remedy in _every_remedy(simulator, result):
        if server is None:
            yield remedy
        elif remedy.actor == "analyst":
            limits = remedy.changes.get("privacy.limits")
            if limits is None or not fixed:
                yield remedy
            elif own := {k: v for k, v in limits.items() if resolve(k, fixed) not in fixed}:
                how = f"{remedy.how} The limits that the server fixes stay as they are."
                yield replace(remedy, changes={**remedy.changes, "privacy.limits": own}, how=how)
