"""Linear and integer programmes in HiGHS. Every answer that is used has its status checked."""

import highspy
import numpy as np
from highspy import HighsModelStatus, HighsStatus
from scipy import sparse

from dpplan.stewardship.suppression.solving.clock import Clock, OutOfTime
from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

_ANSWERS = HighsModelStatus.kOptimal, HighsModelStatus.kInfeasible, HighsModelStatus.kUnbounded
_STOPS = HighsModelStatus.kTimeLimit, HighsModelStatus.kInterrupt


class SolverFailure(InputError):
    def __init__(self, cause: str) -> None:
        version = f"{highspy.HIGHS_VERSION_MAJOR}.{highspy.HIGHS_VERSION_MINOR}"
        super().__init__(
            f"The solver, HiGHS {version}, failed: {cause}. This says nothing about whether the "
            "tables can be protected. Update it with: pip install --upgrade highspy. If it fails "
            "again, protect fewer linked tables at once, or give large figures in larger units."
        )


def _check(status: HighsStatus) -> None:
    if status == HighsStatus.kError:
        raise SolverFailure("it did not take the programme")


class Programme:
    """Each solve starts from the last one's basis.

    SciPy's copy of HiGHS can't do that, and its `milp` may print to standard output.
    """

    def __init__(self, lower: Floats, upper: Floats, clock: Clock) -> None:
        self.highs = highspy.Highs()  # type: ignore[no-untyped-call]
        self.highs.silent()
        # Presolve can't tell unbounded from infeasible.
        self.set_options(threads=1, presolve="off")
        _check(self.highs.addVars(len(lower), lower, upper))
        self._columns = np.arange(len(lower), dtype=np.int32)
        self._clock, self._is_whole = clock, False
        self._interruption: BaseException | None = None

    def set_options(self, **options: float | str) -> None:
        for name, value in options.items():
            _check(self.highs.setOptionValue(name, value))

    def add_rows(self, rows: sparse.csr_array, lower: float, upper: float) -> None:
        count = rows.shape[0]
        ends = np.full(count, float(lower)), np.full(count, float(upper))
        starts, columns = rows.indptr[:-1].astype(np.int32), rows.indices.astype(np.int32)
        _check(self.highs.addRows(count, *ends, rows.nnz, starts, columns, rows.data))

    def _chosen(self, columns: Ints | None) -> "np.typing.NDArray[np.int32]":
        return self._columns if columns is None else columns.astype(np.int32)

    def set_bounds(self, lower: Floats, upper: Floats, columns: Ints | None = None) -> None:
        _check(self.highs.changeColsBounds(len(lower), self._chosen(columns), lower, upper))

    def set_costs(self, costs: Floats, columns: Ints | None = None) -> None:
        _check(self.highs.changeColsCost(len(costs), self._chosen(columns), costs))

    def make_whole(self) -> None:
        kinds = np.ones(len(self._columns), dtype=np.uint8)
        _check(self.highs.changeColsIntegrality(len(kinds), self._columns, kinds))
        self.set_options(presolve="choose")
        self._is_whole = True

    def start_from(self, point: Floats) -> None:
        self.highs.setSolution(len(point), self._columns, point)

    def _tick_inside_highs(self, event: highspy.HighsCallbackEvent) -> None:
        """Lets a long solve be cancelled. An exception must not pass through HiGHS."""
        try:
            self._clock.tick()
        except BaseException as error:
            self._interruption = error
        event.interrupt(self._interruption is not None)

    def _run(self) -> HighsModelStatus:
        self._clock.tick()
        # HiGHS counts a linear programme's time over all solves, and an integer one's afresh.
        spent = 0 if self._is_whole else self.highs.getRunTime()
        self.set_options(time_limit=spent + max(self._clock.left, 0.0))
        if self._is_whole:
            self.highs.cbMipInterrupt.subscribe(self._tick_inside_highs)
        self.highs.run()
        if self._is_whole:
            self.highs.cbMipInterrupt.unsubscribe(self._tick_inside_highs)
        interruption, self._interruption = self._interruption, None
        if interruption:
            raise interruption
        return self.highs.getModelStatus()

    def minimise(self) -> Floats | None:
        """The best point, or None if HiGHS proves that there is none."""
        status = self._run()
        if status not in (*_ANSWERS, *_STOPS):
            # A basis may have gone bad, or other code in this process may have set the threads.
            self.highs.clearSolver()
            self.set_options(threads=0)
            status = self._run()
        if status in _STOPS:
            raise OutOfTime
        if status not in _ANSWERS:
            raise SolverFailure(f'it ended with "{self.highs.modelStatusToString(status)}"')
        if status != HighsModelStatus.kOptimal:
            return None
        return np.array(self.highs.getSolution().col_value)

    @property
    def unbounded(self) -> bool:
        return bool(self.highs.getModelStatus() == HighsModelStatus.kUnbounded)

    @property
    def bound_when_stopped(self) -> float:
        """What an integer programme had proven when its time ran out."""
        is_stopped = self.highs.getModelStatus() in _STOPS
        return float(self.highs.getInfo().mip_dual_bound) if is_stopped else -np.inf

    @property
    def duals(self) -> Floats:
        return np.array(self.highs.getSolution().row_dual)
