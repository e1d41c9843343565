"""Thirty visitors, and a hundred, on one real server, started here on loopback with an empty cache.

A visitor speaks the dashboard's own WebSocket protocol, as a browser does, but draws nothing:
so many browsers would take the cores that are being measured. All act at the same instant.

    python benchmarks/load.py [--memory | --crowd]

--memory runs only the visitors with heavy plans and uploads, and --crowd only the others.
"""

import asyncio
import os
import socket
import sys
import tempfile
import time
import urllib.request
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from memory import skewed_table
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from timing import show, target, yardstick
from websockets.asyncio.client import ClientConnection, connect

from dpplan import RegressionPlan
from dpplan.plan.link import to_link
from dpplan.regression.plan import MAX_RUNS, MIN_RUNS
from dpplan.regression.simulation.simulator import Simulator
from dpplan.server import hosting
from dpplan.support.errors import InputError
from dpplan.support.memory import MB, MemoryBudget, granted_by
from dpplan.workshop.course import LESSONS

ROOT = Path(__file__).parents[1]
VISITORS, CROWD = 30, 100
HEAVY_PLANS = 4
CORES = 2
MOST_SECONDS = 1800
MEMORY_TARGET_MB, CROWD_MEMORY_TARGET_MB = 2000, 1500
LEFT_OVER_TARGET_MB = 150
SECONDS_AFTER_LEAVING = 60


def put_file(port: int, place: str, name: str, content: bytes) -> None:
    root = f"http://127.0.0.1:{port}/_stcore"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{root}/health") as reply:
        cookie = reply.headers["Set-Cookie"].partition(";")[0]
    headers = {
        "Cookie": cookie,
        "X-Xsrftoken": cookie.partition("=")[2],
        "Content-Type": "multipart/form-data; boundary=the-file",
    }
    head = f'--the-file\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    body = head.encode() + content + b"\r\n--the-file--\r\n"
    request = urllib.request.Request(f"{root}/upload_file/{place}", body, headers, method="PUT")
    opener.open(request).close()


class Visitor:
    """One browser tab. Any fault on a page raises."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._page = self._query = self._session = ""
        self._widgets: dict[str, Any] = {}
        self.alerts: list[str] = []
        self.charts = 0
        self.first_seen: dict[str, float] = {}  # when each part of the planner came

    async def open(self, page: str, query: str = "") -> None:
        self._page, self._query = page, query
        await self._rerun()

    async def press(self, label: str) -> None:
        await self._rerun(id=self._widget(label).id, trigger_value=True)

    async def choose(self, label: str, choice: int) -> None:
        radio = self._widget(label)
        await self._rerun(id=radio.id, string_value=radio.options[choice % len(radio.options)])

    async def slide(self, label: str, choice: int) -> None:
        slider = self._widget(label)
        value = slider.options[choice % len(slider.options)]
        await self._rerun(id=slider.id, string_array_value={"data": [value]})

    async def upload(self, name: str, content: bytes) -> None:
        """Into the box of a page that asks for its plan's table."""
        port = self._connection.remote_address[1]
        await asyncio.to_thread(put_file, port, f"{self._session}/{name}", name, content)
        files = {"uploaded_file_info": [{"name": name, "size": len(content), "file_id": name}]}
        await self._rerun(id=self._widget("table").id, file_uploader_state_value=files)

    async def read(self, until_answer: bool = False) -> None:
        """Take in the page to its end, or only to its first boxed statement."""
        while not (until_answer and self.alerts):
            message = ForwardMsg.FromString(await self._connection.recv(decode=False))
            kind = message.WhichOneof("type")
            if kind == "page_info_changed":
                self._query = message.page_info_changed.query_string
            elif kind == "new_session":
                self.alerts, self.charts = [], 0
                self._session = message.new_session.initialize.session_id
            elif kind == "delta" and message.delta.HasField("new_element"):
                self._take(message.delta.new_element)
            elif kind == "script_finished" and not message.script_finished:
                return

    def says(self, words: str) -> bool:
        return any(words in alert.replace("\\", "") for alert in self.alerts)

    def _take(self, element: Any) -> None:
        kind = element.WhichOneof("type")
        content = getattr(element, kind)
        if kind == "exception" or (kind == "alert" and content.icon == ":material/error:"):
            raise RuntimeError(f"A page failed: {content}")
        if kind == "alert":
            self.alerts.append(content.body)
            self._see("answer")
            if "first look" not in content.body:
                self._see("verdict")
        elif kind == "plotly_chart" and "curve over n" in content.id:
            self._see("curves")
        elif kind in ("button", "radio", "slider", "file_uploader"):
            self._widgets[content.label] = content
        self.charts += kind == "plotly_chart"

    def _see(self, part: str) -> None:
        self.first_seen.setdefault(part, time.perf_counter())

    def _widget(self, label: str) -> Any:
        return next(each for name, each in self._widgets.items() if label in name)

    async def _rerun(self, **change: Any) -> None:
        message = BackMsg(rerun_script={"page_name": self._page, "query_string": self._query})
        if change:
            message.rerun_script.widget_states.widgets.add(**change)
        self._widgets, self.alerts = {}, []
        await self._connection.send(message.SerializeToString())


