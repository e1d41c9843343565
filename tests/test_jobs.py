import gc
import threading
import time
import weakref
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from dpplan.server.jobs import Abandoned, JobQueue, Priority
from dpplan.support.errors import InputError
from dpplan.support.memory import MB, MemoryBudget, need

PATIENCE = 60
BUDGET = MemoryBudget(total=1000 * MB, a_job=600 * MB, light=150 * MB)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def endless(progress):
    while True:
        time.sleep(0.002)
        progress(0.5)


@contextmanager
def holding_a_slot(queue, key="holder"):
    """A job that computes, with no word of progress, until the block ends."""
    release = threading.Event()
    with queue.join(key, lambda progress: release.wait(PATIENCE)) as job:
        until(lambda: job.started)
        try:
            yield job
        finally:
            release.set()


def test_identical_requests_compute_once():
    queue, calls, answers = JobQueue(), [], []
    everyone_is_here = threading.Barrier(31)

    def work(progress):
        calls.append(1)
        everyone_is_here.wait(PATIENCE)
        return object()

    def visit():
        with queue.join("same", work) as job:
            everyone_is_here.wait(PATIENCE)
            answers.append(job.future.result(PATIENCE))

    visitors = [threading.Thread(target=visit) for _ in range(30)]
    for visitor in visitors:
        visitor.start()
    for visitor in visitors:
        visitor.join()
    assert len(calls) == 1
    assert len(answers) == 30
    assert len(set(answers)) == 1


def test_first_answers_go_ahead_of_curves_and_otherwise_first_come_first_served(monkeypatch):
    queue, order = JobQueue(slots=1, turn=PATIENCE), []
    run = queue._run

    def start_slowly_unless_least_urgent(job, work):
        time.sleep(0.02 * (job.priority != Priority.BACKGROUND))
        run(job, work)

    monkeypatch.setattr(queue, "_run", start_slowly_unless_least_urgent)
    asked = {
        "warming": Priority.BACKGROUND,
        "curve": Priority.CURVE,
        "promoted": Priority.BACKGROUND,
        "first": Priority.ANSWER,
        "second": Priority.ANSWER,
    }
    with ExitStack() as waiting:
        with holding_a_slot(queue):
            jobs = [
                waiting.enter_context(queue.join(key, lambda _, k=key: order.append(k), priority))
                for key, priority in asked.items()
            ]
            waiting.enter_context(queue.join("promoted", endless, Priority.ANSWER))
        for job in jobs:
            job.future.result(PATIENCE)
    assert order == ["promoted", "first", "second", "curve", "warming"]


@pytest.mark.parametrize("priority", [Priority.ANSWER, Priority.CURVE])
def test_heavy_plans_in_every_slot_do_not_starve_a_later_one(priority):
    queue = JobQueue(slots=2, turn=0.05)
    with queue.join("a", endless) as a, queue.join("b", endless) as b:
        until(lambda: a.started and b.started)
        with queue.join("light", lambda progress: 42, priority) as light:
            assert light.future.result(PATIENCE) == 42
        assert not a.future.done()
        assert not b.future.done()


def test_a_job_that_reports_no_progress_does_not_block_the_queue():
    queue = JobQueue(slots=1, turn=0.05)
    with holding_a_slot(queue) as silent, queue.join("light", lambda progress: 42) as light:
        assert light.future.result(PATIENCE) == 42
        assert not silent.future.done()


def test_no_more_jobs_compute_at_once_than_there_are_slots():
    queue, computing, counts = JobQueue(slots=2, turn=PATIENCE), set(), []

    def work(progress):
        for _ in range(5):
            computing.add(threading.get_ident())
            time.sleep(0.002)
            counts.append(len(computing))
            computing.discard(threading.get_ident())
            progress(0.5)

    with ExitStack() as waiting:
        for job in [waiting.enter_context(queue.join(key, work)) for key in range(12)]:
            job.future.result(PATIENCE)
    assert len(counts) == 60
    assert max(counts) <= 2


def test_work_stops_when_its_last_waiter_leaves_and_can_be_asked_for_again():
    queue = JobQueue()
    with queue.join("plan", endless) as job:
        with queue.join("plan", endless):
            until(lambda: job.share_done)
        job.share_done = 0
        until(lambda: job.share_done)
    assert isinstance(job.future.exception(PATIENCE), Abandoned)
    with queue.join("plan", lambda progress: "afresh") as again:
        assert again.future.result(PATIENCE) == "afresh"


def test_work_abandoned_in_the_queue_never_starts():
    queue = JobQueue(slots=1, turn=PATIENCE)
    with holding_a_slot(queue), queue.join("unwanted", endless) as job:
        pass
    assert isinstance(job.future.exception(PATIENCE), Abandoned)
    assert not job.started


def test_a_failure_reaches_the_waiter_and_frees_the_slot():
    queue = JobQueue(slots=1, turn=PATIENCE)
    with queue.join("bad", lambda progress: 1 / 0) as job, pytest.raises(ZeroDivisionError):
        job.future.result(PATIENCE)
    with queue.join("bad", lambda progress: "mended") as job:
        assert job.future.result(PATIENCE / 2) == "mended"


def test_a_full_queue_refuses_new_work_but_not_work_that_it_has():
    queue = JobQueue(slots=1, capacity=1)
    with holding_a_slot(queue) as held:
        with pytest.raises(InputError, match="busy"), queue.join("another", endless):
            pass
        with queue.join("holder", endless) as shared:
            assert shared is held


def test_work_past_the_time_limit_is_stopped_with_a_remedy():
    with (
        JobQueue(time_limit=0.02).join("heavy", endless) as job,
        pytest.raises(InputError, match="fewer runs"),
    ):
        job.future.result(PATIENCE)


