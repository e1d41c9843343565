"""dpplan report"""

from argparse import Namespace

from dpplan.cli.terminal import shown_progress
from dpplan.display.document import Document
from dpplan.display.render import Format, render
from dpplan.plan import Plan
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.report.sections import regression_document
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support.cache import ResultCache
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress
from dpplan.support.saving import write_file, writing_to

_FORMATS: dict[str, Format] = {".pdf": "pdf", ".html": "html", ".htm": "html"}


def _document(plan: Plan, progress: Progress) -> Document:
    if isinstance(plan, RegressionPlan):
        return regression_document(plan, progress, Simulator(cache=ResultCache()))

    from dpplan.project.plan import ProjectPlan  # a regression's report needn't wait for these
    from dpplan.project.report import project_document
    from dpplan.study import output as study
    from dpplan.study.plan import StudyPlan

    if isinstance(plan, ProjectPlan):
        return project_document(plan, progress)
    if isinstance(plan, StudyPlan):
        return study.document(plan.run(progress=progress))
    raise InputError(
        f"Reports are made of regression, project and study plans, and this is a {plan.kind} "
        "plan. Use dpplan run for its results."
    )


def main(arguments: Namespace) -> None:
    output = arguments.output
    format = _FORMATS.get(output.suffix.lower())
    if format is None:
        raise InputError(f"Can't tell the format of {output}. End its name with .pdf or .html.")
    plan = Plan.load(arguments.plan)
    with shown_progress("Simulating") as progress:
        content = render(_document(plan, progress), format)
    with writing_to(output):
        output.parent.mkdir(parents=True, exist_ok=True)
    write_file(output, content)
    print(f"Wrote {output}")
