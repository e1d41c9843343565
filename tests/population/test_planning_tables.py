"""Of a large file, only the columns in use are read, and no figure changes for that."""

import numpy as np
import pandas as pd
import pytest

import dpplan
from dpplan.data.tables import limits
from dpplan.data.tables.source import TableSource
from dpplan.project.workbench import Workbench
from dpplan.regression.simulation.simulator import Simulator

NAMES = ["id", "y", "x1", "x2", "age", "spare", "unused"]
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 7)), columns=NAMES)
TABLE["id"] = np.arange(300) // 2


@pytest.fixture
def plan_on(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_CELLS", 100)
    TABLE.to_parquet(tmp_path / "t.parquet")

    def plan(values):
        return dpplan.Plan.from_dict(values, folder=tmp_path)

    return plan


def regression(formula, **more):
    data = {"file": "t.parquet", "formula": formula}
    return {"kind": "regression", "data": data, "simulation": {"runs": 20}, **more}


def test_a_model_reads_its_own_columns_and_ids_and_another_model_gets_the_rest(plan_on):
    simulator = Simulator()
    plan = plan_on(regression("reg y x* if ag > 0", privacy={"limits": {"SPARE": [0, 1]}}))
    assert list(simulator.table(plan)) == NAMES[:-1]
    assert '"id" repeats' in simulator.run(plan).verdict.notes[0]
    for each in (plan, plan_on(regression("y ~ ."))):
        whole = dpplan.simulate(each, data=TABLE).summary
        pd.testing.assert_frame_equal(simulator.run(each).summary, whole)


def test_a_projects_items_each_get_their_columns(plan_on):
    mean = {"kind": "statistic", "data": {"file": "t.parquet", "where": "age > 0"}}
    plans = [regression("y ~ x1"), mean | {"statistic": {"column": "abs(spare)"}}]
    items = [{"name": str(place), "plan": each} for place, each in enumerate(plans)]
    project = plan_on({"kind": "project", "items": items})
    pd.testing.assert_frame_equal(project.run().summary, project.run(data=TABLE).summary)


def test_an_uploaded_table_serves_each_item_whatever_its_model_or_filter():
    """The dashboard holds uploads by how they are read."""
    data = {"file": "t.parquet", "where": "age > -1", "treat_as": "population"}
    mean = {"kind": "statistic", "data": data, "statistic": {"column": "y"}}
    items = [{"name": "Fit", "plan": regression("y ~ x1")}, {"name": "Mean", "plan": mean}]
    project = dpplan.Plan.from_dict({"kind": "project", "items": items})
    result = Workbench({TableSource(file="t.parquet"): TABLE}.get).assess(project)
    pd.testing.assert_frame_equal(result.summary, project.run(data=TABLE).summary)


def test_a_misspelt_column_is_matched_against_all_of_the_files(plan_on):
    with pytest.raises(dpplan.InputError, match='Did you mean "unused"'):
        plan_on(regression("y ~ unusedd")).run()
