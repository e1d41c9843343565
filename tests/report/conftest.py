import numpy as np
import pandas as pd
import pytest

from dpplan import RegressionPlan
from dpplan.regression.report.evidence import gather, with_fingerprint
from dpplan.regression.simulation.simulator import Simulator

SCHOOLING = "années_de_scolarité_complétées_à_la_date_de_l_enquête"
LEVELS = ["Centre", "Nord-Est (Nouvelle-Angleterre et Moyen-Atlantique)", "<b>Łódź $x$ #1"]
TITLE = '<script>alert(1)</script> #panic() $a_b$ {{ 7*7 }} """ \\ é'


@pytest.fixture(scope="session")
def passing():
    """The evidence for a plan that passes, with a solved value."""
    settings = {
        "privacy": {"epsilon": 7.25, "bounds_epsilon": 2},
        "simulation": {"runs": 100, "seed": 5},
        "solve": {"unknown": "epsilon"},
    }
    return gather(Simulator(), RegressionPlan.from_dict(settings))


@pytest.fixture(scope="session")
def own_plan(tmp_path_factory):
    """A saved plan on a file whose names are long, accented and full of markup."""
    folder, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    table = pd.DataFrame({SCHOOLING: rng.integers(0, 19, 600), "région": rng.choice(LEVELS, 600)})
    table["=revenu"] = table[SCHOOLING] + rng.normal(size=600)
    table["=1+1"] = rng.normal(size=600)
    table.to_csv(folder / "enquête.csv", index=False)
    data = {"file": "enquête.csv", "formula": f"`=revenu` ~ {SCHOOLING} + région + `=1+1`"}
    settings = {"title": TITLE, "n": 500_000, "data": data, "simulation": {"runs": 50}}
    RegressionPlan.from_dict(settings).save(folder / "plan.toml")
    return folder / "plan.toml"


@pytest.fixture(scope="session")
def own(own_plan):
    return gather(Simulator(), with_fingerprint(RegressionPlan.load(own_plan)))
