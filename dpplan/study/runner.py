"""Runs a study's cells, skipping those that a store already holds."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from dpplan.population.scenario import CORE_TERMS
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.plugins.fitting import Fitter
from dpplan.regression.mechanisms.plugins.loading import find_plugins
from dpplan.sampling.rows_engine import most_rows
from dpplan.study.catalogue import exhibits_of
from dpplan.study.grid import Cell
from dpplan.study.plan import MAX_CELLS, StudyPlan, too_many_cells
from dpplan.study.records import table_of
from dpplan.study.result import StudyResult
from dpplan.study.tasks import Task, Workload
from dpplan.study.workers import Cluster, LocalWorkers, Workers
from dpplan.support.cache import ResultCache
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, portion, silent


def _beyond_plugin(cell: Cell) -> bool:
    most = most_rows(cell.plan.simulation.runs, len(CORE_TERMS) + 1)
    return bool(cell.plugin) and cell.settings["n"] > most


def _run_cells(
    work: Workload, workers: Workers, store: ResultCache | None, progress: Progress
) -> tuple[dict[str, bytes], int]:
    """Each cell's record, and how many of them came from `store`."""
    stored = {cell.key: store.get(work.store_key(cell)) for cell in work.cells} if store else {}
    records = {key: found for key, found in stored.items() if found is not None}
    resumed = len(records)

    def finished(task: Task, new: list[bytes]) -> None:
        for cell, record in zip(task.cells, new, strict=True):
            records[cell.key] = record
            if store:
                store.set(work.store_key(cell), record)

    if left := [cell for cell in work.cells if cell.key not in records]:
        running = portion(progress, resumed / len(work.cells), 1.0)
        running(0.0)
        workers.run(list(work.tasks(left, workers.count)), work.tables, finished, running)
    return records, resumed


def run_study(
    plan: StudyPlan,
    *,
    plugins: Sequence[Fitter | type[Fitter] | type[Mechanism]] = (),
    output: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    data: pd.DataFrame | None = None,
    cache: ResultCache | None = None,
    progress: Progress = silent,
) -> StudyResult:
    """Run every cell, on all local cores unless `workers` or a Dask `scheduler` is given.

    Each of `plugins` also runs in every cell. With `output`, finished cells are kept in that
    folder, so that the same call resumes, and the summary, figures and report are written there.
    """
    if workers is not None and scheduler is not None:
        raise InputError("A cluster has its own workers. Give workers or a scheduler, not both.")
    local = LocalWorkers(workers)
    found = find_plugins(plugins, plan.plugins, trusted=plan.folder is not None)
    base = plan.base.from_dict(plan.base.to_dict(), folder=plan.folder)
    cells = {exhibit: exhibit.grid.cells(base, found.values()) for exhibit in exhibits_of(plan)}
    # A built-in grid can't be edited, so a plug-in sits out the sizes that it can't reach.
    skipped = {c.key for own in cells.values() for c in own if plan.builtin and _beyond_plugin(c)}
    cells = {each: [c for c in own if c.key not in skipped] for each, own in cells.items()}
    every = [cell for own in cells.values() for cell in own]
    if (count := len({cell.key for cell in every})) > MAX_CELLS:
        raise InputError(too_many_cells(count))
    work = Workload(every, data)
    cells = {each: [c for c in own if c.key not in work.unfit] for each, own in cells.items()}
    work.check_terms(chart.term for chart in plan.charts if chart.term)
    if output is not None:
        import dpplan.study.output as files  # loads matplotlib, which workers never need

        cache = ResultCache(files.claim_folder(Path(output)))
    with ExitStack() as closing:
        chosen = local if scheduler is None else Cluster(scheduler, closing)
        records, resumed = _run_cells(work, chosen, cache, progress)
    shown = tuple(exhibit.show(table_of(own, records)) for exhibit, own in cells.items())
    table = shown[0].table if plan.builtin is None else table_of(work.cells, records)
    result = StudyResult(plan, table, shown, resumed, len(skipped), Counter(work.unfit.values()))
    if output is not None:
        files.write_files(result, Path(output))
    progress(1.0)
    return result
