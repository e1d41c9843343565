"""blocks.py is a mechanism that the package has never heard of. It must work everywhere."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dp_accounting import get_epsilon_gaussian, get_sigma_gaussian
from streamlit.testing.v1 import AppTest

import dpplan
from dpplan import InputError, Plan
from dpplan.display.render import render
from dpplan.plan.link import from_link, to_link
from dpplan.project.report import project_document
from dpplan.project.workbench import Workbench
from dpplan.regression.mechanisms.base import MECHANISMS, Mechanism, register
from dpplan.regression.report.sections import regression_document
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import advise
from dpplan.regression.solving.comparison import inputs_in_use
from dpplan.regression.solving.pass_map import pass_map
from dpplan.sampling import rows_engine
from dpplan.study import StudyPlan, run_study

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SMALL = {"kind": "regression", "n": 4000, "focus": ["x1"], "simulation": {"runs": 40}}
VALUES = SMALL | {"privacy": {"mechanism": "blocks", "epsilon": 3000}}


@pytest.fixture(autouse=True)
def blocks(monkeypatch):
    """Known to these tests alone. Its curves over n stop at 10,000 rows, to save time."""
    monkeypatch.setattr(rows_engine, "MAX_VALUES_A_RUN", 7 * 10_000)
    yield register(importlib.import_module("tests.mechanisms.blocks").Blocks)
    del MECHANISMS["blocks"]


@pytest.fixture
def plan(blocks):
    return Plan.from_dict(VALUES)


def test_its_noise_is_its_own_and_is_that_of_another_library(plan):
    runs = 400
    result = plan.with_changes({"privacy.epsilon": 2, "simulation.runs": runs}).run()
    sd = 2 * 2.0 / 40 * np.sqrt(6) * get_sigma_gaussian(2, 1e-7)
    errors = result.runs["estimate"] - result.runs["ols_estimate"]
    assert errors.std() == pytest.approx(sd, rel=4 / np.sqrt(2 * len(errors)))
    assert (result.total_epsilon, result.verdict.outcome) == (2, "too noisy")
    assert "Total ε: 2, with δ = 1e-07" in result.describe()


def test_its_own_keys_are_checked_saved_linked_and_compared(plan):
    changed = plan.with_changes({"privacy.blocks": 25})
    assert Plan.from_toml(changed.to_toml()) == from_link(to_link(changed)) == changed != plan
    inputs = inputs_in_use(changed)
    assert (inputs["Mechanism"], inputs["Blocks of rows"]) == ("Blocks", "25")
    assert not {"Bounds", "Calibration"} & inputs.keys()
    with pytest.raises(InputError, match=r"privacy\.blocks = 1 is not allowed: it must be a whole"):
        plan.with_changes({"privacy.blocks": 1})
    with pytest.raises(InputError, match='Did you mean "blocks"'):
        plan.with_changes({"privacy.block": 5})


def test_its_keys_wait_while_another_mechanism_is_in_use(plan, blocks):
    away, back = ({"privacy.mechanism": name} for name in ("laplace", "blocks"))
    assert plan.with_changes(away) == Plan.from_dict(SMALL | {"privacy": {"epsilon": 3000}})
    changed = plan.with_changes({"privacy.blocks": 25})
    waiting = from_link(to_link(changed.with_changes(away)))
    assert waiting.with_changes(back) == changed
    assert "Blocks of rows" not in inputs_in_use(waiting)
    with pytest.raises(InputError, match=r'privacy\.blocks = "many" is not allowed'):
        waiting.with_changes({"privacy.blocks": "many"})
    study = StudyPlan.from_dict({"base": SMALL, "sweep": {"blocks": [25, 40]}})
    cells = run_study(study, plugins=[blocks], workers=1).summary.query("mechanism == 'blocks'")
    assert cells.groupby("privacy.blocks")["private_se"].mean().diff().iloc[1] < 0


def test_a_bias_of_its_own_is_not_blamed_on_noise(plan):
    cause = plan.with_changes({"privacy.largest": 0.5}).run().verdict.cause
    assert cause.name == "biased" and "shifts the estimate by -0.1" in cause.reason


def test_the_planner_offers_it_and_its_keys(plan):
    app = AppTest.from_string(
        "import streamlit as st\n"
        "st.page_link = lambda *words, **options: None\n"
        f"exec(open({str(ROOT / 'pages/planner.py')!r}, encoding='utf-8').read())",
        default_timeout=120,
    )

    def enter(label, value):
        [box] = [each for each in app.sidebar if getattr(each, "label", None) == label]
        assert not box.set_value(value).run().exception

    app.run()
    for label, value in {
        "Simulated runs": 40,
        "Sample size n": 4000,
        "Privacy budget ε": 3000,
        "Mechanism": "blocks",
        "Blocks of rows": 25,
    }.items():
        enter(label, value)
    enter("Mechanism", "mos")
    enter("Mechanism", "blocks")
    expected = plan.with_changes({"privacy.blocks": 25, "focus": []})
    assert app.session_state["tab"].workspace.slots["regression"].plan == expected
    labels = {getattr(each, "label", None) for each in app.sidebar}
    assert {"δ", "Intervals"} <= labels and not {"Bounds", "Calibration"} & labels
    shown = " ".join(each.value for each in (*app.success, *app.warning, *app.error))
    assert expected.run().verdict.sentence in shown.replace("\\", "").replace("\u2060", "")


def test_the_solver_and_the_map_stay_within_the_rows_that_it_can_draw(plan):
    solution = dpplan.solve(plan, "epsilon", ci_ratio=2)
    # A CI ratio of 2 needs noise of √3 standard errors.
    se = plan.run().summary["se"][1]
    needed = get_epsilon_gaussian(np.sqrt(3) * se / (2 * 2.0 / 40 * np.sqrt(6)), 1e-7)
    assert solution.value == pytest.approx(needed, rel=0.02)
    assert dpplan.solve(plan, "n").searched == (50, 10_000)
    curves = pass_map(Simulator(), plan, epsilons=(1, 100)).curves
    assert [each.points[0].n for each in curves] == [1000, 3000, 10_000]
    with pytest.raises(InputError, match="too large for Blocks, which needs every row drawn"):
        plan.with_changes({"n": 20_000}).run()


def test_the_advice_covers_it_and_offers_it_to_others(plan):
    naive = plan.with_changes({"privacy.interval": "asymptotic", "privacy.epsilon": 100})
    assert "Use bootstrap intervals" in advise(Simulator(), naive).describe()
    escaping = Plan.from_dict(SMALL | {"privacy": {"bounds_epsilon": 0.01, "epsilon": 2999.99}})
    offers = {each.remedy.title: each for each in advise(Simulator(), escaping).suggestions}
    offer = offers["Switch to Blocks"]
    assert offer.remedy.actor == "operator" and offer.standing.verdict == plan.run().verdict
    assert "it adds δ" in offer.remedy.caution


def test_a_project_books_it_at_the_cost_that_it_states():
    items = [{"name": name, "plan": VALUES, "epsilon": 2} for name in "ab"]
    project = Plan.from_dict({"kind": "project", "items": items})
    project = Workbench().rehearse(project, ["a", "b"])
    together = get_epsilon_gaussian(get_sigma_gaussian(2, 1e-7) / np.sqrt(2), 1e-7)
    assert project.spent == pytest.approx(together, rel=1e-6)
    assert len(project.ledger[0].answers) == 6
    assert "blocks = 40" in render(project_document(project), "html").decode()


def test_a_study_sweeps_it_or_takes_it_as_a_plugin_on_any_worker(plan, blocks):
    sweep = {"privacy.mechanism": ["laplace", "blocks"]}
    swept = run_study(StudyPlan.from_dict({"base": VALUES, "sweep": sweep}), workers=1)
    base = SMALL | {"privacy": {"epsilon": 3000}}
    plain = StudyPlan.from_dict({"base": base, "sweep": {"epsilon": [3000]}})
    for result in (swept, run_study(plain, plugins=[blocks], workers=2)):
        own = result.summary[result.summary["mechanism"] == "blocks"]
        assert own["ci_ratio"].tolist() == plan.run().summary["ci_ratio"].tolist()
        assert "Blocks" in result.describe()


def test_the_report_is_in_its_words(plan):
    report = render(regression_document(plan), "html").decode()
    for words in ("averaged fits on 40 blocks", "Raskhodnikova", "(ε, δ)-differential privacy"):
        assert words in report
    assert "Barrientos, A. F." not in report and "clipped to" not in report


def test_its_file_alone_in_the_folder_of_mechanisms_is_enough(tmp_path, plan):
    shutil.copytree(ROOT / "dpplan", tmp_path / "dpplan")
    shutil.copy(Path(__file__).with_name("blocks.py"), tmp_path / "dpplan/regression/mechanisms")
    plan.save(tmp_path / "plan.toml")
    command = [sys.executable, "-m", "dpplan", "advise", "plan.toml", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert json.loads(done.stdout)["verdict"] == plan.run().verdict.label, done.stderr


def test_a_class_that_leaves_out_its_cost_or_takes_a_name_is_refused(blocks):
    class Free(Mechanism):
        mechanism: str = "free"
        label = "Free"
        release, describe_release = blocks.release, blocks.describe_release

    class Impostor(blocks):
        mechanism: str = "laplace"

    class Rival(Free):
        blocks: int = 1
        cost = Impostor.cost

    with pytest.raises(TypeError, match='key "blocks" is taken by Blocks'):
        register(Rival)
    with pytest.raises(TypeError, match="Free must define cost"):
        register(Free)
    with pytest.raises(InputError, match='"laplace" is taken by Laplace'):
        run_study(StudyPlan.from_dict({"sweep": {"n": [100]}}), plugins=[Impostor])