Step = Callable[[int, Visitor], Awaitable[None]]


async def together(visitors: Iterable[Visitor], step: Step) -> list[float]:
    """The seconds that each waits when all take `step` at once."""
    start = time.perf_counter()

    async def timed(index: int, visitor: Visitor) -> float:
        await step(index, visitor)
        return time.perf_counter() - start

    return await asyncio.gather(*(timed(*each) for each in enumerate(visitors)))


async def take_the_course(visitors: list[Visitor]) -> list[float]:
    waits: list[float] = []

    async def step(act: Step, shows: str = "") -> None:
        async def act_and_read(index: int, visitor: Visitor) -> None:
            await act(index, visitor)
            await visitor.read()
            assert visitor.charts == 1 and visitor.says(shows), visitor.alerts

        waits.extend(await together(visitors, act_and_read))

    await step(lambda _, visitor: visitor.open("workshop"))
    for lesson in LESSONS:
        await step(lambda index, visitor: visitor.choose("Predict", index), shows="**")
        for dial in lesson.dials:
            await step(lambda index, visitor, dial=dial: visitor.slide(dial.label, index))
        if lesson.redraws:
            await step(lambda _, visitor: visitor.press("Draw again"))
        if lesson is not LESSONS[-1]:
            await step(lambda _, visitor: visitor.press("Next lesson"))
    return waits


async def ask(visitor: Visitor, plan: RegressionPlan, table: bytes | None = None) -> None:
    await visitor.open("", f"plan={to_link(plan)}")
    if table is not None:
        await visitor.read()
        await visitor.upload("table.csv", table)
    await visitor.read(until_answer=True)
    assert visitor.says("ε") or visitor.says("Invalid"), visitor.alerts


def own_plan(index: int) -> RegressionPlan:
    """No two share a population, a sample or a release."""
    changes = {"n": 101_000 + 7000 * index, "scenario.snr": 0.5 + index / 20}
    return RegressionPlan().with_changes(changes | {"privacy.epsilon": 2 + index / 5})


async def ask_all_at_once(port: int, count: int, first: int) -> dict[str, list[float]]:
    """The waits for each part of the page, and for its end. A first look counts until refined."""
    async with visiting(port, count) as visitors:

        async def step(index: int, visitor: Visitor) -> None:
            await ask(visitor, plan := own_plan(first + index))
            assert visitor.says(f"{plan.n:,} records"), visitor.alerts  # its own, and no other's
            await visitor.read()

        start = time.perf_counter()
        ends = await together(visitors, step)
    parts = ("answer", "verdict", "curves")
    waits = {part: [each.first_seen[part] - start for each in visitors] for part in parts}
    return waits | {"end": ends}


