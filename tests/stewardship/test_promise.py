"""On random tables, no sensitive cell's range is narrower than was promised."""

import numpy as np
import pytest

from tests.stewardship import worlds
from tests.stewardship.tables import suppress

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("make", worlds.KINDS, ids=lambda make: make.__name__)
def test_a_reader_who_knows_how_the_tables_were_made(make):
    checked = 0
    for seed in range(10, 20):
        rng = np.random.default_rng(seed)
        world = make(rng)
        result = suppress(
            world.cells,
            sensitive_up_to=int(rng.integers(2, 5)),
            protection=float(rng.integers(1, 3)),
            hide_zeros=seed % 5 == 4,
            time_limit=(0.001, 0.2)[seed % 2],  # the first pattern, and one that the search made
        )
        checked += worlds.assert_promise_kept(world, result)
    assert checked > 15


def test_that_reader_sees_through_tables_protected_apart():
    world = worlds.parts_and_whole(np.random.default_rng(12))
    with pytest.raises(AssertionError):
        worlds.assert_promise_kept(
            world, suppress(world.cells, sensitive_up_to=3, find_links=False)
        )


@pytest.mark.parametrize("seed", [1029, 1135])
def test_crossed_tables_in_which_two_places_have_one_total(seed):
    world = worlds.crossed(np.random.default_rng(seed))
    assert worlds.assert_promise_kept(
        world, suppress(world.cells, sensitive_up_to=3, time_limit=0.2)
    )
