import numpy as np
import pandas as pd
import pytest

from dpplan.project.workbench import Workbench

PROFILE = """
name = "State tax office"
n = 400_000
models = ["linear", "statistics"]

[privacy]
mechanism = "laplace"
calibration = "tight"
bounds = "public"
limits = { age = [18, 90], school = [0, 20] }

[budget]
epsilon = 8

[data]
file = "synthetic.csv"
"""


@pytest.fixture(scope="session")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 65, 4000),
            "school": rng.integers(8, 19, 4000),
            "woman": np.arange(4000) % 4 == 0,
            "region": rng.integers(1, 9, 4000),
        }
    ).astype(int)
    frame["y"] = 0.02 * frame.age + 0.1 * frame.school + rng.normal(size=4000)
    return frame


@pytest.fixture
def office(tmp_path, table):
    """A folder whose profile and synthetic file are in a folder of their own."""
    (tmp_path / "office").mkdir()
    (tmp_path / "office/profile.toml").write_text(PROFILE)
    table.to_csv(tmp_path / "office/synthetic.csv", index=False)
    return tmp_path


@pytest.fixture(scope="module")
def bench(table):
    return Workbench(lambda source: table)
