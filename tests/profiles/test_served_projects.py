"""A project on a server: its split, what isn't planned, and what to cut."""

import numpy as np
import pytest

import dpplan
from dpplan import InputError, Plan
from dpplan.display.render import render
from dpplan.project import editing
from dpplan.project.report import result_document
from dpplan.project.workbench import Workbench
from tests.profiles.projects import MODELS, model, project

UNPLANNED = [
    model("absorbed", "areg y age, absorb(region)"),
    {"name": "merged", "line": 9, "command": "reg y z", "not_planned": "It depends on line 4."},
]


def test_a_jobs_epsilon_is_split_evenly_over_its_statistics(bench, table):
    mean = {"kind": "statistic", "data": {}, "statistic": {"column": "y"}}
    summary = bench.assess(project([*MODELS, {"name": "mean", "plan": mean}])).summary
    counts = np.array([12 + 4 * 2, 12 + 4 * 10, 8 + 4 * 2, 1])
    assert summary.epsilon.tolist() == pytest.approx(counts / counts.sum())
    assert summary.truth[0] == pytest.approx(np.polyfit(table.age, table.y, 1)[0])


def test_what_isnt_planned_is_listed_and_takes_nothing(bench):
    result = bench.assess(project([UNPLANNED[0], *MODELS, UNPLANNED[1]]))
    rest = result.summary.set_index("name").loc[["absorbed", "merged"]]
    assert result.epsilons == bench.assess(project()).epsilons
    assert set(rest.status) == {"not planned"} and not rest.passes.any()
    assert "i.year" in rest.reason["absorbed"] and "line 4" in rest.reason["merged"]
    assert b"It depends on line 4." in render(result_document(result), "html")
    with pytest.raises(InputError, match='"merged" is not planned'):
        bench.rehearse(result.plan, ["merged"])
    assert bench.rehearse(result.plan, ["short"]).spent == result.epsilons["short"]


def test_refining_each_to_its_need_passes_all_that_is_planned(bench):
    result = bench.assess(project([*UNPLANNED, *MODELS]))
    rows = result.summary
    enough = rows.epsilon.where(rows.passes, rows.needs_epsilon)
    assert result.smallest_total == pytest.approx(enough.sum(), rel=1e-3)
    refined = bench.assess(result.at_smallest_total())
    assert all(line.verdict.passes for line in refined.waiting) and len(refined.waiting) == 3
    assert refined.verdict.outcome == "not everything is planned"


def test_under_a_split_that_cant_be_refined_the_neediest_item_sets_the_total(bench):
    server = {"name": "a", "privacy": {"mechanism": "laplace"}, "budget": {"split": "even"}}
    result = bench.assess(project(MODELS[:2], server))
    assert result.smallest_total == pytest.approx(2 * result.summary.needs_epsilon.max(), rel=1e-3)
    assert bench.assess(result.at_smallest_total()).verdict.passes


def test_the_costliest_model_is_cut_first_and_the_rest_then_fit(bench):
    items = [*MODELS[:2], model("middle", "reg y age school")]
    needs = bench.assess(project(items, None)).summary.needs_epsilon
    result = bench.assess(project(items, None, epsilon=needs[0] + needs[2] + 0.01, split="target"))
    assert result.table()["To fit the budget"].tolist() == ["Keep", "1. Drop or simplify", "Keep"]
    assert "region takes 7 of its 10 terms" in result.explanation(result.lines[1])
    assert bench.assess(editing.remove(result.plan, "long")).verdict.passes


def test_cuts_that_the_release_budget_forces_name_it(bench):
    needs = bench.assess(project(MODELS[:2], None)).summary.needs_epsilon
    plan = project(MODELS[:2], None, epsilon=1000, release_epsilon=float(needs[0]) + 0.01)
    assert "and the release budget of" in bench.assess(plan).verdict.text


@pytest.mark.parametrize("server", ["urban-v2", "paper"])
def test_frequency_weights_are_not_planned_for_a_server(bench, server):
    item = model("repeated", "reg y age [fw = w]", steps="gen w = 1 + 5*woman")
    (line,) = bench.assess(project([item], server)).unplanned
    assert "Write aweight" in line.verdict.text
    assert not bench.assess(project([item], None)).unplanned


def test_a_project_cant_have_more_than_the_server_gives():
    with pytest.raises(InputError, match=r"budget\.epsilon = 101 .* gives an applicant 100"):
        project(epsilon=101)
    with pytest.raises(InputError, match=r"budget\.split"):
        project(split="target")


def test_an_item_is_moved_onto_the_projects_server_and_an_empty_project_adopts_one():
    gaussian = editing.item_for(Plan.from_dict({"privacy": {"mechanism": "gaussian"}}))
    assert editing.add(project([]), [gaussian]).items[0].privacy.noisy_errors
    served = editing.item_for(Plan.from_dict({"server": "urban-v2"}))
    adopted = editing.add(project([], None), [served])
    assert (adopted.budget.epsilon, adopted.budget.split) == (1, "statistics")
    assert adopted.to_toml().count("[server]") == adopted.to_toml().count("b3e060a") == 1
    assert Plan.from_toml(adopted.to_toml()) == adopted


def test_a_server_cant_be_changed_once_it_has_charged(bench):
    with pytest.raises(InputError, match=r"fixed once|frozen"):
        bench.rehearse(project(), ["short"]).with_changes({"server": "paper"})


def test_steps_reach_a_second_table_and_a_rehearsal(table):
    values = model("a", "reg twice age", steps="gen twice = 2*y\nkeep if woman")["plan"]
    plan = Plan.from_dict(values | {"privacy": {"epsilon": 1e6}})
    other = table.assign(y=-table.y)
    women = other[other.woman == 1]
    slope = np.polyfit(women.age, 2 * women.y, 1)[0]
    assert dpplan.simulate(plan, data=table, against=other).summary.truth[1] == pytest.approx(slope)
    wide = plan.with_changes({"privacy.limits.twice": [-30, 30], "n": len(women)})
    assert dpplan.rehearse(wide, data=table, rows=other).estimate[1] == pytest.approx(slope, 1e-2)


def test_a_pass_for_the_key_coefficient_names_the_other_terms_that_are_invalid(table):
    rare = table.assign(rare=(table.index % 100 == 0) * 1)
    bench = Workbench(lambda source: rare)
    result = bench.assess(project([model("rare", "reg y age rare")]))
    (line,) = bench.assess(result.at_smallest_total()).lines
    assert line.verdict.passes and "rare are invalid at this ε" in line.verdict.text
    assert any("key coefficient alone" in note for note in result.notes)
