"""A command's start-up is mostly imports, so it must not load what it doesn't use."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.interpolate import RectBivariateSpline

from dpplan.support.spline import BicubicSpline
from tests.models.plans import panel, plan_of

NEVER = {
    *("scipy.stats", "scipy.interpolate", "scipy.integrate", "scipy.signal"),
    *("chardet", "pyreadstat", "rdata", "python_calamine"),
    *("streamlit", "plotly", "jinja2", "highspy", "arviz_stats", "loky"),
}
NOT_FOR_A_RUN = {"scipy.optimize", "scipy.spatial", "scipy.sparse.csgraph", "matplotlib", "typst"}
SCRIPT = """
import sys
from dpplan.cli import main
assert main() == 0
print(*sys.modules)
"""


@pytest.fixture(scope="module")
def unavoidable():
    """What comes with the one part of SciPy that every run needs: in 1.15, its sparse graphs."""
    script = "import sys, scipy.special; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").split())


def modules_loaded_by(folder, plan, *words):
    panel().to_csv(folder / "table.csv", index=False)
    plan.save(folder / "plan.toml")
    printed = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, *words, "plan.toml"],
        cwd=folder,
        env=os.environ | {"DPPLAN_CACHE_DIR": str(folder)},
        encoding="utf-8",
    )
    return set(printed.splitlines()[-1].split())


@pytest.mark.parametrize("changes", [{}, {"data.file": "table.csv"}], ids=["scenario", "CSV"])
def test_a_run_leaves_the_heavy_modules_alone(tmp_path, changes, unavoidable):
    plan = plan_of("y ~ x + d" if changes else None, n=10**6, runs=20).with_changes(changes)
    loaded = modules_loaded_by(tmp_path, plan, "run")
    assert "scipy.special" in loaded
    assert loaded & (NEVER | (NOT_FOR_A_RUN - unavoidable)) == set()


@pytest.mark.slow
def test_a_pdf_loads_only_what_draws_it(tmp_path):
    loaded = modules_loaded_by(tmp_path, plan_of(runs=20), "report", "-o", "report.pdf")
    assert "typst" in loaded
    assert loaded & {*NEVER, "matplotlib.pyplot"} == set()


def test_the_spline_that_stands_in_for_scipys_equals_it():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 17)
    table, (x, y) = rng.random((17, 17)), rng.random((2, 500, 3))
    x[0], y[0], y[1] = (0, 1, np.nan), (0, 1, 1), (np.nan, 0, 1)
    expected = RectBivariateSpline(grid, grid, table).ev(x, y)
    np.testing.assert_allclose(BicubicSpline(table).at(x, y), expected, rtol=0, atol=1e-13)
