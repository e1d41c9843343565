import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def people():
    rng, count = np.random.default_rng(4), 400
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 66, count),
            "x": rng.normal(size=count),
            "z": rng.uniform(1, 5, count),
            "year": rng.integers(2007, 2015, count),
            "region": rng.choice(["east", "north", "south"], count),
            "sex": rng.choice(["f", "m"], count),
            "job": rng.choice(["clerk", "driver", "nurse"], count),
            "grade": rng.choice([1, 2, 10], count),
            "union": rng.integers(0, 2, count),
            "id": [f"p{index}" for index in range(count)],
        }
    )
    frame["wage"] = np.exp(2 + 0.02 * frame.age + 0.3 * frame.x + rng.normal(size=count))
    return frame


@pytest.fixture(scope="session")
def panel():
    """Unbalanced, with workers seen once, and an endogenous `d` that `z` and `q` instrument."""
    rng, count = np.random.default_rng(7), 500
    worker = np.append(rng.integers(0, 70, count - 3), [100, 101, 102])
    x, z, q, shock = rng.normal(size=(4, count))
    d = z + q / 2 + shock + rng.normal(size=count)
    return pd.DataFrame(
        {
            "y": x + d + np.sin(worker) + shock + rng.normal(size=count) * (1 + abs(x)),
            "won": (x + rng.logistic(size=count) > 0).astype(int),
            "visits": rng.poisson(np.exp(x / 2 + shock / 3)),
            **{"x": x, "d": d, "z": z, "q": q, "worker": worker, "firm": worker // 4},
            "year": rng.integers(2001, 2007, count),
            "group": rng.integers(1, 4, count),
            "member": rng.integers(0, 2, count),
            "w": rng.uniform(0.5, 3, count),
            "copies": rng.integers(1, 4, count),
        }
    )
