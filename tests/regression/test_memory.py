"""Bytes allocated are counted exactly, so these don't depend on the machine."""

import re
import tracemalloc
from functools import partial

import numpy as np
import pytest

from dpplan import RegressionPlan
from dpplan.plan import Plan
from dpplan.population.table import TablePopulation
from dpplan.regression.mechanisms.mos import sensitivity as mos
from dpplan.regression.simulation.simulator import Simulator
from dpplan.sampling import order_statistics, pool_sampler, rows_engine
from dpplan.server.hosting import ROOM_JOB_MEMORY
from dpplan.stewardship.peak_memory import make_room
from dpplan.study import run_study
from dpplan.support import memory
from dpplan.support.errors import InputError
from dpplan.support.memory import MB, granted_by
from dpplan.support.progress import silent
from tests.regression.plans import Rows
from tests.regression.test_shortcuts import panel

ROWS = {"simulation.engine": "rows", "simulation.runs": 20}
CPS = {"scenario": None, "data": {"example": "cps", "formula": "re78 ~ educ + age + re74"}}


def plan_with(changes):
    return RegressionPlan().with_changes(changes)


def on_a_shared_server(work, *arguments, **options):
    with granted_by(ROOM_JOB_MEMORY.check):
        return work(*arguments, **options)


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "changes",
    [
        {"simulation.runs": 5000},
        {"simulation.runs": 20, "scenario.extra_predictors": 30, "n": 5000},
        CPS | {"simulation.runs": 3000, "n": 10**7},
        ROWS | {"n": 100_000, "privacy.mechanism": "mos", "privacy.mos_fraction": 1},
    ],
)
def test_a_simulation_asks_for_at_least_what_it_takes_and_under_five_times_as_much(changes):
    asked = []
    with granted_by(lambda size, remedy: asked.append(size)):
        peak = peak_of(lambda: plan_with(changes).run().verdict)
    assert peak < max(asked) < 5 * peak


PANEL = {
    "weights": "reg y x z [pw = w]",
    "small clusters": "reg y x z, cluster(person)",
    "large clusters": "reg y x z, cluster(state)\ntest x z",
    "absorbed": "reghdfe y x z, absorb(state person) vce(robust)",
    "2SLS": "ivregress 2sls y (x = z), robust",
    "logit": "logit works x z\nmargins, dydx(x)",
}


def on_the_panel(model, changes):
    return RegressionPlan.from_dict({"data": {"formula": PANEL[model]}}).with_changes(changes)


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("absorbed", {"n": 10**6, "simulation.runs": 5000}),
        pytest.param("logit", {"n": 10**8, "simulation.runs": 15_000}, marks=pytest.mark.slow),
        pytest.param(
            "logit",
            {"n": 10**8, "simulation.runs": 15_000, "privacy.mechanism": "mos"},
            marks=pytest.mark.slow,
        ),
        *(pytest.param(model, ROWS | {"n": 400_000}, marks=pytest.mark.slow) for model in PANEL),
    ],
)
def test_a_model_beyond_ols_asks_for_at_least_what_it_takes(model, changes):
    asked = []
    with granted_by(lambda size, remedy: asked.append(size)):
        peak = peak_of(lambda: on_the_panel(model, changes).run(data=panel()).verdict)
    assert peak < max(asked)


@pytest.mark.parametrize("model", PANEL)
def test_the_fast_engines_work_does_not_grow_with_n(model, monkeypatch):
    """It draws no real rows, and picks no more of the pool's."""
    picked, pick = [], pool_sampler.PoolSampler.pick

    def counting(*arguments):
        picks = pick(*arguments)
        picked[-1] += picks.single.size + picks.fluctuation.size
        return picks

    monkeypatch.setattr(pool_sampler.PoolSampler, "pick", counting)
    monkeypatch.delattr(TablePopulation, "sample")
    peaks = []
    for n in (10**7, 10**9):
        picked.append(0)
        plan = on_the_panel(model, {"n": n, "simulation.runs": 100})
        peaks.append(peak_of(partial(plan.run, data=panel())))
    assert 0 < picked[1] <= picked[0]
    assert peaks[1] < 1.5 * peaks[0]


def test_the_rows_engine_refuses_a_large_model_beyond_ols_before_any_work():
    plan, simulator = on_the_panel("small clusters", {"n": 10**6}), Simulator(panel())
    simulator.make_room(plan)
    by_rows = plan.with_changes({"simulation.engine": "rows"})
    with pytest.raises(InputError, match=r"too large for the rows engine.* at most n = 500,000\."):
        simulator.make_room(by_rows)
    simulator.make_room(by_rows.with_changes({"n": 500_000}))


def test_the_rows_engine_holds_a_large_sample_once(monkeypatch):
    monkeypatch.setattr(rows_engine, "BLOCK_VALUES", 20_000)
    plan = plan_with(ROWS | {"n": 200_000, "privacy.bounds": "public"})
    population, spec = Simulator().population(plan), plan.sample_spec(plan.n)._replace(runs=3)
    population.public_limits({}, plan.n)
    peak = peak_of(lambda: rows_engine.sample_rows(population, spec, silent))
    assert peak < 1.5 * plan.n * population.width * 8


