"""A plan that may be for one server, whose fixed settings it then holds and can't change."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import SkipValidation

from dpplan.plan.base import Plan, changed, key_parts
from dpplan.profiles.loading import load_profile, profile_of
from dpplan.profiles.profile import ServerProfile
from dpplan.support.errors import InputError

Values = dict[str, Any]
# By key, the value that a plan must hold. None where it must leave the key out.
Fixed = dict[tuple[str, ...], Any]


def stated(values: Any, key: tuple[str, ...]) -> Any:
    """Of values that are not yet validated, and may have any shape."""
    for part in key:
        values = values.get(part) if isinstance(values, Mapping) else getattr(values, part, None)
    return values


def fixed_size(server: ServerProfile, is_on_a_table: bool) -> Fixed:
    """A model on a table gets its share of the server's rows."""
    if server.n is None:
        return {}
    return (
        {("n",): None, ("data", "confidential_rows"): server.n}
        if is_on_a_table
        else {("n",): server.n}
    )


class ServedPlan(Plan):
    server: SkipValidation[ServerProfile | None] = None

    EPSILON_KEY: ClassVar[tuple[str, ...]] = ("privacy", "epsilon")

    @classmethod
    def fixed_by(cls, server: ServerProfile, values: Values) -> Fixed:
        """What `server` fixes in a plan of this kind with these values."""
        raise NotImplementedError

    @classmethod
    def first_epsilon(cls, server: ServerProfile, usual: float) -> float:
        budget = server.budget
        return budget.job_epsilon or min(usual, budget.epsilon or usual)

    @classmethod
    def _completed(cls, values: Values, usual_epsilon: float) -> Values:
        """With what its server fixes. For each kind's first validator to call."""
        if (server := profile_of(values.get("server"))) is None:
            return values
        fixed = cls.fixed_by(server, values)
        for key, value in fixed.items():
            if (own := stated(values, key)) is not None and own != value:
                name = ".".join(key)
                fixes = f"{name} = {json.dumps(value)}"
                if value is None:
                    fixes = f"its table at {server.n:,} rows, of which each model gets its share"
                raise InputError(
                    f"{name} = {json.dumps(own, default=str)[:60]} is not allowed: this server "
                    f"({server.name}) fixes {fixes}. Remove {name}, or plan for no server."
                )
        if stated(values, cls.EPSILON_KEY) is None:
            fixed[cls.EPSILON_KEY] = cls.first_epsilon(server, usual_epsilon)
        sections = {
            name: values[name].model_dump(mode="json", exclude_none=True)
            for name, *_ in fixed
            if hasattr(values.get(name), "model_dump")
        }
        return changed(values | sections | {"server": None}, fixed) | {"server": server}

    @classmethod
    def moved(cls, values: Values, server: ServerProfile | None) -> Values:
        """For another server, or none. What the earlier one fixed goes back to its default."""
        earlier = profile_of(values.get("server"))
        freed = dict.fromkeys(cls.fixed_by(earlier, values)) if earlier else {}
        fixed = cls.fixed_by(server, values) if server else {}
        return changed(values, freed | fixed | {"server": server and server.to_dict()})

    @classmethod
    def _with_files_read(cls, values: Values, folder: Path | str | None) -> Values:
        if not isinstance(name := values.get("server"), str | Path):
            return values
        server = load_profile(name, folder)
        return cls.on_servers_table(values, server) | {"server": server}

    @classmethod
    def on_servers_table(cls, values: Values, server: ServerProfile) -> Values:
        """A [data] section that names no table is about the server's synthetic file."""
        data = values.get("data")
        if server.data is None or not isinstance(data, dict) or data.keys() & {"file", "example"}:
            return values
        return values | {"data": server.data.model_dump(mode="json", exclude_none=True) | data}

    @property
    def fixed(self) -> Fixed:
        return self.fixed_by(self.server, self.to_dict()) if self.server else {}

    def overrun_at(self, epsilon: float) -> str:
        """A sentence if its server gives no applicant this much, or else nothing."""
        return self.server.overrun(epsilon) if self.server else ""

    def with_changes(self, changes: Mapping[Any, Any]) -> Self:
        """A change of `server` also sets what the new one fixes, and the ε of its jobs."""
        of_server = {key: value for key, value in changes.items() if key_parts(key)[0] == "server"}
        if not of_server:
            return super().with_changes(changes)
        values = self.to_dict()
        server = profile_of(changed(values, of_server).get("server"), self.folder)
        if server != self.server:
            values = self.moved(values, server)
            epsilon = stated(values, self.EPSILON_KEY)
            if server is not None:
                epsilon = self.first_epsilon(server, epsilon)
            elif self.server is not None and epsilon == self.server.budget.job_epsilon:
                epsilon = None
            values = changed(values, {self.EPSILON_KEY: epsilon})
        rest = {key: value for key, value in changes.items() if key not in of_server}
        values = changed(values, rest)
        return self.from_dict(values, folder=self.folder)

    def what_if(self, changes: Mapping[Any, Any]) -> Self:
        """As `with_changes`, as though the server left its n and these settings open."""
        values = changed(self.to_dict(), changes)
        opened = self.fixed.keys() & map(key_parts, changes)
        values = changed(values, {("server", *key): None for key in opened})
        return self.from_dict(values, folder=self.folder)
