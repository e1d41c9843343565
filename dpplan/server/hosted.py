"""The one server that an operator's dashboard plans for, with its synthetic table."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from dpplan.data.formula.values import names_of
from dpplan.data.tables.load import fingerprint, load_table
from dpplan.data.tables.source import TableSource
from dpplan.profiles.loading import load_profile
from dpplan.profiles.profile import ServerProfile
from dpplan.server.first_model import first_model
from dpplan.support.errors import InputError


@dataclass(frozen=True, eq=False)
class HostedServer:
    """Visitors see all of `profile`, so it names its file by base name and fingerprint alone."""

    profile: ServerProfile
    table: pd.DataFrame | None = field(default=None, repr=False)
    outcome: str = ""
    formula: str = ""

    @property
    def data(self) -> dict[str, Any]:
        """A [data] section for its table. Empty if it has none."""
        return dict(self.profile.to_dict().get("data", {}))

    @classmethod
    def load(cls, name: str) -> "HostedServer":
        """A built-in profile, or a profile's file."""
        profile = load_profile(name, Path())
        if profile.data is None:
            return cls(profile)
        try:
            table, source = _read(profile.data)
            profile.check_limits(names_of(table))
        except InputError as error:
            raise InputError(f"The profile {Path(name).name} has a fault. {error}") from None
        public = profile.model_copy(update={"data": source})
        return cls(public, table, *first_model(table, profile.limits))


def _read(source: TableSource) -> tuple[pd.DataFrame, TableSource]:
    try:
        table = load_table(source, Path())
    except InputError as error:
        if source.file is not None and not Path(source.file).is_file():
            raise InputError(
                f"data.file names {source.file}, which is not a file. Give its path from the "
                "profile's folder."
            ) from None
        key = "data.example" if source.file is None else "data.file"
        raise InputError(f"{key} can't be read as [data] says. {error}") from None
    if source.file is None:
        return table, source
    path = Path(source.file)
    public = {"file": path.name, "fingerprint": fingerprint(path.read_bytes())}
    return table, source.model_copy(update=public)


_hosted: HostedServer | None = None


def host(server: HostedServer | None) -> None:
    """Call this before the first visitor comes."""
    global _hosted
    _hosted = server


def hosted_server() -> HostedServer | None:
    return _hosted
