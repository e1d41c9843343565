import gc
import weakref

import numpy as np
import pandas as pd
import pytest

from dpplan.support.footprint import footprint
from dpplan.support.memo import Memo, Pool


def keep(memo, key, kilobytes):
    return weakref.ref(memo.get(key, lambda: np.zeros(kilobytes * 1000, np.uint8)))


def test_a_pool_bounds_its_memos_together_and_drops_the_largest_first():
    pool = Pool(100_000)
    ours, theirs = Memo(10, pool=pool), Memo(10, pool=pool)
    small, large = keep(ours, "small", 10), keep(ours, "large", 60)
    newest = keep(theirs, "newest", 70)
    assert large() is None
    assert small() is not None
    assert newest() is not None


def test_a_pool_forgets_only_what_has_not_been_used_lately(monkeypatch):
    pool = Pool()
    memo = Memo(10, pool=pool)
    stale, used = keep(memo, "stale", 1), keep(memo, "used", 1)
    monkeypatch.setattr("time.monotonic", lambda: 1e12)
    keep(memo, "used", 1)
    pool.forget_unused(20)
    assert stale() is None
    assert used() is not None


def test_a_pool_keeps_no_memo_alive():
    pool = Pool(100_000)
    value = keep(Memo(10, pool=pool), "upload", 1)
    gc.collect()
    assert value() is None


def test_a_footprint_counts_shared_arrays_once_and_views_by_their_base():
    rows, table = np.zeros(100_000), pd.DataFrame({"x": np.zeros(50_000)})
    assert footprint({"a": rows[:1], "b": [rows[1:2], table]}) == pytest.approx(1.2e6, rel=0.01)
    memo = Memo(1)
    memo.get("rows", lambda: rows)
    assert footprint([memo], apart=(Memo,)) < 1000
