"""Finds plug-ins, among those that are passed from Python and those that are installed."""

import hashlib
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import cloudpickle
from pydantic import ValidationError

from dpplan.regression.mechanisms.base import MECHANISMS, Mechanism, register
from dpplan.regression.mechanisms.plugins.fitting import FitPlugin, PackedFitter
from dpplan.support.errors import InputError, suggest

ENTRY_POINT_GROUP = "dpplan.mechanisms"
# In a study's table, the value of a setting that a plug-in decides for itself.
PLUGINS_OWN = "plug-in"
# cloudpickle packs a script's own class whole, with an id that is new each time the script runs.
_CLASS_ID = re.compile(rb"\x8c [0-9a-f]{32}(?=\x94Nt)")


@dataclass(frozen=True)
class Plugin:
    name: str
    source: type[Mechanism] | PackedFitter

    @property
    def options(self) -> tuple[str, ...]:
        """The keys that it reads, of those that only some mechanisms do."""
        source = self.source
        return () if isinstance(source, PackedFitter) else (*source.options, *source.own_keys())

    def mechanism(self, settings: Mapping[str, Any]) -> Mechanism:
        """With those of a plan's [privacy] settings. Others' keys stay, unless at their default."""
        kind = FitPlugin if isinstance(self.source, PackedFitter) else self.source
        kept, own = {**settings, "mechanism": self.name}, kind.model_fields
        for key in [key for key in settings if key not in own]:
            if (owner := Mechanism.keys_of_variants().get(key)) is None:
                raise ValidationError.from_exception_data(
                    "privacy", [{"type": "extra_forbidden", "loc": (key,), "input": settings[key]}]
                )
            kept[key] = getattr(owner.model_validate({key: settings[key]}), key)
            if kept[key] == owner.model_fields[key].default:
                del kept[key]
        mechanism = kind.model_validate(kept)
        if isinstance(mechanism, FitPlugin) and isinstance(self.source, PackedFitter):
            mechanism._fitter = self.source
        return mechanism


def fingerprint(mechanism: Mechanism) -> str:
    """Changes with a plug-in's attributes and its code, so that a study never resumes stale."""
    kind: type
    if isinstance(mechanism, FitPlugin):
        kind, packed = type(mechanism._fitter.original), mechanism._fitter.packed
    else:
        kind, packed = type(mechanism), cloudpickle.dumps(type(mechanism))
    package = sys.modules.get(kind.__module__.partition(".")[0])
    folders, file = getattr(package, "__path__", ()), getattr(package, "__file__", None)
    sources = [path for folder in folders for path in Path(folder).rglob("*.py")]
    if file and not folders:
        sources = list(Path(file).parent.glob("*.py"))
    digest = hashlib.sha256(_CLASS_ID.sub(b"", packed))
    for path in sorted(filter(Path.is_file, sources)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _whole_mechanism(given: type[Mechanism], installed_as: str) -> Plugin:
    try:
        name = register(given).name()
    except TypeError as error:
        raise InputError(f"A plug-in can't be used. {error}") from None
    if installed_as not in ("", name):
        raise InputError(f'The plug-in "{installed_as}" calls itself "{name}". Give it one name.')
    return Plugin(name, given)


def _as_plugin(given: Any, name: str = "") -> Plugin:
    kind = given if inspect.isclass(given) else type(given)
    if issubclass(kind, Mechanism):
        if kind is not given:
            raise InputError(f"Pass the class {kind.__name__}, and set its keys in the plan.")
        return _whole_mechanism(given, name)
    name = name or str(getattr(given, "name", kind.__name__))
    if name.strip().lower() in ("", PLUGINS_OWN, *MECHANISMS):
        raise InputError(f'A plug-in can\'t be named "{name}". Give it a name of its own.')
    if not callable(getattr(given, "fit", None)):
        raise InputError(f'The plug-in "{name}" needs a method fit(x, y, bounds, budget, rng).')
    try:
        fitter: Any = given() if inspect.isclass(given) else given
        return Plugin(name, PackedFitter(name, cloudpickle.dumps(fitter), fitter))
    except Exception as error:
        raise InputError(
            f'The plug-in "{name}" can\'t be made and copied: {error}. Its class must take no '
            "arguments, or be passed as an object, and its attributes must be picklable."
        ) from None


def installed_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def load_installed(name: str) -> Plugin:
    if name not in (known := installed_names()):
        raise InputError(
            f'No plug-in is named "{name}".{suggest(name, known)} Install a package that '
            f"registers it under the entry point {ENTRY_POINT_GROUP}. Installed now: "
            f"{', '.join(known) or 'none'}."
        )
    try:
        loaded = entry_points(group=ENTRY_POINT_GROUP)[name].load()
    except Exception as error:
        raise InputError(
            f'The plug-in "{name}" fails on import: {type(error).__name__}: {error}.'
        ) from None
    return _as_plugin(loaded, name)


def find_plugins(
    passed: Sequence[object], named: Sequence[str], trusted: bool
) -> dict[str, Plugin]:
    """Those passed from Python, and those that a plan names. Only a `trusted` plan may name any."""
    plugins: dict[str, Plugin] = {}
    for plugin in map(_as_plugin, passed):
        if plugin.name in plugins:
            raise InputError(f'Two plug-ins are named "{plugin.name}". Set a name on one.')
        plugins[plugin.name] = plugin
    for name in named:
        if name not in plugins:
            if not trusted:
                raise InputError(
                    f'The plan came by link or upload, so its plug-in "{name}" is not loaded. Run '
                    "its file with dpplan study; in Python, pass the plug-in or give the plan a "
                    "folder."
                )
            plugins[name] = load_installed(name)
    return plugins
