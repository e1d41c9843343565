"""The reports of a regression and of a project under Newton steps."""

import dp_accounting
import pytest

from dpplan.display.render import render
from dpplan.project.plan import ProjectPlan
from dpplan.project.report import result_document
from dpplan.regression.mechanisms.newton import Newton
from dpplan.regression.report.evidence import gather
from dpplan.regression.report.methods import request_terms
from dpplan.regression.report.sections import evidence_document
from dpplan.regression.simulation.simulator import Simulator
from tests.regression.plans import plan_of
from tests.report.reading import Html, Pdf

PLAN = plan_of(mechanism="newton", runs=20, focus=["x1"]).with_changes({"privacy.fidelity": 0.5})


def test_fidelity_is_stated_as_an_assumption_and_not_as_the_servers():
    terms = dict(request_terms(PLAN))
    assert terms["Server's settings"] == "intervals at 95%"
    assert terms["Assumed"] == "The faithfulness of the synthetic file is 50%"
    assert terms["Terms to favour"] == "x1"


@pytest.mark.slow
def test_a_report_says_what_the_verdict_rests_on():
    evidence = gather(Simulator(), PLAN)
    report = Pdf(render(evidence_document(evidence), "pdf"))
    assert report.says(Newton.status, page=1)
    assert report.says("Against OLS with robust errors", page=1)
    assert report.says("50% (this plan)") and report.says(evidence.dependence.sentence)
    assert report.says("over 3 points short") and report.says("Avella-Medina, M.")
    assert len(evidence.advice.fallbacks) == 2
    assert all(report.says(each.sentence) for each in evidence.advice.fallbacks)
    assert not any(
        map(report.says, ("Limits", "bounds to which", "repaired", "prediction interval"))
    )


@pytest.mark.slow
def test_a_project_composes_it_with_gaussian_noise_and_names_the_item_that_no_server_runs():
    plans = {"steps": PLAN, "sums": plan_of(mechanism="gaussian", bounds="public", runs=20)}
    items = [{"name": name, "plan": plan.to_dict()} for name, plan in plans.items()]
    result = ProjectPlan.from_dict({"budget": {"epsilon": 4}, "items": items}).run()
    first, second = result.summary["epsilon"]
    sigma = dp_accounting.get_sigma_gaussian(first, 1e-7)
    assert first == second
    assert dp_accounting.get_epsilon_gaussian(sigma / 2**0.5, 1e-7) == pytest.approx(4, rel=1e-3)
    caution = f'{Newton.status} That concerns "steps".'
    assert result.cautions == [caution] and result.verdict.text.endswith(caution)
    report = Html(render(result_document(result), "html"))
    assert report.says(caution) and report.says("OLS with robust errors")
