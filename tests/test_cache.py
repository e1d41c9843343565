import pickle
import random
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from diskcache.core import MODE_PICKLE

from dpplan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support import cache
from dpplan.support.cache import ResultCache

ROOT = Path(__file__).parents[1]
PLAN = RegressionPlan.from_dict({"n": 200, "simulation": {"runs": 20}})
KEYS = range(12)

# Writes value(key) for each key, for ever, and says when the first round is done.
WRITER = """
import itertools, random, sys
from pathlib import Path
from dpplan.support import cache
cache.code_fingerprint = lambda: sys.argv[2]
store = cache.ResultCache(Path(sys.argv[1]))
for count in itertools.count():
    store.set(str(count % 12), random.Random(count % 12).randbytes(50_000))
    if count == 12:
        print(flush=True)
"""


def value(key):
    return random.Random(key).randbytes(50_000)


def filled(folder):
    store = ResultCache(folder)
    for key in KEYS:
        store.set(str(key), value(key))
    store._store.close()
    return store.folder / "cache.db"


def hits(store):
    """How many of the keys are found. None may be found wrong."""
    found = [store.get(str(key)) for key in KEYS]
    assert all(each in (None, value(key)) for key, each in enumerate(found))
    return sum(each is not None for each in found)


def assert_works(store):
    for _ in range(2):  # the first write may be what finds the damage
        store.set("new", b"value")
    assert store.get("new") == b"value"


