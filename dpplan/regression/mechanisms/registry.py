"""From a plan's [privacy] section to its mechanism. Every file in this folder is looked in."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, ValidationError

from dpplan.plan.base import reading_own_plan
from dpplan.population.estimator import Estimator
from dpplan.regression import mechanisms
from dpplan.regression.mechanisms.base import MECHANISMS, Mechanism
from dpplan.regression.mechanisms.noisy_sums import Laplace
from dpplan.regression.mechanisms.plugins.loading import Plugin, installed_names, load_installed

for _module in pkgutil.iter_modules(mechanisms.__path__, f"{mechanisms.__name__}."):
    importlib.import_module(_module.name)

DEFAULT = Laplace()
_loaded: dict[str, Plugin] = {}


def labels() -> dict[str, str]:
    """By name, as a menu offers them."""
    return {
        name: kind.label + " (not formally private)" * bool(kind.flaw)
        for name, kind in MECHANISMS.items()
    }


def label_of(name: str) -> str:
    return labels().get(name, name)


def default_for(estimator: type[Estimator]) -> str:
    """The usual mechanism if it can fit this model, or else a formally private one that can."""
    able = [name for name, kind in MECHANISMS.items() if estimator in kind.can_fit]
    able.sort(key=lambda name: bool(MECHANISMS[name].flaw))
    return DEFAULT.mechanism if DEFAULT.mechanism in able or not able else able[0]


def _find(name: Any) -> Plugin:
    known = [*MECHANISMS, *_loaded]
    if name not in known and reading_own_plan.get():
        known += installed_names()
        if name in known:
            _loaded[name] = load_installed(name)
    if name not in known:
        *others, last = map(repr, dict.fromkeys(known))
        expected = {"expected": f"{', '.join(others)} or {last}"}
        raise ValidationError.from_exception_data(
            "privacy",
            [{"type": "literal_error", "loc": ("mechanism",), "input": name, "ctx": expected}],
        )
    return _loaded.get(name) or Plugin(name, MECHANISMS[name])


def _read(section: Any) -> Any:
    if not isinstance(section, Mapping):
        return section
    return _find(section.get("mechanism", DEFAULT.mechanism)).mechanism(section)


Privacy = Annotated[SerializeAsAny[Mechanism], BeforeValidator(_read)]
