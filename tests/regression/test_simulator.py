"""Reproducibility, cancelling and reuse."""

import subprocess
import sys

import pandas as pd
import pytest

import dpplan
from dpplan.regression.simulation import simulator
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.curves import curve
from dpplan.support.cache import ResultCache
from tests.regression.plans import awkward_table, plan_of


def test_a_cached_result_is_the_computed_one_under_new_tolerances(tmp_path, monkeypatch):
    plan = plan_of(runs=100, n=80_000)
    stricter = plan.with_changes({"tolerances.ci_ratio": 1.01, "focus": ["x3"], "title": "New"})
    expected = dpplan.simulate(stricter)
    Simulator(cache=ResultCache(tmp_path)).run(plan)
    monkeypatch.delattr(simulator, "sample_fast")
    cached = Simulator(cache=ResultCache(tmp_path)).run(stricter)
    pd.testing.assert_frame_equal(cached.runs, expected.runs, check_exact=True)
    assert cached.verdict == expected.verdict


@pytest.mark.parametrize(
    "change",
    [
        {"n": 90_000},
        {"scenario.skew": 1},
        {"effects.x1": 0},
        {"privacy.epsilon": 4},
        {"privacy.bounds_epsilon": 2},
        {"privacy.bounds": "public"},
        {"privacy.calibration": "tight"},
        {"privacy.confidence": 0.9},
        {"privacy.mechanism": "mos"},
        {"simulation.seed": 1},
    ],
    ids=str,
)
def test_a_changed_plan_never_gets_an_earlier_plans_numbers(change, tmp_path):
    used, plan = Simulator(cache=ResultCache(tmp_path)), plan_of(runs=30)
    before, changed = used.run(plan).runs, plan.with_changes(change)
    after = used.run(changed).runs
    assert not after.equals(before)
    pd.testing.assert_frame_equal(after, dpplan.simulate(changed).runs, check_exact=True)


def test_a_table_in_memory_and_in_a_file_give_the_same_numbers(tmp_path):
    awkward_table().to_parquet(tmp_path / "own.parquet")
    (tmp_path / "plan.toml").write_text('[data]\nfile = "own.parquet"\nformula = "income ~ year"')
    from_file = dpplan.simulate(dpplan.Plan.load(tmp_path / "plan.toml"))
    in_memory = dpplan.simulate(plan_of(formula="income ~ year"), data=awkward_table())
    assert from_file.n == 6000
    pd.testing.assert_frame_equal(from_file.summary, in_memory.summary)


def test_progress_rises_to_the_end_and_can_cancel():
    shares = []
    dpplan.simulate(plan_of(), progress=shares.append)
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)

    def cancel(share):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dpplan.simulate(plan_of(), progress=cancel)


def test_a_curve_over_epsilon_reuses_its_samples_and_is_smooth():
    points = curve(Simulator(), plan_of(runs=100), "epsilon").points
    ratios = [point.figures["ci_ratio"][1] for point in points if point.valid[1]]
    assert len(ratios) > 8
    assert ratios == sorted(ratios, reverse=True)
    assert len({tuple(point.figures["ols_coverage"]) for point in points}) == 1


@pytest.mark.slow
def test_simulate_is_pure_and_ignores_the_number_of_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("DPPLAN_CACHE_DIR", str(tmp_path / "cache"))
    script = (
        "import sys, dpplan; plan = dpplan.Plan.from_dict({'scenario': {'extra_predictors': 9}, "
        "'simulation': {'runs': 50}}); print(dpplan.simulate(plan).runs.to_csv()); "
        "assert 'streamlit' not in sys.modules"
    )
    outputs = set()
    for threads in "14":
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", threads)
        outputs.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(outputs) == 1
    assert not (tmp_path / "cache").exists()
