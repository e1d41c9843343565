"""A project saved by the first release opens whole, with its ledger."""

import tomllib
from pathlib import Path

import pytest

from dpplan.plan import Plan
from dpplan.project import editing
from dpplan.support.errors import InputError

SAVED = Path(__file__).with_name("format-1.toml")


def leaves(values, path=()):
    if not isinstance(values, dict | list):
        return {path: values}
    parts = values.items() if isinstance(values, dict) else enumerate(values)
    return {k: v for key, part in parts for k, v in leaves(part, (*path, key)).items()}


def test_every_saved_value_is_kept():
    saved = leaves(tomllib.loads(SAVED.read_text(encoding="utf-8")))
    assert leaves(Plan.load(SAVED).to_dict()).items() >= saved.items()


def test_the_ledger_costs_what_it_did_and_stays_frozen():
    project = Plan.load(SAVED)
    # A regression with its bounds, the dearer of two subgroups, a Gaussian item and two fees.
    assert project.spent == pytest.approx(2.25 + max(0.4, 0.3) + 1 + 2 * 0.5)
    assert project.released == 2.25
    with pytest.raises(InputError, match="frozen"):
        editing.edit(project, "Gap", {"epsilon": 0.1})


def test_it_is_split_as_it_was_and_shows_its_answers():
    result = Plan.load(SAVED).run()
    statuses = ["released", "rehearsed", "deleted", "rehearsed", "planned", "planned", "locked"]
    assert list(result.summary["status"]) == statuses
    free = 0.75 * 12 - result.plan.spent - 0.5
    assert list(result.epsilons.values()) == pytest.approx([free * 2 / 3, free / 3, 0.8])
    assert "0.4946 0.4542 to 0.5350" in result.describe()
