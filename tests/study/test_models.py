"""Grids over models, privacy units and the mechanisms that can fit them."""

import pandas as pd
import pytest

from dpplan.study import run_study
from dpplan.study.records import CELL
from dpplan.study.result import cell_table
from dpplan.support.errors import InputError
from tests.study.helpers import PlainOLS, study

PUBLIC = {"privacy": {"bounds": "public"}}
POOLED = "regress re trained treat i.year"
WITHIN = "xtset id year\nxtreg re trained i.year, fe vce(cluster id)\ntestparm i.year"


def on(example, formula, n=30_000, **more):
    return {"n": n, "data": {"example": example, "formula": formula}, **more}


def run(sweep, plugins=(), output=None, **more):
    return run_study(study(sweep, **more), workers=1, plugins=plugins, output=output)


@pytest.mark.parametrize(
    ("base", "sweep"),
    [
        (PUBLIC, {"endogeneity": [0.3], "estimator": ["ols", "2sls"]}),
        (PUBLIC, {"cluster_share": [0.1], "errors": ["classical", "clustered"]}),
        (on("nsw-panel", POOLED), {"data.unit": ["row", "id"]}),
        (on("nsw-panel", POOLED), {"data.formula": [f"{POOLED}\nlincom trained + treat", WITHIN]}),
    ],
)
def test_each_cell_has_its_plans_own_summary_and_names_its_verdicts_term(base, sweep):
    result = run(sweep, base=base)
    named = cell_table(result.table)["Worst term"]
    for cell, rows in result.table.groupby(CELL, sort=False):
        alone = cell.plan.run()
        own = rows[list(alone.summary)].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone.summary, check_dtype=False)
        assert named[cell] == alone.verdict.term


def test_where_the_model_misses_the_row_is_of_the_term_that_does():
    base = PUBLIC | {"scenario": {"endogeneity": 0.3}}
    (row,) = cell_table(run({"epsilon": [100]}, base=base).table).to_dict("records")
    assert (row["Verdict"], row["Worst term"], row["Coverage"]) == ("model misses", "x1", "0%")


def test_a_unit_that_the_clusters_imply_is_shown_and_a_joint_test_is_charted(tmp_path):
    chart = {"y": "power", "x": "data.formula", "term": "testparm i.year"}
    sweep = {"data.formula": [POOLED, WITHIN]}
    result = run(sweep, base=on("nsw-panel", POOLED), charts=[chart], output=tmp_path)
    cells = cell_table(result.table)
    assert list(cells["Privacy unit"]) == ["row", "id"]
    assert "\n" not in cells["Model"].iloc[1]
    assert any("different units (row and id)" in each for each in result.warnings)
    test = pd.read_csv(tmp_path / "summary.csv").iloc[-1]
    assert test["term"] == "testparm i.year" and 0 <= test["size"] < 0.3
    assert list(result.exhibits[0].panels[0].chart.series[0].y) == [test["power"]]


def test_cells_that_a_mechanism_cannot_fit_are_left_out_with_the_reason(tmp_path):
    sweep = {"estimator": ["ols", "2sls"], "mechanism": ["laplace", "mos"], "epsilon": [1, 5]}
    result = run(sweep, base={"n": 2000}, output=tmp_path)
    kept = set(result.summary[["estimator", "mechanism"]].itertuples(index=False))
    assert kept == {("ols", "laplace"), ("ols", "mos"), ("2sls", "laplace")}
    (reason,) = (each for each in result.warnings if each.startswith("Left out: 2 cells."))
    assert "two-stage least squares" in reason and "laplace, gaussian and newton" in reason
    assert "Left out: 2 cells." in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_plug_in_sits_out_the_errors_that_it_cannot_give():
    result = run({"errors": ["classical", "robust"]}, [PlainOLS], base={"n": 1500})
    assert result.cell_count == 3
    assert any("robust or clustered errors" in each for each in result.warnings)


def test_a_study_with_no_cell_that_can_run_is_refused_before_it_writes(tmp_path):
    base = on("nsw", "logit marr age", privacy={"mechanism": "laplace"})
    with pytest.raises(InputError, match=r"can't fit logit\. Those that can: mos"):
        run({"epsilon": [1, 5]}, base=base, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_chart_names_the_fit_that_it_compares_with():
    charts = [{"y": "sign_match", "x": "epsilon"}]
    sweep = {"epsilon": [1, 5], "estimator": ["ols", "2sls"]}
    panels = run(sweep, base=PUBLIC, charts=charts).exhibits[0].panels
    titles = [panel.chart.title.partition(":")[0] for panel in panels]
    assert titles == ["Same sign as OLS", "Same sign as 2SLS"]
    assert panels[0].chart.y.label == "Same sign as the fit without privacy"


@pytest.mark.parametrize("metric", ["prediction_coverage", "ols_prediction_coverage"])
def test_prediction_coverage_is_charted_where_the_model_has_it(metric, tmp_path):
    sweep = {"data.formula": ["regress educ age", "poisson educ age"]}
    base = on("nsw", "regress educ age", 2000, privacy={"mechanism": "mos"})
    charts = [{"y": metric, "x": "data.formula"}, {"y": metric, "x": "mechanism"}]
    result = run(sweep, base=base, charts=charts, output=tmp_path)
    chart = result.exhibits[0].panels[0].chart
    linear, poisson = chart.series[0].y
    assert linear == pytest.approx(result.summary[metric][0], nan_ok=True) and pd.isna(poisson)
    assert chart.rules[0].value == 0.95 and "worst term" not in chart.title
    assert any(each.startswith(f"{metric} is empty") for each in result.warnings)
