"""An id that repeats is pointed out, and a category that repeats is not."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import fair, grunfeld, randhie

import dpplan
from dpplan.population.units import repeated_units
from tests.regression.plans import plan_of, run

RNG = np.random.default_rng(0)
PANEL = pd.DataFrame({"id": np.arange(1200) // 4, "x": RNG.normal(size=1200)})
PANEL["y"] = PANEL["x"] + RNG.normal(size=1200)
EASY = {"formula": "y ~ x", "n": 100_000, "epsilon": 100, "runs": 400}


def said_of(frame):
    return repeated_units(frame, np.ones(len(frame), bool), ())[1]


def test_a_panel_never_gets_a_plain_pass():
    verdict = run(PANEL, **EASY).verdict
    assert (verdict.label, verdict.tone) == ("Passes, but the rows aren't independent", "caution")
    assert '"id" repeats: 1,200 rows have 300 different values' in verdict.notes[0]
    assert "The guarantee is per row" in verdict.notes[0]


def test_statistics_and_projects_say_so_too():
    mean = {"kind": "statistic", "n": 100_000, "statistic": {"column": "y + 10"}}
    items = [{"name": "Mean", "plan": mean}, {"name": "Fit", "plan": plan_of(**EASY).to_dict()}]
    project = {"kind": "project", "budget": {"epsilon": 200}, "items": items}
    for values in (mean, project):
        result = dpplan.simulate(dpplan.Plan.from_dict(values), data=PANEL)
        assert "but the rows aren't independent" in result.verdict.label
        assert "The guarantee is per row" in result.describe()


def test_one_row_a_unit_or_a_whole_population_passes_plainly():
    waves = PANEL.assign(wave=np.arange(1200) % 4)
    assert run(waves, **EASY, where="wave == 0").verdict.label == "Passes"
    assert run(PANEL, **EASY, treat_as="population").verdict.label == "Passes"


@pytest.mark.parametrize("name", ["ID", "pid", "person_id", "hhid", "idcode", "nr", "LoanID"])
def test_an_id_is_known_by_its_name(name):
    assert f'"{name}" repeats' in said_of(PANEL.rename(columns={"id": name}))


def test_a_panel_is_known_by_its_shape_whatever_its_unit_is_called():
    firms = grunfeld.load_pandas().data.rename(columns={"firm": "who"})
    assert '"who" repeats: 220 rows have 11 different values' in said_of(firms)


def test_categories_and_cross_sections_raise_no_alarm():
    codes = PANEL.assign(id=np.arange(1200), state_id=RNG.integers(0, 90, 1200))
    pooled = codes.assign(year=RNG.integers(2016, 2020, 1200), age=RNG.integers(18, 65, 1200))
    for frame in (codes, pooled, fair.load_pandas().data, randhie.load_pandas().data):
        assert said_of(frame) == ""
