import numpy as np
import pandas as pd
import pytest

from dpplan.data.tables.load import read_table

ROWS = 900
LABELS = {
    "region": {1: "north", 2: "south", 3: "east", 5: "west", 9: "refused"},
    "sex": {1: "male", 2: "female"},
    "hours": {99: "don't know"},
}


def _people():
    rng = np.random.default_rng(18)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 66, ROWS),
            "educ": rng.integers(6, 19, ROWS),
            "region": rng.choice([1, 2, 3, 5, 9], ROWS, p=[0.3, 0.3, 0.2, 0.15, 0.05]),
            "sex": rng.integers(1, 3, ROWS),
            "hours": rng.choice([10, 20, 35, 40, 50, 99], ROWS),
            "year": rng.integers(1990, 2021, ROWS),
            "wave": rng.integers(1, 5, ROWS),
            "sector": rng.choice(["farm", "Mill", "shop", ""], ROWS, p=[0.3, 0.3, 0.35, 0.05]),
            "flag": rng.choice(["F", "M"], ROWS),
            "zip": rng.choice(["01", "02", "10"], ROWS),
            "firm": rng.integers(1, 60, ROWS).astype(float),
            "tenure": rng.gamma(2, 3, ROWS).round(1),
            "w": rng.choice([0, 800.5, 1500, 9000, np.nan], ROWS, p=[0.04, 0.3, 0.3, 0.3, 0.06]),
            "copies": rng.integers(0, 4, ROWS),
        }
    )
    index = 0.08 * frame.educ + 0.01 * frame.age - 0.2 * frame.sex + 0.05 * frame.region
    frame["wage"] = np.exp(1 + index + rng.normal(0, 0.5, ROWS)).round(2)
    frame["union"] = (index + rng.normal(0, 1, ROWS) > 1.3).astype(int)
    frame["kids"] = rng.poisson(np.exp(index - 1))
    frame["half"] = (frame.wave > 2).astype(int)
    for name in ("tenure", "firm", "sex"):
        frame[name] = frame[name].mask(rng.random(ROWS) < 0.05)
    return frame


@pytest.fixture(scope="session")
def coded():
    """As a server might hold the Stata file: with its codes."""
    return _people()


@pytest.fixture(scope="session")
def labelled(coded):
    """And with its labels."""
    return coded.assign(
        **{
            name: coded[name].map(lambda code, labels=labels: labels.get(code, code))
            for name, labels in LABELS.items()
        }
    )


@pytest.fixture(scope="session")
def folder(coded, tmp_path_factory):
    """Holds people.dta."""
    path = tmp_path_factory.mktemp("people")
    coded.to_stata(path / "people.dta", write_index=False, value_labels=LABELS, version=118)
    return path


@pytest.fixture(scope="session")
def people(folder):
    return read_table((folder / "people.dta").read_bytes(), "people.dta")
