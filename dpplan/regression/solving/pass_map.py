"""Where a plan passes, over n and ε."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpplan.display.charts.spec import Tile, TileKind, TileMap
from dpplan.display.formatting import number
from dpplan.regression.assessment.curve import Curve, Point
from dpplan.regression.assessment.verdict import Outcome, Verdict
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.curves import by_auto_engine, sizes_for, with_value
from dpplan.support.progress import Progress, silent, step

MAP_EPSILONS = (0.05, 0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 20, 50, 100)
# Once so many runs are repaired, the intervals are invalid at every smaller ε too. A few runs then
# do to name the cause, and save repairing the rest.
_SWAMPED, _FEW_RUNS = 0.4, 100

_KINDS = {
    Outcome.PASSES: TileKind("passes", "#009E73", "✓"),
    Outcome.TOO_NOISY: TileKind("too noisy", "#F0E442", "△"),
    Outcome.MODEL_MISSES: TileKind("the model itself misses", "#56B4E9", "○"),
    Outcome.CANT_TELL: TileKind("can't tell: too few rows", "#8C8C8C", "?"),
}
_INVALID_KINDS = {
    "escaped": TileKind("invalid: bounds escape", "#D55E00", "E"),
    "ties": TileKind("invalid: bounds escape", "#D55E00", "E"),
    "clipping": TileKind("invalid: clipping bias", "#CC79A7", "C"),
    "biased": TileKind("invalid: the mechanism's bias", "#CC79A7", "B"),
    "undercovers": TileKind("invalid: intervals too narrow", "#E69F00", "W"),
    "classical": TileKind("invalid: only classical errors", "#CC79A7", "S"),
    "failed": TileKind("invalid: runs fail", "#8C8C8C", "F"),
}
_INVALID_BY_NOISE = TileKind("invalid: noise", "#E69F00", "N")


def _kind(verdict: Verdict) -> TileKind:
    if verdict.outcome is Outcome.INVALID and verdict.cause is not None:
        return _INVALID_KINDS.get(verdict.cause.name, _INVALID_BY_NOISE)
    return _KINDS[verdict.outcome]


def _short(size: float) -> str:
    return f"{size / 1e6:g}M" if size >= 1e6 else f"{size / 1e3:g}k" if size >= 1e3 else f"{size:g}"


@dataclass(frozen=True)
class PassMap:
    curves: tuple[Curve, ...]  # one over ε for each n

    def chart(self) -> TileMap:
        return TileMap(
            "Where the plan passes",
            "Sample size n (k: thousand, M: million)",
            "ε for the regression",
            tuple(_short(each.points[0].n) for each in self.curves),
            tuple(number(point.value) for point in self.curves[0].points),
            tuple(
                Tile(column, row, _kind(point.verdict), point.verdict.sentence)
                for column, each in enumerate(self.curves)
                for row, point in enumerate(each.points)
            ),
        )


def _over_epsilon(
    simulator: Simulator, plan: RegressionPlan, epsilons: Sequence[float], progress: Progress
) -> Curve:
    """From the largest ε down. Sums that need repair still do under more of the same noise."""
    points, varied = [], plan
    for index, epsilon in enumerate(sorted(epsilons, reverse=True)):
        own = step(progress, index, len(epsilons))
        result = simulator.run(with_value(varied, "epsilon", epsilon), own)
        points.append(Point.of(epsilon, result))
        if result.metrics.figures["repaired"][0] > _SWAMPED and varied.simulation.runs > _FEW_RUNS:
            varied = plan.with_changes({"simulation.runs": _FEW_RUNS})
    return Curve(plan, "epsilon", result.terms, tuple(reversed(points)))


def pass_map(
    simulator: Simulator,
    plan: RegressionPlan,
    progress: Progress = silent,
    sizes: Sequence[float] = (),
    epsilons: Sequence[float] = MAP_EPSILONS,
) -> PassMap:
    sizes = sizes or sizes_for(simulator, plan)
    plans = [with_value(by_auto_engine(plan), "n", n) for n in sizes]
    return PassMap(
        tuple(
            _over_epsilon(simulator, each, epsilons, step(progress, index, len(plans)))
            for index, each in enumerate(plans)
        )
    )