def show_waits(
    waits: dict[str, list[float]], for_answers: float, for_curves: float | None = None
) -> None:
    who = f"{len(waits['end'])} plans"
    first, verdict = (float(np.percentile(waits[part], 95)) for part in ("answer", "verdict"))
    show(f"{who}, first answer, median", float(np.median(waits["answer"])))
    show(f"{who}, first answer, 95th percentile", first, for_answers)
    show(f"{who}, verdict from all the runs, 95th percentile", verdict)
    show(f"{who}, the last to see both curves", max(waits["curves"]), for_curves)
    show(f"{who}, the last curve from all the runs", max(waits["end"]))


async def ask_beside_heavy_plans(visitors: list[Visitor]) -> float:
    """The wait for an ordinary plan while others, of many minutes each, fill every slot."""
    for index, visitor in enumerate(visitors[:HEAVY_PLANS]):
        heavy = own_plan(index).with_changes({"simulation": {"engine": "rows", "runs": 10_000}})
        await visitor.open("", f"plan={to_link(heavy)}")
    await asyncio.sleep(1)
    plan = own_plan(VISITORS)
    (wait,) = await together(visitors[-1:], lambda _, visitor: ask(visitor, plan))
    assert visitors[-1].says(f"{plan.n:,} records"), visitors[-1].alerts
    return wait


def grown(values: dict[str, Any], key: str, allowed: float, table: Any = None) -> RegressionPlan:
    """The plan with the greatest n, or the most runs, whose memory is `allowed`."""
    plan, simulator = RegressionPlan.from_dict(values), Simulator(table)

    def is_refused(size: int) -> bool:
        try:
            with granted_by(MemoryBudget(a_job=allowed).check):
                simulator.make_room(plan.with_changes({key: size}))
        except InputError:
            return True
        return False

    sizes = range(10_000, 10**8) if key == "n" else range(MIN_RUNS, MAX_RUNS + 1)
    fitting = bisect_right(sizes, False, key=is_refused)
    assert fitting, values
    return plan.with_changes({key: sizes[fitting - 1]})


def heavy_groups() -> dict[str, list[tuple[RegressionPlan, bytes | None]]]:
    """The shapes that memory.py finds to use most of what they ask for, grown to the limit.

    Plans at the limit run one at a time, so a second group is as heavy as can run in pairs.
    """
    budget, runs = hosting.ROOM_JOB_MEMORY, "simulation.runs"
    table = skewed_table(300_000, 5).round(9)
    content = table.to_csv(index=False).encode()
    rows = {"simulation": {"engine": "rows", "runs": MIN_RUNS}}
    public = {"bounds": "public", "epsilon": 1000}
    data = {"file": "table.csv", "formula": "y ~ x0 + x1 + x2 + x3 + x4"}

    def group(allowed: float) -> list[tuple[RegressionPlan, bytes | None]]:
        many_sums = {"n": 10**7, "scenario": {"extra_predictors": 20}, "privacy": public}
        wide_rows = rows | {"scenario": {"extra_predictors": 20}, "privacy": public}
        own_rows = rows | {"data": data, "privacy": {"bounds": "dp-range"}}
        return [
            (grown(many_sums, runs, allowed), None),
            (grown(rows, "n", allowed), None),
            (grown(wide_rows, "n", allowed), None),
            (grown(own_rows, "n", allowed, table), content),
        ]

    in_pairs = budget.ceiling(budget.a_job, is_first_answer=True) / 2
    return {
        "the heaviest plans allowed": group(budget.a_job),
        "plans run in pairs": group(in_pairs),
    }


