"""Rules of the source that import-linter can't hold."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from dpplan import InputError
from dpplan.privacy.noise import noise_scale
from dpplan.regression.mechanisms.registry import labels

ROOT = Path(__file__).parents[1]
NODES = [
    (path.relative_to(ROOT).as_posix(), node)
    for folder in ("dpplan", "pages")
    for path in (ROOT / folder).rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
]


def test_no_two_classes_share_a_name():
    names = Counter(node.name for _, node in NODES if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_compares_a_mechanisms_name():
    names = {*labels(), "exponential"}
    comparing = {
        path
        for path, node in NODES
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    }
    assert comparing == set()


def test_an_unknown_noise_is_refused():
    with pytest.raises(InputError, match='There is no noise "Laplace"'):
        noise_scale("Laplace", 1, 1e-7)