def execute(database, *statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(*statement).fetchall()


def test_values_outlive_the_process_in_a_private_folder(tmp_path):
    database = filled(tmp_path)
    assert hits(ResultCache(tmp_path)) == len(KEYS)
    assert ResultCache(tmp_path).get("unknown") is None
    if sys.platform != "win32":
        assert stat.S_IMODE(database.parent.stat().st_mode) == 0o700


def test_the_size_is_bounded_and_the_newest_values_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SIZE_LIMIT", 2_000_000)
    store = ResultCache(tmp_path)
    for key in range(300):
        store.set(f"small {key}", b"x" * 100)
    for key in range(40):
        store.set(f"large {key}", bytes(100_000))
    assert store.get("large 39") is not None
    assert store.get("large 0") is None
    store.set("huge", bytes(3_000_000))
    assert store.get("huge") is None
    store._store.close()
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 2_100_000


def test_any_change_to_the_package_hides_earlier_results(tmp_path, monkeypatch):
    package = tmp_path / "package"
    shutil.copytree(ROOT / "dpplan/privacy", package)
    monkeypatch.setattr(cache, "__file__", str(package / "support/cache.py"))
    monkeypatch.setattr(cache, "code_fingerprint", cache.code_fingerprint.__wrapped__)
    running = ResultCache(tmp_path)
    with (package / "noise.py").open("a") as file:
        file.write("\n")
    running.set("plan", b"by the code that was loaded before the upgrade")
    assert running.get("plan") is not None
    assert ResultCache(tmp_path).get("plan") is None


@pytest.mark.parametrize(
    "change",
    [
        {"n": 201},
        {"scenario.snr": 2},
        {"effects.x1": 0.1},
        {"privacy.epsilon": 5.000001},
        {"privacy.confidence": 0.9},
        {"privacy.interval": "asymptotic"},
        {"tolerances.ci_ratio": 1.01},
        {"simulation.seed": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_plan_never_gets_a_stale_result(change, warm_simulator):
    plan = PLAN.with_changes(change)
    cached, pure = warm_simulator.run(plan), Simulator().run(plan)
    pd.testing.assert_frame_equal(cached.runs, pure.runs, check_exact=True)
    assert not cached.runs.equals(warm_simulator.run(PLAN).runs)


@pytest.fixture(scope="module")
def warm_simulator(tmp_path_factory):
    simulator = Simulator(cache=ResultCache(tmp_path_factory.mktemp("warm")))
    simulator.run(PLAN)
    return simulator


def test_a_cached_plan_is_not_computed_again(tmp_path, monkeypatch):
    first = Simulator(cache=ResultCache(tmp_path)).run(PLAN)
    monkeypatch.delattr(Simulator, "population")
    again = Simulator(cache=ResultCache(tmp_path)).run(PLAN)
    pd.testing.assert_frame_equal(again.summary, first.summary, check_exact=True)


def test_results_from_a_users_own_table_are_never_written(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["y", "x"])
    frame.to_csv(tmp_path / "own.csv", index=False)
    store = ResultCache(tmp_path / "cache")
    for source, data in (({"file": "own.csv"}, None), ({}, frame), ({"example": "cps"}, frame)):
        settings = {"data": {"formula": "y ~ x", **source}, "simulation": {"runs": 20}}
        result = Simulator(data, store).run(RegressionPlan.from_dict(settings, folder=tmp_path))
        assert result.terms == ("Intercept", "x")
    assert not store.folder.exists()


def test_a_pickle_is_never_loaded_and_a_named_file_is_never_touched(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    database, bystander = filled(tmp_path), tmp_path / "bystander"
    bystander.write_bytes(pickle.dumps(Trap()))
    planted = (MODE_PICKLE, pickle.dumps(Trap()), str(bystander))
    execute(database, "UPDATE Cache SET mode = ?, value = ?, filename = ?", planted)
    store = ResultCache(tmp_path)
    assert hits(store) == 0
    store.set("0", value(0))
    assert hits(store) == 1
    assert bystander.exists()
    assert not (tmp_path / "sprung").exists()


def test_a_value_filed_under_another_key_is_not_returned(tmp_path):
    execute(filled(tmp_path), "UPDATE Cache SET value = (SELECT value FROM Cache WHERE rowid = 1)")
    assert hits(ResultCache(tmp_path)) == 1


def scrambled(content, seed):
    rng, damaged = random.Random(seed), bytearray(content)
    for _ in range(30):  # the tables and indexes come first
        damaged[rng.randrange(rng.choice([40_000, len(content)]))] = rng.randrange(256)
    return damaged


DAMAGE = {
    "not a database": lambda content: b"garbage" * 1000,
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:4096] + bytes(len(content) - 4096),
    **{f"scrambled {seed}": lambda content, s=seed: scrambled(content, s) for seed in range(12)},
}


@pytest.mark.parametrize("in_use", [False, True], ids=["before a start", "while in use"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_cache_gives_no_wrong_value_and_mends_itself(tmp_path, damage, in_use):
    database = filled(tmp_path)
    store = ResultCache(tmp_path)
    if in_use:
        assert hits(store) == len(KEYS)
    database.write_bytes(DAMAGE[damage](database.read_bytes()))
    hits(store)
    assert_works(store)


@pytest.mark.parametrize("statement", ["DROP TABLE Cache", "DELETE FROM Settings"])
def test_a_cache_that_lost_a_table_mends_itself(tmp_path, statement):
    database, store = filled(tmp_path), ResultCache(tmp_path)
    hits(store)
    execute(database, statement)
    assert_works(store)


def test_a_cache_that_is_deleted_while_in_use_comes_back(tmp_path):
    store = ResultCache(tmp_path)
    assert_works(store)
    store._store.close()
    shutil.rmtree(store.folder)
    assert_works(store)


@pytest.mark.parametrize(
    "pragma", ["query_only = ON", "max_page_count = 1"], ids=["read-only", "full"]
)
def test_a_cache_that_cannot_be_written_keeps_what_it_has(tmp_path, pragma):
    filled(tmp_path)
    store = ResultCache(tmp_path)
    store._store._sql(f"PRAGMA {pragma}")  # file permissions don't bind root
    store.set("new", value(0))
    assert store.get("new") is None
    assert hits(store) == len(KEYS)


def test_a_folder_that_cannot_be_made_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    result = Simulator(cache=ResultCache(tmp_path / "file/cache")).run(PLAN)
    pd.testing.assert_frame_equal(result.summary, Simulator().run(PLAN).summary)


@pytest.mark.parametrize("delay", [0, 0.013, 0.05])
def test_a_kill_while_writing_loses_nothing_and_leaves_nothing_behind(tmp_path, delay):
    command = [sys.executable, "-c", WRITER, tmp_path, cache.code_fingerprint()]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        time.sleep(delay)
        writer.kill()
    store = ResultCache(tmp_path)
    assert hits(store) == len(KEYS)
    assert_works(store)
    assert all(path.name.startswith("cache.db") for path in store.folder.iterdir())


def test_threads_share_a_cache(tmp_path):
    store = ResultCache(tmp_path)

    def visit(key):
        store.set(str(key), value(key))
        return hits(store)

    with ThreadPoolExecutor(6) as pool:
        assert max(pool.map(visit, [*KEYS] * 3)) == len(KEYS)
