"""The work that pages do on a regression plan."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

import streamlit as st

from dpplan.data.formula.intervals import Span
from dpplan.plan.fields import MIN_N
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.views.first_look import FEW_RUNS
from dpplan.server.hosted import HostedServer, hosted_server
from dpplan.server.jobs import Priority
from dpplan.server.workers import WorkerProcesses
from dpplan.support.errors import InputError
from dpplan.support.memo import Memo
from dpplan.support.progress import Progress
from dpplan.ui.shared.uploads import OWN_SIMULATORS, find_upload, table_for
from dpplan.ui.shared.work import CACHE, compute

T = TypeVar("T")

# For the scenario and the example tables, which belong to no visitor.
WORKERS = WorkerProcesses()
SHARED_SIMULATOR = Simulator(cache=CACHE, elsewhere=WORKERS.draw)


@dataclass(frozen=True)
class Runner:
    """A plan with the simulator that holds its table."""

    plan: RegressionPlan
    simulator: Simulator
    table_key: Hashable = None

    def compute(
        self,
        name: Hashable,
        work: Callable[[Simulator, RegressionPlan, Progress], T],
        label: str = "Simulating",
        priority: Priority = Priority.ANSWER,
        meanwhile: Callable[[], object] = lambda: None,
        first_look: Callable[[], object] | None = None,
    ) -> T:
        """Run `work` on the shared queue. `name` says all that it depends on besides the plan."""
        return compute(
            (name, self.plan.model_dump_json(), self.table_key),
            lambda progress: work(self.simulator, self.plan, progress),
            label,
            priority,
            meanwhile,
            first_look,
        )

    def with_few_runs(self) -> "Runner":
        return replace(self, plan=self.plan.with_changes({"simulation.runs": FEW_RUNS}))

    def result(
        self,
        meanwhile: Callable[[], object] = lambda: None,
        first_look: Callable[[], object] | None = None,
    ) -> Result:
        return self.compute("result", Simulator.run, meanwhile=meanwhile, first_look=first_look)


@cache
def _hosted_simulator(hosted: HostedServer) -> Simulator:
    return Simulator(hosted.table)


def runner_for(plan: RegressionPlan) -> Runner:
    """If the plan needs a file that this visitor hasn't uploaded, the page asks and stops."""
    frame = None if plan.data is None else table_for(plan.data)
    if plan.data is None or frame is None:
        return Runner(plan, SHARED_SIMULATOR)
    upload = find_upload(plan.data)
    key = (upload.fingerprint if upload else id(frame), plan.data.reading())
    if (hosted := hosted_server()) and frame is hosted.table:
        return Runner(plan, _hosted_simulator(hosted), key)
    own: Memo[Simulator] = st.session_state.setdefault(OWN_SIMULATORS, Memo(2))
    return Runner(plan, own.get(key, lambda: Simulator(frame)), key)


def table_runner(data: Mapping[str, Any]) -> Runner:
    """For a [data] section alone, whatever else in the plan may not fit it."""
    return runner_for(RegressionPlan.from_dict({"data": data}))


def unstated_n(data: Mapping[str, Any]) -> int:
    """The rows that the model uses, or its share of the confidential ones."""
    runner = table_runner(data)
    if not data.get("confidential_rows"):
        return runner.simulator.population(runner.plan).file.rows or MIN_N
    try:
        return runner.simulator.sample_size(runner.plan)
    except InputError:  # the verdict says that they are too few
        return MIN_N


def servers_limits(plan: RegressionPlan) -> Mapping[str, Span]:
    """Those that the plan's server fixes, of the model's variables."""
    if plan.server is None or not plan.server.limits:
        return {}
    return runner_for(plan).simulator.servers_limits(plan)


def tied_to_upload(plan: RegressionPlan) -> RegressionPlan:
    """The plan with its table's fingerprint, which one written by hand may lack."""
    upload = find_upload(plan.data) if plan.data and plan.uses_own_table else None
    return plan.with_changes({"data.fingerprint": upload.fingerprint}) if upload else plan
