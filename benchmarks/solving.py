"""The solver, the advice and the map on the baseline, uncached."""

from functools import partial

from timing import seconds, show, target

import dpplan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import advise
from dpplan.regression.solving.pass_map import pass_map


def main() -> None:
    plan = dpplan.RegressionPlan()
    dpplan.simulate(plan)  # imports are not the solver's cost
    for unknown, term in (("epsilon", None), ("n", None), ("effect", "x5")):
        took = seconds(partial(dpplan.solve, plan, unknown, term=term))
        show(f"Solving for {unknown}", took, target(1) if unknown == "n" else 3)
    show("Advice", seconds(lambda: advise(Simulator(), plan)), target(1.5))
    failing = plan.with_changes({"n": 50_000})
    show(
        "Advice at n = 50,000, where bounds escape",
        seconds(lambda: advise(Simulator(), failing)),
        8,
    )
    show("A 12 × 12 map", seconds(lambda: pass_map(Simulator(), plan)), target(2))


if __name__ == "__main__":
    main()
