"""The example plug-in: its statistics, and its way in by entry point."""

import importlib
import tomllib

import numpy as np
import pytest
import statsmodels.api as sm

from dpplan import InputError, Plan
from dpplan.study import Bounds, Budget, StudyPlan, run_study
from tests.study.helpers import EXAMPLES, small_study

FOLDER = EXAMPLES / "adassp"
BOUNDS = Bounds(np.array([1, -2, 0]), np.array([1, 3, 1]), -6, 9)


@pytest.fixture
def adassp(tmp_path, monkeypatch):
    """The example as pip would leave it: importable, with its entry points on record."""
    project = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]
    ((group, points),) = project["entry-points"].items()
    points |= {"broken": "no_such_module:Mechanism"}
    record = tmp_path / "dpplan_adassp-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: dpplan-adassp\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module("dpplan_adassp").AdaSSP()


def rows(n):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(n), rng.uniform(-2, 3, n), rng.random(n) < 0.4])
    return x, x @ [1, 2, -1] + rng.uniform(-1, 1, n)


def test_without_noise_it_is_ols(adassp):
    x, y = rows(20_000)
    ols = sm.OLS(y, x).fit()
    answer = adassp.fit(x, y, BOUNDS, Budget(1e6, 1e-7, 0.95), np.random.default_rng(0))
    assert answer.estimate == pytest.approx(ols.params, abs=1e-4)
    assert answer.se == pytest.approx(ols.bse, rel=1e-3)
    assert np.column_stack([answer.low, answer.high]) == pytest.approx(ols.conf_int(), abs=1e-4)


def test_its_standard_errors_hold_the_spread_of_its_noise(adassp):
    (x, y), rng, runs = rows(20_000), np.random.default_rng(1), 1000
    answers = np.array([adassp.fit(x, y, BOUNDS, Budget(2, 1e-7, 0.95), rng) for _ in range(runs)])
    noise = np.sqrt((answers[:, 3] ** 2).mean(axis=0) - sm.OLS(y, x).fit().bse ** 2)
    assert answers[:, 0].std(axis=0) == pytest.approx(noise, rel=4 / np.sqrt(2 * runs))


def test_with_few_rows_its_ridge_keeps_estimates_tame(adassp):
    (x, y), rng = rows(100), np.random.default_rng(2)
    estimates = [adassp.fit(x, y, BOUNDS, Budget(1, 1e-7, 0.95), rng).estimate for _ in range(200)]
    assert np.abs(estimates).max() < 20


def test_the_example_study_finds_it_by_entry_point(adassp):
    plan = Plan.load(FOLDER / "study.toml").with_changes(
        {"base.simulation.runs": 200, "cases": None, ("sweep", "privacy.epsilon"): [5, 20]}
    )
    own = run_study(plan, workers=1).summary.query("mechanism == 'AdaSSP'")
    assert len(own) == 12
    assert (abs(own["coverage"] - 0.95) < 4 * np.sqrt(0.95 * 0.05 / 200)).all()
    ess = own.pivot(index="term", columns="epsilon", values="ess")
    assert ((ess[5] < ess[20]) & (ess[20] < 20_000)).all()


def test_a_plan_by_link_or_upload_loads_no_plugin(adassp):
    with pytest.raises(InputError, match="came by link or upload"):
        run_study(small_study(plugins=["AdaSSP"]))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("adassp", 'Did you mean "AdaSSP"'),
        ("dpplan_adassp:AdaSSP", "No plug-in is named"),
        ("broken", "fails on import: ModuleNotFoundError"),
    ],
)
def test_a_file_names_only_registered_plugins(adassp, name, cause):
    with pytest.raises(InputError, match=cause):
        run_study(Plan.load(FOLDER / "study.toml").with_changes({"plugins": [name]}))


def test_a_plan_of_ones_own_may_name_it_as_its_mechanism(adassp, tmp_path, monkeypatch):
    monkeypatch.setattr("dpplan.regression.mechanisms.registry._loaded", {})
    privacy = {"mechanism": "AdaSSP", "bounds": "public", "epsilon": 20}
    values = {"kind": "regression", "n": 2000, "privacy": privacy, "simulation": {"runs": 20}}
    project = {"kind": "project", "items": [{"name": "a", "plan": values}]}
    for by_link in (values, project):
        with pytest.raises(InputError, match='"AdaSSP" is not allowed'):
            Plan.from_dict(by_link)
    booked = Plan.from_dict(project, folder=".").run().describe()
    assert "bookkeeping, and no guarantee" in booked and "guarantee holds" not in booked
    result = Plan.from_dict(values, folder=tmp_path).run()
    assert "doesn't check its privacy" in result.verdict.notes[0]
    base = values | {"privacy": privacy | {"mechanism": "laplace"}}
    study = StudyPlan.from_dict({"base": base, "sweep": {"epsilon": [20]}})
    cells = run_study(study, plugins=[adassp], workers=1).summary
    assert cells["bias"][cells["mechanism"] == "AdaSSP"].tolist() == result.summary["bias"].tolist()
    with pytest.raises(InputError, match='The plug-in "broken" fails on import'):
        Plan.from_dict({"privacy": {"mechanism": "broken"}}, folder=tmp_path)
