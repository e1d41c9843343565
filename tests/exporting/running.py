"""Runs exported scripts in real R, many to a process, and says what they should give."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpplan import Plan
from dpplan.exporting.job import export_job
from dpplan.regression.simulation.simulator import Simulator

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
_COLUMNS = ["analysis", "term", "group", "statistic", "value", "n"]


def regression(formula, folder=None, **data):
    return Plan.from_dict(
        {"kind": "regression", "data": {"formula": formula, **data}}, folder=folder
    )


def script_of(plan, frame=None):
    return export_job(plan, lambda source: frame).script


def _read(path):
    lines = path.read_text(errors="replace").splitlines()
    if lines[0] == "error":
        return "\n".join(lines[1:])
    output = pd.DataFrame([line.split("\t") for line in lines], columns=_COLUMNS)
    for name in _COLUMNS[:3]:
        output[name] = [bytes.fromhex(text).decode() for text in output[name]]
    return output.assign(value=output.value.replace("NA", "nan").map(float), n=output.n.map(int))


def run_in_r(jobs, folder, locale="C.UTF-8"):
    """For each script and table, the server's output, or else the error that stopped it."""
    folder.mkdir(parents=True, exist_ok=True)
    lines, tables = [], {}
    for at, (script, table) in enumerate(jobs):
        (folder / f"{at}.R").write_bytes(script.encode())
        if isinstance(table, pd.DataFrame) and id(table) not in tables:
            tables[id(table)] = f"{at}.csv"
            table.to_csv(folder / f"{at}.csv", index=False)
        lines.append(f"{at}.R\t{tables.get(id(table), table)}\t{at}.out\n")
    (folder / "jobs").write_text("".join(lines))
    command = ["Rscript", "--vanilla", Path(__file__).with_name("stand_in.R"), "jobs"]
    subprocess.run(command, cwd=folder, env=os.environ | {"LC_ALL": locale}, check=True)
    return [_read(folder / f"{at}.out") for at in range(len(lines))]


def estimates(output, statistic="estimate"):
    assert not isinstance(output, str), output
    rows = output[output.statistic == statistic]
    return dict(zip(rows.term.replace("(Intercept)", "Intercept"), rows.value, strict=True))


def truth_of(plan, frame=None):
    """The file's coefficients, as dpplan has them, and the rows that they are from."""
    simulator = Simulator(frame)
    design, population = simulator.design(plan), simulator.population(plan)
    return dict(zip(design.terms, population.truth, strict=False)), len(design.rows)


def assert_gives(output, truth, rows, has_more=False):
    found = estimates(output)
    assert set(output.n) == {rows}
    assert found.keys() >= truth.keys() if has_more else list(found) == list(truth)
    scale = np.array([estimates(output, "std.error")[term] for term in truth])
    wanted = np.array(list(truth.values()))
    errors = abs(np.array([found[term] for term in truth]) - wanted)
    assert (errors <= 1e-4 * scale + 1e-7 * abs(wanted)).all(), (found, truth)