def test_blocks_of_rows_give_the_sums_of_the_whole_sample(monkeypatch):
    monkeypatch.setattr(rows_engine, "BLOCK_VALUES", 7000)
    monkeypatch.setattr(mos, "_BLOCK_VALUES", 1)
    for mechanism in ("laplace", "mos"):
        plan = plan_with(ROWS | {"n": 3500, "privacy": {"mechanism": mechanism, "mos_fraction": 1}})
        population = Simulator().population(plan)
        spec, probes = plan.sample_spec(plan.n)._replace(runs=5), [Rows(), plan.privacy.probe]
        samples, read = rows_engine.sample_rows(population, spec, silent, [*filter(None, probes)])
        white = population.whitening @ (rows := read[probes[0]]["rows"])
        np.testing.assert_allclose(samples.clipped, white @ white.swapaxes(1, 2), atol=1e-8)
    np.testing.assert_allclose(samples.raw, white @ white.swapaxes(1, 2), atol=1e-8)
    monkeypatch.undo()
    at_once = mos.sensitivity_of_rows(rows, 350, population)
    np.testing.assert_allclose(read[probes[1]]["χ"], at_once)


def test_the_fast_engine_in_blocks_agrees_with_itself_in_one_piece(monkeypatch):
    plan = plan_with({"simulation.runs": 2000})
    whole = plan.run().summary
    monkeypatch.setattr(pool_sampler, "_BLOCK_VALUES", 5000)
    np.testing.assert_allclose(plan.run().summary["ci_ratio"], whole["ci_ratio"], rtol=1e-9)
    monkeypatch.setattr(order_statistics, "MOST_ORDER_STATISTICS", 50_000)
    difference = plan.run().summary["ci_ratio"] - whole["ci_ratio"]
    assert (difference.abs() > 0).all()
    assert (difference.abs() < 5 * whole["ci_ratio_se"]).all()


@pytest.mark.parametrize(
    ("changes", "key", "remedy"),
    [
        (ROWS | {"n": 5_000_000, "simulation.runs": 280}, "n", r"lower n to ([\d,]+)\."),
        (
            {"scenario.extra_predictors": 50, "simulation.runs": 6000},
            "simulation.runs",
            r"at most ([\d,]+) runs",
        ),
    ],
)
def test_a_shared_server_refuses_at_once_and_takes_the_change_that_it_names(changes, key, remedy):
    plan, refusals = plan_with(changes), []

    def ask():
        with pytest.raises(InputError, match="too large for a shared server") as refusal:
            on_a_shared_server(plan.run)
        refusals.append(str(refusal.value))

    assert peak_of(ask) < 5 * MB
    named = int(re.search(remedy, refusals[0])[1].replace(",", ""))
    on_a_shared_server(Simulator().make_room, plan.with_changes({key: named}))
    with pytest.raises(InputError, match="shared server"):
        on_a_shared_server(Simulator().make_room, plan.with_changes({key: int(1.1 * named)}))


@pytest.mark.parametrize(
    "changes",
    [
        {"simulation.runs": 20_000},
        {"scenario.extra_predictors": 50},
        CPS | {"simulation.runs": 20_000},
        ROWS | {"n": 2_000_000},
    ],
)
def test_a_shared_server_takes_large_but_usual_plans(changes):
    asked = []
    with granted_by(lambda size, remedy: asked.append(size)):
        Simulator().make_room(plan_with(changes))
    assert max(asked) <= ROOM_JOB_MEMORY.a_job


def test_a_population_that_a_page_builds_for_itself_takes_one_job_on_a_shared_server(monkeypatch):
    asked_by_job = []

    def run_as_job(step):
        asked_by_job.append(asked := [])
        with granted_by(lambda size, remedy: asked.append(size)):
            return step()

    monkeypatch.setattr(memory, "_run_as_job", run_as_job)
    simulator = Simulator()
    population = simulator.population(plan_with(CPS))
    assert simulator.population(plan_with(CPS)) is population
    (asked,) = asked_by_job
    assert max(asked) > 3 * population.pool.nbytes


def test_a_study_with_one_cell_too_large_is_refused_before_any_cell_runs():
    base = {"simulation": {"runs": 6000}}
    study = Plan.from_dict({"kind": "study", "base": base, "sweep": {"extra_predictors": [0, 50]}})
    reports = []
    with pytest.raises(InputError, match="too large for a shared server"):
        on_a_shared_server(run_study, study, workers=1, progress=reports.append)
    assert not reports


def test_the_stewards_examples_fit_a_shared_server_and_the_largest_files_do_not():
    for kind, rows in (("valuation", 300_000), ("suppression", 30_000), ("variance", 500_000)):
        plan = Plan.from_dict({"kind": kind})
        on_a_shared_server(make_room, plan, None)
        with pytest.raises(InputError, match=r"shared server.* Use fewer"):
            on_a_shared_server(make_room, plan, range(rows))
