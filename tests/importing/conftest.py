import textwrap

import numpy as np
import pandas as pd
import pytest

from dpplan.data.formula.design import build_design
from dpplan.data.formula.values import VALUE_LABELS
from dpplan.data.steps.applying import prepared
from dpplan.data.tables.source import TableSource
from dpplan.importing.do_file import import_do_file

REGIONS = {"north": 1.0, "east": 2.0, "south": 5.0}


@pytest.fixture(scope="session")
def numbers():
    """A panel of workers with gaps, its labelled column as codes."""
    rng, rows = np.random.default_rng(18), 600
    frame = pd.DataFrame(
        {
            "id": np.repeat(np.arange(rows // 4), 4),
            "year": np.tile(np.arange(2001, 2005), rows // 4),
            "age": rng.integers(16, 80, rows).astype(float),
            "educ": rng.integers(6, 21, rows).astype(float),
            "female": rng.integers(0, 2, rows),
            "union": rng.integers(0, 2, rows),
            "region": rng.choice([*REGIONS.values()], rows),
            "state": pd.array(rng.choice(["NY", "TX", "CA"], rows), dtype="str"),
            **{f"x{k}": rng.normal(size=rows) for k in (1, 2, 3)},
            "hours": rng.choice([-9.0, 20, 30, 40, 50], rows),
            "wt": rng.uniform(1, 3, rows),
        }
    )
    frame["wage"] = np.exp(0.08 * frame.educ + 0.2 * frame.x1 + rng.normal(size=rows) / 2)
    frame.loc[rng.random(rows) < 0.03, "wage"] = 0
    for name in ("age", "educ", "x2", "wage"):
        frame.loc[rng.random(rows) < 0.06, name] = np.nan
    return frame


@pytest.fixture(scope="session")
def workers(numbers):
    labels = numbers.region.map({code: label for label, code in REGIONS.items()})
    frame = numbers.assign(region=pd.Categorical(labels, list(REGIONS)))
    frame.attrs[VALUE_LABELS] = {"region": REGIONS}
    return frame


@pytest.fixture
def read(workers):
    def imported(text, table=workers, file="synthetic.dta"):
        content = text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()
        return import_do_file(content, "main.do", table, TableSource(file=file))

    return imported


@pytest.fixture
def design_of(workers):
    def design(item, table=workers):
        assert item.plan, item.not_planned
        return build_design(prepared(table, item.plan.data.steps), item.plan.data.formula)

    return design