@asynccontextmanager
async def hosted_server() -> AsyncIterator[tuple[int, psutil.Process]]:
    """A server in its shared mode, with the lessons warmed."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        server = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "dpplan", "serve", f"--port={port}", "--public-name=localhost"),
            "--allow-uploads",
            cwd=ROOT,
            env=os.environ | {"DPPLAN_CACHE_DIR": cache},
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            assert server.stdout is not None
            while b"lessons are ready" not in (line := await server.stdout.readline()):
                assert line, "the server stopped"
            show("Start, and warm the lessons", time.perf_counter() - start)
            yield port, psutil.Process(server.pid)
        finally:
            with suppress(ProcessLookupError):
                server.kill()
            await server.wait()


async def watch_memory(server: psutil.Process, readings: list[float]) -> None:
    while True:
        family = [server, *server.children(recursive=True)]
        for _ in range(25):  # finding the family takes time from the cores that are measured
            readings.append(sum(each.memory_info().rss for each in family) / MB)
            await asyncio.sleep(0.02)


def show_memory(label: str, megabytes: float, target: float | None = None) -> None:
    met = f"  target {target} MB: {'met' if megabytes < target else 'MISSED'}" if target else ""
    print(f"{label:<58}{megabytes:9.0f} MB{met}", flush=True)


@asynccontextmanager
async def visiting(port: int, count: int) -> AsyncIterator[list[Visitor]]:
    address = f"ws://127.0.0.1:{port}/_stcore/stream"
    options: Any = {"proxy": None, "max_size": None, "close_timeout": 0, "ping_interval": None}
    async with AsyncExitStack() as tabs:
        yield [
            Visitor(await tabs.enter_async_context(connect(address, **options)))
            for _ in range(count)
        ]


async def time_a_class(port: int) -> None:
    """Opening a link loads the page again, so each part has its own connections."""
    async with visiting(port, VISITORS) as visitors:
        steps = await take_the_course(visitors)
    show(f"Lesson steps ({len(steps)}), median", float(np.median(steps)))
    show("Lesson steps, 95th percentile", float(np.percentile(steps, 95)), 2)
    show_waits(await ask_all_at_once(port, VISITORS, 0), 15, target(20))
    async with visiting(port, HEAVY_PLANS + 1) as visitors:
        beside = await ask_beside_heavy_plans(visitors)
    show(f"An uncached plan beside {HEAVY_PLANS} heavy ones", beside, 15)


async def open_every_page(port: int) -> None:
    """Each loads libraries and fills stores of its own, which count against idle memory."""
    pages = [path.stem for path in sorted((ROOT / "pages").glob("*.py")) if path.stem != "planner"]
    async with visiting(port, len(pages)) as visitors:

        async def step(index: int, visitor: Visitor) -> None:
            await visitor.open(pages[index])
            await visitor.read()

        await together(visitors, step)


async def run_heavy_plans(port: int, plans: list[tuple[RegressionPlan, bytes | None]]) -> float:
    """The wait for the last answer. Each visitor stays until then, while their curves are drawn."""
    async with visiting(port, len(plans)) as visitors:
        reading = []

        async def step(index: int, visitor: Visitor) -> None:
            await ask(visitor, *plans[index])
            reading.append(asyncio.create_task(visitor.read()))

        waits = await together(visitors, step)
        for page in reading:
            if not page.cancel():
                page.result()  # raises if it failed
        return max(waits)


async def main() -> None:
    groups = heavy_groups()
    async with asyncio.timeout(MOST_SECONDS), AsyncExitStack() as stack:
        port, server = await stack.enter_async_context(hosted_server())
        memory: list[float] = []
        stack.callback(asyncio.create_task(watch_memory(server, memory)).cancel)
        await asyncio.sleep(1)
        show_memory("Idle memory", idle := memory[-1])
        if "--memory" not in sys.argv:
            await time_a_class(port)
            await open_every_page(port)
            show_memory(f"Peak memory, {VISITORS} visitors", max(memory), MEMORY_TARGET_MB)
            show_waits(await ask_all_at_once(port, CROWD, VISITORS + 1), target(6))
            show_memory(f"Peak memory, {CROWD} visitors", max(memory), CROWD_MEMORY_TARGET_MB)
        if "--crowd" in sys.argv:
            print("No errors.")
            return
        for name, plans in groups.items():
            start = len(memory)
            show(f"The last of {len(plans)} answers, {name}", await run_heavy_plans(port, plans))
            show_memory(f"Peak memory, {name}", max(memory[start:]), MEMORY_TARGET_MB)
        await asyncio.sleep(SECONDS_AFTER_LEAVING)
        label = f"Above idle, {SECONDS_AFTER_LEAVING} s after all have left"
        show_memory(label, memory[-1] - idle, LEFT_OVER_TARGET_MB)
        print("No errors.")


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # the server inherits it
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    yardstick()
    asyncio.run(main())
