"""A server that runs a job at a set ε, and charges anew to refine it."""

import pytest

from dpplan import InputError, Plan
from dpplan.display.render import render
from dpplan.project import editing
from dpplan.project.report import result_document
from tests.profiles.projects import MODELS, project


def server(**budget):
    budget = {"job_epsilon": 1, "split": "statistics"} | budget
    return {"name": "Ours", "privacy": {"mechanism": "mos"}, "budget": budget}


@pytest.fixture(scope="module")
def needs(bench):
    return bench.assess(project(MODELS[:2], server())).summary.needs_epsilon.tolist()


def test_the_request_gives_what_to_enter_and_what_it_costs_with_the_first_run(bench):
    locked = project([MODELS[0] | {"epsilon": 3}, MODELS[1] | {"epsilon": 13}], epsilon=16)
    request = render(result_document(bench.assess(locked)), "html").decode()
    assert "0.15, for 20" in request and "0.25, for 52" in request
    assert "ε = 17 in all" in request and "Each item is locked" in request
    assert {item.epsilon for item in editing.unlock_all(locked).items} == {None}


def test_rounding_never_makes_the_first_run_a_second_or_the_whole_budget_too_much(bench):
    for count in range(1, 25):
        items = [MODELS[index % 3] | {"name": str(index)} for index in range(count)]
        assert not any("in all" in note for note in bench.assess(project(items)).notes)
        assert "can't be had" not in bench.assess(project(items, epsilon=99)).verdict.text


def test_only_what_gets_more_than_in_the_first_run_is_paid_for_again(bench):
    notes = bench.assess(project([MODELS[0] | {"epsilon": 0.5}, MODELS[1]])).notes
    assert any("cost ε = 1.5 in all" in note for note in notes)


def test_a_total_that_the_first_run_leaves_no_room_for_is_no_plain_pass(bench):
    verdict = bench.assess(project(MODELS[:2], epsilon=100)).verdict
    assert "100 can't be had" in verdict.text and verdict.tone == "caution"


@pytest.mark.parametrize("split", ["statistics", "even", "target", None])
def test_a_first_run_that_is_enough_is_the_smallest_total_and_nothing_is_refined(bench, split):
    result = bench.assess(project(MODELS[:2], server(epsilon=60, job_epsilon=50, split=split)))
    assert result.verdict.passes and result.smallest_total == 50
    for each in (result, bench.assess(result.at_smallest_total())):
        assert "efining" not in " ".join([each.verdict.text, *each.notes])


@pytest.mark.parametrize(("spare", "is_cut"), [(0.99, True), (1.01, False)])
def test_refining_is_held_against_what_the_first_run_and_the_fees_leave(
    bench, needs, spare, is_cut
):
    job, left = 2.2 * needs[0], spare * needs[1]  # half of the job is enough for the short model
    whole = job + left + 2 * 0.25
    ours = server(epsilon=whole, job_epsilon=job, submission_epsilon=0.25, split="even")
    result = bench.assess(project(MODELS[:2], ours))
    assert result.summary.passes.tolist() == [True, False]
    assert result.summary.epsilon.sum() == pytest.approx(job)
    assert [line.item.name for line in result.totals.cuts] == ["long"] * is_cut
    assert f"the {left:.4g} that the server leaves" in result.verdict.text
    assert result.can_move_to_smallest_total != is_cut
    if not is_cut:
        refined = bench.assess(result.at_smallest_total())
        assert refined.verdict.passes and "can't be had" not in refined.verdict.text
        assert f"ε = {job + needs[1] + 0.5:.4g} in all" in " ".join(refined.notes)


def test_a_share_that_can_only_be_had_by_overspending_is_flagged(bench):
    items = [MODELS[0] | {"epsilon": 0.6}, MODELS[1]]
    verdict = bench.assess(project(items, server(epsilon=1.2))).verdict
    assert "0.2 is left after a job's first run, so 0.6 can't be had" in verdict.text


def test_a_rehearsed_first_run_is_not_paid_for_twice(bench):
    rehearsed = bench.rehearse(project(MODELS[:2], server(epsilon=1.2)), ["short", "long"])
    assert "can't be had" not in bench.assess(rehearsed).verdict.text


def test_a_first_run_that_nobody_can_pay_for_is_refused():
    with pytest.raises(InputError, match=r"job_epsilon = 1 plus budget\.submission_epsilon = 0.5"):
        Plan.from_dict({"server": server(epsilon=1.2, submission_epsilon=0.5)})