def needing(megabytes, then=endless):
    def work(progress):
        need(megabytes * MB, "Ask for less.")
        return then(progress)

    return work


@pytest.mark.parametrize("ending", ["abandoned", "refused", "failed", "out of memory"])
def test_a_job_that_ends_early_frees_its_arrays_without_a_garbage_collection(ending):
    arrays = []

    def fail_within(rows):
        try:
            raise ZeroDivisionError
        except ZeroDivisionError as error:
            kind = {"refused": InputError, "failed": KeyError, "out of memory": MemoryError}
            raise kind[ending](f"{len(rows)} rows") from error

    def work(progress):
        rows = np.zeros(1000)
        arrays.append(weakref.ref(rows))
        return endless(progress) if ending == "abandoned" else fail_within(rows)

    gc.disable()
    try:
        with JobQueue().join("plan", work) as job:
            until(lambda: arrays)
        error = job.future.exception(PATIENCE)
        until(lambda: arrays[0]() is None)
    finally:
        gc.enable()
    if ending == "failed":  # the log still says where
        assert "in fail_within" in error.__notes__[0]
    if ending == "out of memory":
        assert isinstance(error, InputError)
        assert "ran out of memory. Use fewer runs" in str(error)


def test_work_too_large_for_the_server_is_refused_with_its_remedy():
    with (
        JobQueue(memory=BUDGET).join("large", needing(601)) as job,
        pytest.raises(InputError, match=r"needs about 601 MB.*may use 600 MB\. Ask for less\. Or"),
    ):
        job.future.result(PATIENCE)


def test_a_heavy_job_waits_for_memory_while_light_ones_pass():
    queue = JobQueue(memory=BUDGET, turn=0.05)
    with ExitStack() as waiting:
        with queue.join("first", needing(600)) as first:
            until(lambda: first.share_done)
            second = waiting.enter_context(queue.join("second", needing(600, lambda _: "ran")))
            until(lambda: second.lacks_memory)
            with queue.join("light", needing(150, lambda _: 42), Priority.CURVE) as light:
                assert light.future.result(PATIENCE) == 42
            assert not second.future.done()
        assert second.future.result(PATIENCE) == "ran"


def test_curves_leave_memory_for_a_first_answer():
    queue = JobQueue(memory=BUDGET, turn=0.05)
    with ExitStack() as waiting:
        curves = [
            waiting.enter_context(queue.join(key, needing(100), Priority.CURVE))
            for key in range(12)
        ]
        until(lambda: sum(curve.share_done > 0 for curve in curves) == 8)
        with queue.join("answer", needing(150, lambda _: 42)) as answer:
            assert answer.future.result(PATIENCE) == 42
        assert sum(curve.share_done > 0 for curve in curves) == 8


def test_a_heavy_curve_lends_its_memory_to_a_heavy_answer_between_two_points():
    def curve(progress):
        while True:
            needing(600, progress_once)(progress)

    def progress_once(progress):
        time.sleep(0.002)
        progress(0.5)

    queue = JobQueue(memory=BUDGET, turn=PATIENCE)
    with queue.join("curve", curve, Priority.CURVE) as drawing:
        until(lambda: drawing.share_done)
        with queue.join("answer", needing(600, lambda _: 42)) as answer:
            assert answer.future.result(PATIENCE) == 42
        drawing.share_done = 0
        until(lambda: drawing.share_done)


def test_jobs_whose_needs_grow_all_finish_and_never_pass_the_total():
    queue, in_use, totals = JobQueue(slots=4, memory=BUDGET, turn=0.02), {}, []

    def work(progress, key):
        for megabytes in np.random.default_rng(key).uniform(10, 600, 5):
            need(megabytes * MB, "")
            in_use[key] = megabytes
            progress(0.5)
            time.sleep(0.002)
            totals.append(sum(in_use.copy().values()))
            del in_use[key]

    with ExitStack() as waiting:
        jobs = [waiting.enter_context(queue.join(k, lambda p, k=k: work(p, k))) for k in range(20)]
        for job in jobs:
            job.future.result(PATIENCE)
    assert len(totals) == 100
    assert max(totals) <= 1000


def test_on_ones_own_computer_a_job_beyond_the_budget_runs_alone():
    queue = JobQueue(memory=MemoryBudget(total=100 * MB))
    with queue.join("large", needing(5000, lambda _: 42)) as job:
        assert job.future.result(PATIENCE) == 42


def test_only_first_answers_that_wait_to_start_make_a_crowd():
    queue = JobQueue(slots=1, turn=PATIENCE)
    with ExitStack() as waiting:
        with holding_a_slot(queue):
            for key in range(3):
                waiting.enter_context(queue.join(("curve", key), endless, Priority.CURVE))
            waiting.enter_context(queue.join("first", lambda progress: 1))
            assert not queue.is_crowded
            last = waiting.enter_context(queue.join("second", lambda progress: 2))
            assert queue.is_crowded
        assert last.future.result(PATIENCE) == 2 and not queue.is_crowded


def test_a_job_far_back_lets_its_stand_in_go_first_but_no_curve():
    queue, order, jobs = JobQueue(slots=1, turn=PATIENCE), [], []
    with ExitStack() as waiting:

        def join(name, priority=Priority.ANSWER):
            jobs.append(
                waiting.enter_context(queue.join(name, lambda _: order.append(name), priority))
            )
            return jobs[-1]

        with holding_a_slot(queue) as running:
            join("curve", Priority.CURVE)
            assert not any(queue.step_back_if_far(join(early)) for early in range(10))
            assert queue.step_back_if_far(join("late"))
            join("stand-in")
            assert not queue.step_back_if_far(running)
        for job in jobs:
            job.future.result(PATIENCE)
    assert order == [*range(10), "stand-in", "late", "curve"]
