"""benchmarks/engines.py: its z-scores are honest, it can fail, and the engines pass it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.engine_figures import compare

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "engines.py"


def scores(figure, shared, runs, scale=1.0):
    """Of 300 terms. This share of the first engine's variance is common to a seed's runs."""
    rng = np.random.default_rng(0)

    def readings(shared, runs, scale):
        own, common = rng.normal(size=(300, 16, runs)), rng.normal(size=(300, 16, 1))
        values = scale * (np.sqrt(1 - shared) * own + np.sqrt(shared) * common)
        values = {"coverage": 1.0 * (values < 1), "noise": abs(values)}.get(figure, 10 + values)
        return {(figure, str(term)): each for term, each in enumerate(values)}

    return np.array(
        [each.z for each in compare(readings(shared, 400, scale), readings(0, runs, 1))]
    )


@pytest.mark.parametrize("shared", [0, 0.2])
@pytest.mark.parametrize("figure", ["coverage", "CI ratio", "spread", "noise"])
def test_equal_engines_give_standard_scores_even_if_runs_share_draws(figure, shared):
    found = scores(figure, shared, runs=50)
    assert abs(found.mean()) < 0.3
    assert 0.8 < found.std() < 1.15


def test_a_tenth_more_noise_shifts_the_scores():
    assert scores("noise", 0, runs=400, scale=1.1).mean() > 5


def check(*words):
    command = [sys.executable, SCRIPT, "--workers", "1", *words]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


@pytest.mark.slow
def test_the_engines_agree_on_a_dozen_random_plans():
    done = check("--plans", "12")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "disagree on 0 of 12 plans" in done.stdout


@pytest.mark.slow
def test_a_tenth_more_noise_is_caught():
    done = check("--plant", "0.1", "--only", "14", "17")
    assert done.returncode == 1
    assert "\n  noise of " in done.stdout, done.stdout + done.stderr
