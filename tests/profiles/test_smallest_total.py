"""The smallest total that a project is told of, under any server's rules for its budget."""

import random

import pytest

from tests.profiles.projects import MODELS, project

ITEMS = [*MODELS, {"table": {"cells": 12}}]


def random_project(seed, split):
    draw = random.Random(seed)
    budget = {
        "epsilon": 100,
        "split": split,
        "job_epsilon": draw.choice([None, 1]),
        "submission_epsilon": draw.choice([None, 0.25]),
    }
    items = [
        draw.choice(ITEMS)
        | {"name": str(index), "weight": draw.choice([1, 3])}
        | {"epsilon": draw.choice([None, None, 0.01, 0.2])}
        for index in range(draw.randint(2, 4))
    ]
    return project(items, {"name": "Ours", "privacy": {"mechanism": "mos"}, "budget": budget})


@pytest.mark.parametrize("split", ["statistics", "even", "weight", "target", None])
def test_everything_passes_there_and_it_stays_the_smallest(bench, split):
    for seed in range(12):
        result = bench.assess(random_project(seed, split))
        assert result.can_move_to_smallest_total, seed
        moved = bench.assess(result.at_smallest_total())
        assert moved.summary.passes.all() and "can't be had" not in moved.verdict.text, seed
        assert moved.smallest_total == pytest.approx(result.smallest_total, rel=1e-3), seed
