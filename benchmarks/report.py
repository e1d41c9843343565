"""The time that a report takes, from a plan that nothing has computed yet."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import seconds, show, target, yardstick

from dpplan import RegressionPlan
from dpplan.display.render import render
from dpplan.regression.presets import changes_for_example
from dpplan.regression.report.sections import regression_document

TARGET = 5
BASELINE = RegressionPlan()
PLANS = {
    "the baseline": BASELINE,
    "an invalid plan": BASELINE.with_changes({"n": 1000, "privacy.epsilon": 1}),
    "the example table": BASELINE.with_changes(changes_for_example()),
}


def run_command() -> None:
    with tempfile.TemporaryDirectory() as folder:
        BASELINE.save(Path(folder, "plan.toml"))
        subprocess.run(
            [sys.executable, "-m", "dpplan", "report", "plan.toml", "-o", "report.pdf"],
            cwd=folder,
            env=os.environ | {"DPPLAN_CACHE_DIR": folder},
            check=True,
            capture_output=True,
        )


def main() -> None:
    yardstick()
    for name, plan in PLANS.items():
        took = seconds(lambda plan=plan: render(regression_document(plan), "pdf"))
        show(f"PDF of {name}, with its simulations", took, TARGET)
    document = regression_document(BASELINE)
    show("PDF alone, as on a click in the dashboard", seconds(lambda: render(document, "pdf")))
    show("HTML alone", seconds(lambda: render(document, "html")))
    show("dpplan report, a new process with an empty cache", seconds(run_command), target(3))


if __name__ == "__main__":
    main()
