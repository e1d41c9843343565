"""dpplan export"""

from argparse import Namespace

from dpplan.exporting.job import export_job
from dpplan.plan import Plan
from dpplan.support.errors import InputError
from dpplan.support.saving import write_file, writing_to


def _print_list(heading: str, entries: list[str]) -> None:
    if entries:
        print(heading)
    for entry in entries:
        print("  " + "".join(each if each.isprintable() else " " for each in entry))


def main(arguments: Namespace) -> None:
    output = arguments.output
    if output.suffix.lower() != ".r":
        raise InputError(
            f"The job is an R script, so {output} can't hold it. End its name with .R."
        )
    job = export_job(Plan.load(arguments.plan))
    with writing_to(output):
        output.parent.mkdir(parents=True, exist_ok=True)
    write_file(output, job.script.encode())
    print(f"Wrote {output}")
    _print_list("Exported:", list(job.exported))
    _print_list("Left out:", [f"{name}: {reason}" for name, reason in job.left_out])
    _print_list("Before you submit it:", list(job.notes))
