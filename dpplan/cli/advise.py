"""dpplan advise"""

import json
from argparse import Namespace

from dpplan.cli.terminal import show_notes, shown_progress
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import advise
from dpplan.support.cache import ResultCache


def main(arguments: Namespace) -> None:
    plan, simulator = RegressionPlan.load(arguments.plan), Simulator(cache=ResultCache())
    with shown_progress("Simulating each remedy") as progress:
        advice = advise(simulator, plan, progress)
    print(json.dumps(advice.to_dict(), indent=2) if arguments.json else advice.describe())
    notes = [*advice.current.verdict.notes, *simulator.design_notes(plan)]
    show_notes(notes, beside_data=arguments.json)
