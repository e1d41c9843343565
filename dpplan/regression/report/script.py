"""A Python script that reproduces a report's numbers."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from pprint import pformat

from dpplan.regression.plan import RegressionPlan
from dpplan.support.version import __version__

_SCRIPT = '''\
"""Reproduces the numbers of a dpplan report. Put any table that a plan names beside this file.

Run it with a Python that has dpplan installed. In a checkout of dpplan, that is the one in .venv:

    .venv/bin/python reproduce.py        (on Windows, .venv/Scripts/python)

The report was made with Python {python}. Another version of a package below may draw other random
numbers, which moves each figure within its simulation error.
"""

import sys
from importlib.metadata import version
from pathlib import Path

try:
    import dpplan
except ModuleNotFoundError:
    sys.exit(f"{{sys.executable}} has no dpplan. The top of this file says which Python to use.")

VERSIONS = {versions!r}

# The report's plan, then any that it is compared with.
PLANS = {plans}

if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    for name, then in VERSIONS.items():
        if (dpplan.__version__ if name == "dpplan" else version(name)) != then:
            print(f"The report used {{name}} {{then}}, so numbers may differ.", file=sys.stderr)
    for settings in PLANS:
        plan = dpplan.Plan.from_dict(settings, folder=Path(__file__).parent)
        result = dpplan.simulate(plan)  # result.summary and result.runs are DataFrames
        print(result.describe(), end="\\n\\n")
        if plan.solve is not None:
            print(dpplan.solve(plan).describe(), end="\\n\\n")
'''

_LIBRARIES = {"numpy": "NumPy", "scipy": "SciPy"}


def libraries() -> list[str]:
    """What the numbers depend on, besides dpplan, with the versions in use."""
    named = [f"{title} {version(name)}" for name, title in _LIBRARIES.items()]
    return [f"Python {platform.python_version()}", *named]


def reproduction_script(plan: RegressionPlan, pinned: Sequence[RegressionPlan] = ()) -> str:
    """Users' text appears in it only as the `repr` of a string."""
    others = [each for each in pinned if each != plan.with_changes({"solve": None})]
    plans = pformat([each.to_dict() for each in (plan, *others)], width=90, sort_dicts=False)
    return _SCRIPT.format(
        python=platform.python_version(),
        versions={"dpplan": __version__} | {name: version(name) for name in _LIBRARIES},
        plans=plans.replace("\n", "\n" + " " * 8),
    )
