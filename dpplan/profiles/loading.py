"""A profile from its name, its file, or the values that a plan holds."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dpplan.display.formatting import listing
from dpplan.plan.base import MAX_PLAN_BYTES, read_toml, reading_own_plan
from dpplan.plan.refusals import refusal
from dpplan.profiles.profile import ServerProfile
from dpplan.support.errors import InputError, suggest

BUILT_IN = ("paper", "urban-v2")


def _validated(values: Mapping[str, Any], subject: str) -> ServerProfile:
    try:
        return ServerProfile.model_validate(dict(values))
    except ValidationError as error:
        fault = refusal(error, ServerProfile, "profile")
        raise InputError(f"{subject} has a fault. {fault}") from None


def _read(path: Path) -> ServerProfile:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_PLAN_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't read the profile {path}: {getattr(error, 'strerror', error)}. Name a "
            f"profile's file, or {listing(BUILT_IN).replace(' and ', ' or ')}."
            f"{suggest(path.name, BUILT_IN)}"
        ) from None
    earlier = reading_own_plan.set(True)  # so it may name a plug-in
    try:
        return _validated(read_toml(content, "profile"), f"The profile {path.name}")
    finally:
        reading_own_plan.reset(earlier)


def uploaded_profile(content: bytes) -> ServerProfile:
    """Without its [data], which names a file on someone else's computer."""
    return _validated(read_toml(content, "profile"), "It").model_copy(update={"data": None})


@cache
def built_in(name: str) -> ServerProfile:
    return _read(Path(__file__).with_name(f"{name}.toml"))


def load_profile(name: str | Path, folder: Path | str | None) -> ServerProfile:
    """A built-in profile, or the file `name` in `folder`. Without a folder, none is opened.

    The profile's own data file is then named relative to `folder`.
    """
    if name in BUILT_IN:
        return built_in(name)
    if folder is None:
        raise InputError(
            f'server = "{str(name)[:80]}" is not a built-in profile: those are {listing(BUILT_IN)}.'
            f"{suggest(str(name), BUILT_IN)} A profile's file is opened only from the top of a "
            "plan's file, and never for a link or an upload."
        )
    profile = _read(Path(folder) / name)
    if profile.data is None or profile.data.file is None:
        return profile
    file = Path(os.path.normpath(Path(name).parent / profile.data.file)).as_posix()
    return profile.model_copy(update={"data": profile.data.model_copy(update={"file": file})})


def profile_of(given: object, folder: Path | str | None = None) -> ServerProfile | None:
    """From whatever a plan's `server` holds."""
    if given is None or isinstance(given, ServerProfile):
        return given
    if isinstance(given, Mapping):
        return _validated(given, "The plan's [server]")
    if isinstance(given, str | Path):
        return load_profile(given, folder)
    raise InputError('server must be text in quotes, such as "urban-v2", or a profile\'s values.')
