"""dpplan solve"""

import json
import textwrap
from argparse import Namespace

from dpplan.cli.terminal import show_notes, shown_progress
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.solver import solve
from dpplan.support.cache import ResultCache


def main(arguments: Namespace) -> None:
    plan = RegressionPlan.load(arguments.plan).asking(
        arguments.unknown,
        term=arguments.term,
        target="verdict" if arguments.verdict else None,
        power=arguments.power,
        ess_share=arguments.ess_share,
        ci_ratio=arguments.ci_ratio,
    )
    simulator = Simulator(cache=ResultCache())
    with shown_progress("Solving") as progress:
        solution = solve(simulator, plan, progress)
    if arguments.json:
        print(json.dumps(solution.to_dict(), indent=2))
    else:
        print("\n".join(textwrap.fill(line, 100) for line in solution.describe().splitlines()))
    show_notes(simulator.design_notes(plan), beside_data=arguments.json)
