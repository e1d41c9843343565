import subprocess
import sys

import psutil
import pytest

from dpplan import InputError, RegressionPlan
from dpplan.regression.simulation import simulator as simulator_module
from dpplan.regression.simulation.simulator import Simulator
from dpplan.server import hosting, workers
from dpplan.server.workers import WorkerProcesses
from dpplan.support.memory import MB
from tests.regression.plans import awkward_table
from tests.test_jobs import until

PLAN = RegressionPlan.from_dict({"simulation": {"runs": 50}})


def workers_of(process):
    commands = {each: each.as_dict(["cmdline"])["cmdline"] or [] for each in process.children()}
    return {each for each, command in commands.items() if "popen_loky" in " ".join(command)}


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def pool():
    before, pool = workers_of(psutil.Process()), WorkerProcesses()
    pool.processes = lambda: workers_of(psutil.Process()) - before
    pool.add(1)
    yield pool
    for process in pool.processes():
        process.kill()


@pytest.fixture
def sampled_here(monkeypatch):
    calls, sample = [], simulator_module._sample
    monkeypatch.setattr(simulator_module, "_sample", lambda *a: calls.append(a) or sample(*a))
    return calls


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"n": 1000},
        {"privacy": {"mechanism": "mos", "noisy_errors": True}},
        {"privacy": {"mechanism": "newton"}, "focus": ["x2"]},
        {"scenario": None, "data": {"example": "card", "formula": "lwage ~ educ + black"}},
    ],
)
def test_a_worker_gives_the_servers_own_draws(pool, sampled_here, changes):
    plan = PLAN.with_changes(changes)
    theirs = Simulator(elsewhere=pool.draw).run(plan)
    assert not sampled_here
    assert theirs.draws.to_bytes() == Simulator().run(plan).draws.to_bytes()


def test_long_work_and_a_visitors_table_stay_in_the_server(pool, sampled_here):
    long = PLAN.with_changes({"n": 50_000, "simulation.engine": "rows"})
    Simulator(elsewhere=pool.draw).run(long)
    own = PLAN.with_changes({"scenario": None, "data": {"formula": "income ~ year"}})
    Simulator(awkward_table(), elsewhere=pool.draw).run(own)
    assert len(sampled_here) == 2


def test_a_plan_that_a_worker_cant_run_gets_its_own_error(pool):
    with pytest.raises(InputError, match="nosuch"):
        Simulator(elsewhere=pool.draw).run(PLAN.with_changes({"effects": {"nosuch": 1}}))
    assert pool.draw(Simulator().make_room(PLAN))


def test_a_killed_worker_costs_no_answer_and_is_replaced(pool):
    (process,) = pool.processes()
    process.kill()
    assert Simulator(elsewhere=pool.draw).run(PLAN).verdict == Simulator().run(PLAN).verdict
    shape = Simulator().make_room(PLAN)
    until(lambda: pool.draw(shape))


def test_a_worker_with_other_code_gets_no_work(monkeypatch):
    monkeypatch.setattr(workers, "code_fingerprint", lambda: "before an upgrade")
    pool = WorkerProcesses()
    pool.add(1)
    assert pool.draw(Simulator().make_room(PLAN)) is None


def test_a_worker_ends_with_a_server_that_is_killed():
    script = (
        "from dpplan.server.workers import WorkerProcesses as W\n"
        "(pool := W()).add(1); print(flush=True); input()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as server:
        server.stdout.readline()
        (worker,) = workers_of(psutil.Process(server.pid))
        server.kill()
    until(lambda: is_gone(worker))


def test_a_machine_with_only_the_budgeted_memory_starts_none():
    fitting = [hosting.workers_that_fit(size * MB) for size in (900, 2048, 2500, 4000)]
    assert fitting == [0, 0, 2, 8]
