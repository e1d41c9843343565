"""Newton steps in a study of one's own, and the built-in study of the ε that each one needs."""

import math
from dataclasses import replace

import pandas as pd
import pytest

from dpplan.regression.mechanisms.newton import Newton
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.solver import solve
from dpplan.study import run_study
from dpplan.study.catalogue import BUILT_IN
from dpplan.study.grid import Cell
from dpplan.study.least_epsilon import LADDER, RESOLUTION, at_least_epsilon
from dpplan.study.published.epsilon_needed import EPSILON_NEEDED, NONE_PASSES, needed
from dpplan.study.records import CELL
from dpplan.study.result import cell_table
from dpplan.support.cache import ResultCache
from tests.study.helpers import PlainOLS, built_in, study

NEWTON = {"n": 20_000, "privacy": {"mechanism": "newton", "epsilon": 1}}
FOCUSES = {"focus": [["x1"], ["x1", "x2", "x5"]]}
QUICK = RegressionPlan().with_changes({"simulation.runs": 200, "privacy.bounds": "public"})


def contest(monkeypatch, cases, contenders, **options):
    """The built-in study, on a smaller grid."""
    grid = replace(EPSILON_NEEDED.grid, cases=cases, contenders=contenders)
    monkeypatch.setitem(BUILT_IN, "newton", (replace(EPSILON_NEEDED, grid=grid),))
    return run_study(built_in("newton", runs=40), workers=1, **options)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_cells_that_differ_in_focus_or_fidelity_each_have_their_plans_own_figures(workers):
    plan = study(FOCUSES | {"fidelity": [0.2, 0.9], "n": [20_000, 40_000]}, base=NEWTON)
    table = run_study(plan, workers=workers).table
    for cell, rows in table.groupby(CELL, sort=False):
        alone = cell.plan.run().summary
        own = rows[list(alone)].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone, check_dtype=False)
    assert table.query("term == 'x1'")["bias"].nunique() == plan.grid.size


def test_a_stored_cell_is_not_reused_for_another_focus(tmp_path):
    cache, first = ResultCache(tmp_path), {"focus": FOCUSES["focus"][:1]}
    run_study(study(first, base=NEWTON), workers=1, cache=cache)
    result = run_study(study(FOCUSES, base=NEWTON), workers=1, cache=cache)
    assert result.resumed == 1
    x5 = result.summary.query("term == 'x5'").set_index("focus")["std_error"]
    assert x5["x1, x2, x5"] < x5["x1"]


def test_a_study_names_its_settings_and_says_that_no_server_runs_it(tmp_path):
    sweep = {"mechanism": ["laplace", "newton"], "fidelity": [0.2, 0.9]}
    charts = [{"y": "ess", "x": "fidelity", "lines": "mechanism"}]
    result = run_study(study(sweep, charts=charts), workers=1, output=tmp_path)
    (panel,) = result.exhibits[0].panels
    assert panel.chart.x.label == "Fidelity"
    assert [line.name for line in panel.chart.series] == ["Laplace", Newton.label]
    assert result.warnings.count(Newton.status) == 1
    assert any("always robust" in each for each in result.warnings)
    assert Newton.status in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not run_study(study({"mechanism": ["laplace"]}), workers=1).warnings


def test_a_study_of_a_logit_runs_newton_steps_unless_told_otherwise():
    base = {"n": 100_000, "data": {"example": "nsw", "formula": "logit marr age"}}
    result = run_study(study({"epsilon": [1]}, base=base), workers=1)
    assert set(result.table["mechanism"]) == {"newton"}
    assert Newton.status in result.warnings


def test_the_search_ends_on_a_pass_within_its_resolution_of_the_solvers_answer():
    simulator = Simulator()
    result, solution = at_least_epsilon(simulator, QUICK), solve(simulator, QUICK)
    assert result.verdict.passes
    assert result.plan.privacy.epsilon == pytest.approx(solution.value, rel=1.2 * RESOLUTION)


def test_a_cell_that_searches_is_stored_apart_from_one_that_does_not():
    assert Cell(QUICK, seeks_epsilon=True).key != Cell(QUICK).key


@pytest.mark.slow
def test_where_no_epsilon_passes_the_table_the_chart_and_the_words_say_so(monkeypatch, tmp_path):
    cases = {"baseline": {}, "biased": {"endogeneity": 0.5}}
    contenders = ({"mechanism": "laplace"}, {"mechanism": "newton"})
    result = contest(monkeypatch, cases, contenders, output=tmp_path)
    (shown,) = result.exhibits
    assert list(EPSILON_NEEDED.tabulate(shown.table).iloc[1]) == ["Biased", *[NONE_PASSES] * 2]
    laplace = shown.panels[0].chart.series[0]
    assert math.isnan(laplace.y[1]) and NONE_PASSES in laplace.x[1]
    assert laplace.x[0] == "Baseline" and NONE_PASSES in shown.panels[0].chart.title
    assert shown.headline.endswith("where both pass.")
    assert f"With {Newton.label}, {NONE_PASSES} under biased." in shown.own_findings
    assert set(shown.table.query("case == 'biased'")["epsilon"]) == {LADDER[-1]}
    assert NONE_PASSES in result.describe()

    again = contest(monkeypatch, cases, contenders, output=tmp_path)
    assert again.resumed == 4
    pd.testing.assert_frame_equal(again.summary, result.summary)


@pytest.mark.slow
def test_a_plug_in_joins_the_search_and_a_pass_at_its_floor_is_marked(monkeypatch):
    cases = {"small": {"n": 3000, "snr": 6, "bounds": "public"}}
    contenders = ({"mechanism": "laplace"}, {"mechanism": "newton"})
    (shown,) = contest(monkeypatch, cases, contenders, plugins=[PlainOLS]).exhibits
    assert EPSILON_NEEDED.tabulate(shown.table).iloc[0, -1] == f"{LADDER[0]} or less"


@pytest.mark.slow
def test_the_built_in_study_is_fair_and_each_bar_leads_to_a_plan_that_passes_at_its_total():
    result = run_study(built_in("newton", runs=200), workers=1)
    (shown,) = result.exhibits
    ((panel,), totals) = shown.panels, needed(shown.table)
    for series, cells in zip(panel.chart.series, panel.sources, strict=True):
        assert list(series.y) == [cell.plan.privacy.total_epsilon for (cell,) in cells]
        assert cells[0][0].plan.run().verdict.passes
    for rivals in zip(*panel.sources, strict=True):
        assert len({cell.plan.model_dump_json(exclude={"privacy"}) for (cell,) in rivals}) == 1
    assert panel.sources[0][0][0].plan.privacy.epsilon_for_bounds == 1
    assert totals.loc["baseline"].idxmin() == Newton.label
    times = totals["Laplace (paper)"] / totals[Newton.label]
    low, high = (float(word) for word in shown.headline.split()[3:6:2])
    assert (low, high) == pytest.approx((times.min(), times.max()), rel=0.05)
    assert Newton.status in result.warnings
    assert set(cell_table(shown.table).query("Mechanism == 'MOS'")["Calibration"]) == {"–"}

    dearer = shown.table["mechanism"].eq("newton") & shown.table["case"].eq("skew 50")
    table = shown.table.assign(total_epsilon=shown.table["total_epsilon"].mask(dearer, 500))
    losses = EPSILON_NEEDED.show(table).own_findings
    assert any(each.startswith("Under skew 50, Newton steps need more: 500") for each in losses)
